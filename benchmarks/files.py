"""Each reader, on a chip and on a hundred times as many pixels."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import tifffile
from PIL import Image
from scipy import io

import echosight
from benchmarks.meters import Row, seconds
from echosight_simulation.ground import speckle


def _write_hdf5(path: Path, image: np.ndarray) -> None:
    with h5py.File(path, "w") as file:
        file["image"] = image


WRITERS = {
    "a.npy": np.save,
    "a.npz": np.savez_compressed,
    "a.tif": tifffile.imwrite,
    "zip.tif": lambda path, image: tifffile.imwrite(path, image, compression="zlib"),
    "a.h5": _write_hdf5,
    "a.mat": lambda path, image: io.savemat(path, {"image": image}),
    "a.png": lambda path, image: Image.fromarray((60 * np.abs(image)).astype(np.uint8)).save(path),
}


def measure(data: Path | None) -> Iterator[Row]:
    def read_ms(path: Path) -> float:
        return 1e3 * min(seconds(echosight.read, path) for _ in range(4))

    with TemporaryDirectory() as folder:
        for name, write in WRITERS.items():
            row: Row = {"file": name}
            for side in (128, 1280):
                write(Path(folder, name), speckle((side, side), np.random.default_rng(0)))
                row[f"ms_at_{side}"] = read_ms(Path(folder, name))
            yield row
    for name in ("T72_HB03787.015", "sicd_50x50.nitf") if data else ():
        yield {"file": name, "ms": read_ms(data / "formats" / name)}

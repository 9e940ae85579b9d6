"""Each reader, on a chip and on a hundred times as many pixels."""

from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import rasterio
from PIL import Image
from scipy import io

import echosight
from benchmarks.meters import Row, seconds
from echosight_simulation.ground import speckle


def _write_hdf5(path: Path, image: np.ndarray) -> None:
    with h5py.File(path, "w") as file:
        file["image"] = image


def _write_tiff(path: Path, image: np.ndarray, **layout: object) -> None:
    place = {"crs": "EPSG:32632", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 6e6)}
    rows, columns = image.shape
    with rasterio.open(
        path, "w", "GTiff", columns, rows, 1, dtype=image.dtype, **place, **layout
    ) as dataset:
        dataset.write(image, 1)


WRITERS: dict[str, Callable[[Path, np.ndarray], object]] = {
    "a.npy": np.save,
    "a.npz": np.savez_compressed,
    "a.tif": _write_tiff,
    "zip.tif": lambda path, image: _write_tiff(path, image, compress="deflate"),
    "a.h5": _write_hdf5,
    "a.mat": lambda path, image: io.savemat(path, {"image": image}),
    "a.png": lambda path, image: Image.fromarray((60 * np.abs(image)).astype(np.uint8)).save(path),
}


def _one_strip(path: Path) -> Row:
    """Read in bands, as detection reads it. The time should grow as the pixels do."""

    def read_in_bands() -> None:
        [scene] = echosight.read(path, lazily=True)
        for top in range(0, scene.shape[0], 256):
            scene.image[top : top + 256, :]

    row: Row = {"file": "a compressed TIFF of one strip, in bands"}
    for rows in (1024, 8192):
        image = np.abs(speckle((rows, 2048), np.random.default_rng(0))).round(1)
        _write_tiff(path, image, compress="deflate", zlevel=1, blockysize=rows)
        row[f"ms_at_{rows}_rows"] = 1e3 * seconds(read_in_bands)
    return row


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
        yield _one_strip(Path(folder, "strip.tif"))
    for name in ("T72_HB03787.015", "sicd_50x50.nitf") if data else ():
        yield {"file": name, "ms": read_ms(data / "formats" / name)}

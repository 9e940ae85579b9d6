"""Each reader, on a chip, on a hundred times as many pixels, and on ten times more again."""

from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import rasterio
import tifffile
from PIL import Image
from scipy import io

import echosight
from benchmarks.meters import Row, cold, seconds
from echosight_simulation.ground import speckle


def _write_hdf5(path: Path, image: np.ndarray) -> None:
    with h5py.File(path, "w") as file:
        file["image"] = image


def write_raster(path: Path, image: np.ndarray, driver: str = "GTiff", **layout: object) -> None:
    place = {"crs": "EPSG:32632", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 6e6)}
    rows, columns = image.shape
    with rasterio.open(
        path, "w", driver, columns, rows, 1, dtype=image.dtype, **place, **layout
    ) as dataset:
        dataset.write(image, 1)


def _grey(image: np.ndarray) -> np.ndarray:
    return (60 * np.abs(image)).clip(0, 255).astype(np.uint8)


WRITERS: dict[str, Callable[[Path, np.ndarray], object]] = {
    "a.npy": np.save,
    "a.npz": np.savez_compressed,
    "a.tif": tifffile.imwrite,
    "map.tif": write_raster,
    "zip-map.tif": lambda path, image: write_raster(path, image, compress="deflate", zlevel=1),
    "envi.img": lambda path, image: write_raster(path, image, "ENVI"),
    "a.h5": _write_hdf5,
    "a.mat": lambda path, image: io.savemat(path, {"image": image}),
    "a.png": lambda path, image: Image.fromarray(_grey(image)).save(path, compress_level=1),
    "a.jpg": lambda path, image: Image.fromarray(_grey(image)).save(path),
    "a.jp2": lambda path, image: write_raster(path, _grey(image), "JP2OpenJPEG"),
}


def _stack(path: Path) -> Row:
    """The time should grow as the pages do."""
    row: Row = {"file": "a TIFF of 128-pixel pages"}
    for pages in (200, 2000):
        chip = speckle((128, 128), np.random.default_rng(0))
        tifffile.imwrite(path, np.tile(chip, (pages, 1, 1)), photometric="minisblack")
        row[f"ms_at_{pages}_pages"] = 1e3 * seconds(echosight.read, path)
    return row


def _one_strip(path: Path) -> Row:
    """Read in bands, as detection reads it. The time should grow as the pixels do."""

    def read_in_bands() -> None:
        [scene] = echosight.read(path, lazily=True)
        for top in range(0, scene.shape[0], 256):
            scene.image[top : top + 256, :]

    row: Row = {"file": "a compressed TIFF of one strip, in bands"}
    for rows in (1024, 8192):
        image = np.abs(speckle((rows, 2048), np.random.default_rng(0))).round(1)
        write_raster(path, image, compress="deflate", zlevel=1, blockysize=rows)
        row[f"ms_at_{rows}_rows"] = 1e3 * seconds(read_in_bands)
    return row


def measure(data: Path | None) -> Iterator[Row]:
    def read_ms(path: Path) -> float:
        return 1e3 * min(seconds(echosight.read, path) for _ in range(4))

    images = {side: speckle((side, side), np.random.default_rng(0)) for side in (128, 1280, 4096)}
    with TemporaryDirectory() as folder:
        for name, write in WRITERS.items():
            row, path = {"file": name}, Path(folder, name)
            for side in (128, 1280):
                write(path, images[side])
                row[f"ms_at_{side}"] = read_ms(path)
            write(path, images[4096])
            searched = cold("run", path, "--detect")
            yield row | {f"detect_{key}_at_4096": value for key, value in searched.items()}
            path.unlink()
        yield _stack(Path(folder, "stack.tif"))
        yield _one_strip(Path(folder, "strip.tif"))
    for name in ("T72_HB03787.015", "sicd_50x50.nitf") if data else ():
        yield {"file": name, "ms": read_ms(data / "formats" / name)}

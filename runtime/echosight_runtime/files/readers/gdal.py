"""GDAL, allowed to open only the files that we name, and only with the driver that we name."""

import math
import os
import threading
import warnings
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.io import MemoryFile
from rasterio.session import DummySession
from rasterio.windows import Window

from echosight_runtime.arrays import Array
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.later_page import LaterPage
from echosight_runtime.files.readers.stored import Stored

_PIECE_BYTES = 2**25
_SMALL_BYTES = 2**22
_LARGE_BLOCK_PIXELS = 2**20
_CONFIGURATION = {
    # It would open a neighbouring .ovr, .msk or .aux with any driver, and a VRT can name a URL.
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GTIFF_DIRECT_IO": "YES",
}

# Our results say that in their own words.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


def environment(**options: str) -> Any:
    """Inside it, GDAL's messages go to the log and not to the terminal."""
    return rasterio.Env(session=DummySession(), **_CONFIGURATION | options)


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, int, int]
    """Rows, columns and bands."""
    dtype: np.dtype[Any]
    has_large_blocks: bool
    """Whether a small window can take a long decoding."""


class RasterFile:
    """A file, or a member of a zip archive. Any thread may read it."""

    def __init__(self, path: Path, driver: str, member: str | None = None) -> None:
        self.path, self._driver, self._member = path.absolute(), driver, member
        self._lock = threading.Lock()
        self._held = lru_cache(2)(lambda page, process: self._open(page))  # image and mask

    def samples(self, dataset: Any, page: LaterPage | None = None, strip_rows: int = 0) -> Stored:
        """`strip_rows` is the height of a TIFF's strips, which GDAL understates when large."""
        (rows, columns), (tall, wide) = dataset.shape, dataset.block_shapes[0]
        packed = dataset.driver != "GTiff" or "COMPRESSION" in dataset.tags(ns="IMAGE_STRUCTURE")
        large = packed and max(tall, min(strip_rows, rows)) * wide >= _LARGE_BLOCK_PIXELS
        layout = Layout((rows, columns, dataset.count), numpy_type(dataset), large)
        return Stored(layout.shape, layout.dtype, partial(self.read, page, layout))

    @contextmanager
    def opened(self, page: LaterPage | None = None) -> Iterator[Any]:
        with environment(), self._open(page) as dataset:
            yield dataset

    def read(self, page: LaterPage | None, layout: Layout, index: Any) -> Array:
        """A window, by slices of (rows, columns, bands)."""
        if math.prod(layout.shape) * layout.dtype.itemsize <= _SMALL_BYTES:
            return _whole_raster(self, page, layout)[index].copy()
        return self.decode(page, layout, index)

    def decode(self, page: LaterPage | None, layout: Layout, index: Any) -> Array:
        """As `read`, but always from the file.

        GDAL keeps what it has decoded until the file is closed. So the file is opened anew for
        each piece, unless decoding it again would cost more than the memory.
        """
        rows, columns, bands = (range(n)[part] for n, part in zip(layout.shape, index, strict=True))
        values = np.empty((len(bands), len(rows), len(columns)), layout.dtype)
        if values.size and (layout.has_large_blocks or self._member):
            with self._lock, environment():
                _read_into(values, self._held(page, os.getpid()), bands, rows, columns)
        elif values.size:
            step = max(1024, _PIECE_BYTES // (layout.shape[1] * len(bands) * values.itemsize))
            for top in range(0, len(rows), step):
                piece = slice(top, top + step)
                with self.opened(page) as dataset:
                    _read_into(values[:, piece], dataset, bands, rows[piece], columns)
        return np.moveaxis(values, 0, -1)

    def _open(self, page: LaterPage | None) -> Any:
        with ExitStack() as stack:
            name = stack.enter_context(gdal_name(self.path))
            if self._member:
                name = f"/vsizip/{{{name}}}/{self._member}"
            if page:
                # Under a name in .xml, GDAL would parse the whole TIFF as its own metadata.
                sparse = MemoryFile(page.description(name, self.path.stat().st_size), ext=".tif")
                name = f"/vsisparse/{stack.enter_context(sparse).name}"
            try:
                dataset = rasterio.open(name, driver=self._driver)
            except RasterioIOError as error:
                if "missing codec" not in str(error):
                    raise
                raise InputError(
                    "its compression is one that GDAL's build lacks "
                    f"({str(error).rpartition('missing ')[2].rstrip('.')}); "
                    "save it with LZW, Deflate or ZSTD"
                ) from error
        if dataset.tags(ns="OVERVIEWS"):
            dataset.close()
            raise InputError("it names another file as its overview; save a copy without that")
        return dataset


@lru_cache(2)  # an image and its mask
def _whole_raster(file: RasterFile, page: LaterPage | None, layout: Layout) -> Array:
    """Searching a scene and picturing it read dozens of windows, and each would open the file."""
    return file.decode(page, layout, (slice(None),) * 3)


@contextmanager
def gdal_name(path: Path) -> Iterator[str]:
    """Absolute, so that it is no URL. GDAL takes only Unicode, which a file's name need not be."""
    name = str(path.absolute())
    if name.encode(errors="replace").decode() == name and not {"{", "}"} & set(name):
        yield name
    else:
        with path.open("rb") as stream:
            yield f"/dev/fd/{stream.fileno()}"


@contextmanager
def with_companions(path: Path, driver: str, companions: Collection[Path]) -> Iterator[Any]:
    """For metadata only: the file, in a folder where nothing else exists but `companions`."""
    with TemporaryDirectory() as folder, environment(GDAL_DISABLE_READDIR_ON_OPEN="NO"):
        for each in {path, *companions}:
            Path(folder, "raster" + each.name.removeprefix(path.stem)).symlink_to(each.absolute())
        with rasterio.open(Path(folder, "raster" + path.suffix), driver=driver) as dataset:
            yield dataset


def numpy_type(dataset: Any) -> np.dtype[Any]:
    return np.dtype("complex64" if dataset.dtypes[0] == "complex_int16" else dataset.dtypes[0])


def _read_into(values: Array, dataset: Any, bands: range, rows: range, columns: range) -> None:
    window = Window(columns.start, rows.start, len(columns), len(rows))
    try:
        dataset.read([band + 1 for band in bands], out=values, window=window)
    except RasterioIOError as error:
        raise InputError(f"damaged or truncated? ({error.__cause__ or error})") from error

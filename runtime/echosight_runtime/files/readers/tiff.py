"""TIFF and GeoTIFF. Pillow lists the pages, and GDAL decodes those that are more than an array."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import TiffImagePlugin
from PIL.ExifTags import Base as Tag

from echosight_runtime.data.chip import Chip
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.axes import MAX_STACKED
from echosight_runtime.files.readers.companions import beside, read_companions
from echosight_runtime.files.readers.georeferencing import NOT_GEOREFERENCED, Facts, dataset_facts
from echosight_runtime.files.readers.later_page import LaterPage
from echosight_runtime.files.readers.orientation import oriented
from echosight_runtime.files.readers.raster import Raster
from echosight_runtime.files.readers.stored import Choice, Stored, band_index

if TYPE_CHECKING:
    from echosight_runtime.files.readers.gdal import RasterFile

HAS_BANDS = True
_REDUCED, _MASK = 1, 4  # bits of NewSubfileType
_MIN_IS_WHITE, _PALETTE = 0, 3
_FIRST_PRIVATE_TAG = 32768  # georeferencing, gains and no-data values all lie beyond it
_KEPT_TAGS = (
    *(Tag.NewSubfileType, Tag.BitsPerSample, Tag.PhotometricInterpretation, Tag.Orientation),
    *(Tag.SamplesPerPixel, Tag.RowsPerStrip, Tag.ColorMap, Tag.TileLength),
)
_ONE_IN_AN_ARRAY = (Tag.Compression, Tag.FillOrder, Tag.Predictor, Tag.SamplesPerPixel)
_ARRAY_TYPES = {  # by SampleFormat and BitsPerSample
    (sample_format, 8 * np.dtype(name).itemsize): name
    for sample_format, names in {1: "u1 u2 u4", 2: "i2 i4", 3: "f4 f8", 6: "c8 c16"}.items()
    for name in names.split()
}


@dataclass(frozen=True)
class Page:
    later: LaterPage | None
    """None for the first."""
    tags: dict[int, Any]
    array: Stored | None = None
    """Its samples, if they lie in the file as they would in memory and nothing qualifies them."""
    mask: "Page | None" = None

    @property
    def orientation(self) -> int:
        return self.tags.get(Tag.Orientation, 1)

    def samples(self, file: "RasterFile", dataset: Any) -> Stored:
        tall = 0 if Tag.TileLength in self.tags else self.tags.get(Tag.RowsPerStrip, 2**32)
        return file.samples(dataset, self.later, tall)


def read(path: Path, choice: Choice) -> list[Chip]:
    companions, file_at = read_companions(path, "GTiff"), cache(_raster_file)
    chosen, choice = chosen_pages(path, choice)
    chips = []
    for page in chosen:
        if page.array:
            raster, facts = Raster(page.array, names=(None,)), NOT_GEOREFERENCED
        else:
            raster, facts = _decoded(file_at(path), page)
        mask = _mask(path, page, raster.samples.shape[:2], file_at)
        raster = replace(_with_colours(raster, page.tags), mask=mask)
        if companions.nodata is not None:
            raster = replace(raster, nodata=companions.nodata)
        facts = (not page.later and companions.facts) or facts
        chips.append(oriented(raster.chip(choice, **facts), page.orientation))
    return chips


def chosen_pages(path: Path, choice: Choice) -> tuple[list[Page], Choice]:
    """Where pages have one band each, `band` picks a page. Returns what is left to choose."""
    pages: list[Page] = []
    for page in directories(path):
        kind = page.tags.get(Tag.NewSubfileType, 0)
        if kind & (_MASK | _REDUCED) == _MASK and pages:
            pages[-1] = replace(pages[-1], mask=page)
        elif not (pages and kind & _REDUCED):
            pages.append(page)
    if not pages:
        raise InputError("damaged or truncated: it lists no image")
    if choice.band and all(page.tags.get(Tag.SamplesPerPixel, 1) == 1 for page in pages):
        return [pages[band_index([None] * len(pages), choice.band)]], replace(choice, band=None)
    return pages, choice


def directories(path: Path) -> Iterator[Page]:
    """Every page, mask and overview. Refuses a truncated file, which GDAL may not notice."""
    with path.open("rb") as stream:
        start, size = stream.read(16), path.stat().st_size
        # Pillow knows BigTIFF only by its little-endian signature.
        header = b"II+\0" + start[4:] if b"+" in start[2:4] else start[:8]
        offset = TiffImagePlugin.ImageFileDirectory_v2(header, prefix=start[:2]).next
        width = len(header) // 2  # of a pointer, in bytes
        seen: set[int] = set()
        while offset and offset not in seen:
            if offset >= size:
                raise InputError("truncated: a page of it is missing")
            if len(seen) == MAX_STACKED:
                raise InputError(f"past the limit of {MAX_STACKED:,} pages")
            tags = TiffImagePlugin.ImageFileDirectory_v2(header, prefix=start[:2])
            stream.seek(offset)
            tags.load(stream)
            if (lacking := _end_of_pixels(tags) - size) > 0:
                raise InputError(f"truncated: {lacking:,} bytes of its pixels are missing")
            pointer = offset.to_bytes(width, "little" if start[:2] == b"II" else "big")
            patches = (width, pointer), (stream.tell() - width, bytes(width))  # first, and next
            kept = {int(tag): tags[tag] for tag in _KEPT_TAGS if tag in tags}
            yield Page(LaterPage(patches) if seen else None, kept, _plain_array(path, tags))
            seen.add(offset)
            offset = tags.next


def _end_of_pixels(tags: Any) -> int:
    starts = tags.get(Tag.TileOffsets) or tags.get(Tag.StripOffsets)
    lengths = tags.get(Tag.TileByteCounts) or tags.get(Tag.StripByteCounts)
    return int(np.add(starts, lengths).max()) if starts and lengths else 0


def _plain_array(path: Path, tags: Any) -> Stored | None:
    """Most chips are stored so, and GDAL takes longer to open one than the chain to name it."""
    starts, lengths = tags.get(Tag.StripOffsets), tags.get(Tag.StripByteCounts)
    is_plain = all(tags.get(tag, 1) == 1 for tag in _ONE_IN_AN_ARRAY)
    if not (starts and lengths and is_plain and max(tags) < _FIRST_PRIVATE_TAG):
        return None
    name = _ARRAY_TYPES.get(tags.get(Tag.SampleFormat, (1,)) + tags.get(Tag.BitsPerSample, ()))
    if not name or not np.array_equal(np.diff(starts), lengths[:-1]):
        return None
    dtype = np.dtype(name).newbyteorder("<" if tags.prefix == b"II" else ">")
    shape = tags[Tag.ImageLength], tags[Tag.ImageWidth], 1
    fits = sum(lengths) == shape[0] * shape[1] * dtype.itemsize
    return Stored.mapped(path.absolute(), starts[0], shape, dtype) if fits else None


def _raster_file(path: Path) -> "RasterFile":
    from echosight_runtime.files.readers.gdal import RasterFile

    return RasterFile(path, "GTiff")


def _decoded(file: "RasterFile", page: Page) -> tuple[Raster, Facts]:
    with file.opened(page.later) as dataset:
        return Raster.of(dataset, page.samples(file, dataset)), dataset_facts(dataset)


def _with_colours(raster: Raster, tags: dict[int, Any]) -> Raster:
    photometric = tags.get(Tag.PhotometricInterpretation)
    if raster.samples.dtype.kind != "u" or len(raster.names) > 1:
        return raster
    if photometric == _PALETTE:
        return replace(raster, palette=np.reshape(tags[Tag.ColorMap], (3, -1)).T)
    if photometric == _MIN_IS_WHITE:
        return replace(raster, white=2 ** tags.get(Tag.BitsPerSample, (1,))[0] - 1)
    return raster


def _mask(
    path: Path, page: Page, shape: tuple[int, ...], file_at: Callable[[Path], "RasterFile"]
) -> Stored | None:
    """From the file's own mask page, or from the `.msk` file that GDAL writes beside it."""
    mask = page.mask
    if not (mask or page.later) and (outside := beside(path, ".msk")):
        path, mask = outside[0], Page(None, {Tag.RowsPerStrip: 0})
    if mask is None:
        return None
    with file_at(path).opened(mask.later) as dataset:
        if dataset.shape != shape:
            raise InputError(f"its mask is {dataset.shape}, and its image {shape}")
        return mask.samples(file_at(path), dataset)

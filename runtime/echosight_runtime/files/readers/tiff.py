"""TIFF and GeoTIFF. GDAL decodes them, and Pillow lists the tags that GDAL does not show."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import TiffImagePlugin
from PIL.ExifTags import Base as Tag

from echosight_runtime.data.chip import Chip
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.axes import MAX_STACKED
from echosight_runtime.files.readers.companions import beside, read_companions
from echosight_runtime.files.readers.gdal import LaterPage, RasterFile
from echosight_runtime.files.readers.georeferencing import dataset_facts
from echosight_runtime.files.readers.orientation import oriented
from echosight_runtime.files.readers.raster import Raster, gdal_samples
from echosight_runtime.files.readers.stored import Choice, Stored, band_index

HAS_BANDS = True
_REDUCED, _MASK = 1, 4  # bits of NewSubfileType
_MIN_IS_WHITE, _PALETTE = 0, 3


@dataclass(frozen=True)
class Page:
    later: LaterPage | None
    """None for the first."""
    tags: Any
    mask: "Page | None" = None

    @property
    def orientation(self) -> int:
        return self.tags.get(Tag.Orientation, 1)

    def samples(self, file: RasterFile, dataset: Any) -> Stored:
        tall = 0 if Tag.TileLength in self.tags else self.tags.get(Tag.RowsPerStrip, 2**32)
        return gdal_samples(file, dataset, self.later, tall)


def read(path: Path, choice: Choice) -> list[Chip]:
    file, companions = RasterFile(path, "GTiff"), read_companions(path, "GTiff")
    chosen, choice = chosen_pages(path, choice)
    chips = []
    for page in chosen:
        with file.opened(page.later) as dataset:
            raster = _with_colours(Raster.of(dataset, page.samples(file, dataset)), page.tags)
            facts = (not page.later and companions.facts) or dataset_facts(dataset)
        raster = replace(raster, mask=_mask(file, page, raster.samples.shape[:2]))
        if companions.nodata is not None:
            raster = replace(raster, nodata=companions.nodata)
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
            yield Page(LaterPage(patches) if seen else None, tags)
            seen.add(offset)
            offset = tags.next


def _end_of_pixels(tags: Any) -> int:
    starts = tags.get(Tag.TileOffsets) or tags.get(Tag.StripOffsets)
    lengths = tags.get(Tag.TileByteCounts) or tags.get(Tag.StripByteCounts)
    return int(np.add(starts, lengths).max()) if starts and lengths else 0


def _with_colours(raster: Raster, tags: Any) -> Raster:
    photometric = tags.get(Tag.PhotometricInterpretation)
    if raster.samples.dtype.kind != "u" or len(raster.names) > 1:
        return raster
    if photometric == _PALETTE:
        return replace(raster, palette=np.reshape(tags[Tag.ColorMap], (3, -1)).T)
    if photometric == _MIN_IS_WHITE:
        return replace(raster, white=2 ** tags.get(Tag.BitsPerSample, (1,))[0] - 1)
    return raster


def _mask(file: RasterFile, page: Page, shape: tuple[int, ...]) -> Stored | None:
    """From the file's own mask page, or from the `.msk` file that GDAL writes beside it."""
    mask = page.mask
    if not (mask or page.later) and (outside := beside(file.path, ".msk")):
        file, mask = RasterFile(outside[0], "GTiff"), Page(None, {Tag.RowsPerStrip: 0})
    if mask is None:
        return None
    with file.opened(mask.later) as dataset:
        if dataset.shape != shape:
            raise InputError(f"its mask is {dataset.shape}, and its image {shape}")
        return mask.samples(file, dataset)

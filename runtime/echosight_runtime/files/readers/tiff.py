"""TIFF and GeoTIFF, real or complex, in strips or tiles."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Chip
from echosight_runtime.files.readers.geotiff import geotiff_facts
from echosight_runtime.files.readers.stored import Choice, Index, Stored, images

LUMINANCE = np.array([0.299, 0.587, 0.114])


def read(path: Path, choice: Choice) -> list[Chip]:
    chips = []
    with tifffile.TiffFile(path) as file:
        for number, frame in enumerate(file.pages):
            page = frame.aspage()
            if not (page.is_reduced or page.is_mask):
                stored = _with_meaning(_samples(path, number, page), page)
                facts = geotiff_facts(page.geotiff_tags or {})
                chips += [Chip(image, **facts) for image in images(stored, choice.pairs)]
    return chips


def _samples(path: Path, number: int, page: Any) -> Stored:
    """(rows, columns, samples), however they are interleaved."""
    planes, _, rows, columns, samples = page.shaped
    dtype = page.dtype.newbyteorder(page.parent.byteorder)
    if planes == 1 and page.is_final and page.sampleformat != tifffile.SAMPLEFORMAT.COMPLEXINT:
        return Stored.mapped(path, page.dataoffsets[0], (rows, columns, samples), dtype)
    return Stored((rows, columns, planes * samples), page.dtype, partial(_decode, path, number))


def _decode(path: Path, number: int, index: Any) -> Array:
    """Decode only the strips or tiles that the window touches."""
    rows, columns, _ = index
    with tifffile.TiffFile(path) as file:
        page: Any = file.pages[number].aspage()
        planes, _, height, width, samples = page.shaped
        tall = page.tilelength if page.is_tiled else page.rowsperstrip
        wide = page.tilewidth if page.is_tiled else width
        grid = np.arange(len(page.dataoffsets)).reshape(
            planes, -(-height // tall), -(-width // wide)
        )
        wanted = grid[
            :,
            rows.start // tall : -(-rows.stop // tall),
            columns.start // wide : -(-columns.stop // wide),
        ]
        shape = (rows.stop - rows.start, columns.stop - columns.start, planes, samples)
        window = np.zeros(shape, page.dtype)
        for segment in wanted.ravel().tolist():
            file.filehandle.seek(page.dataoffsets[segment])
            content = file.filehandle.read(page.databytecounts[segment])
            if content:
                values, (plane, _, top, left, _), _ = page.decode(
                    content, segment, jpegtables=page.jpegtables
                )
                top, left = top - rows.start, left - columns.start
                part = values[0, max(-top, 0) : shape[0] - top, max(-left, 0) : shape[1] - left]
                window[max(top, 0) :, max(left, 0) :, plane][: len(part), : part.shape[1]] = part
    return window.reshape(*shape[:2], -1)


def _with_meaning(stored: Stored, page: Any) -> Stored:
    """Apply the tags that say what samples mean: colours, a palette, alpha, a no-data value."""
    kinds = tifffile.PHOTOMETRIC
    photometric, palette = page.photometric, page.colormap
    has_alpha = any(page.extrasamples)
    nodata = page.nodata if "GDAL_NODATA" in page.tags and stored.dtype.kind != "c" else None
    plain = photometric == kinds.MINISBLACK or stored.dtype.kind != "u"
    if (stored.is_complex and not has_alpha) or (plain and not has_alpha and not nodata):
        return stored

    def read(index: Index) -> Array:
        raw = stored.read((*index[:2], slice(None)))
        values = raw[..., 0].astype(np.float32)
        if photometric == kinds.PALETTE:
            values = (LUMINANCE @ palette).astype(np.float32)
            values = values[raw[..., 0]]
        elif photometric == kinds.MINISWHITE:
            values = np.iinfo(raw.dtype).max - values
        elif photometric != kinds.MINISBLACK:
            values = (raw[..., :3] @ LUMINANCE).astype(np.float32)
        if has_alpha:
            values[raw[..., -1] == 0] = np.nan
        if nodata:
            values[raw[..., 0] == nodata] = np.nan
        return values

    return replace(stored, shape=stored.shape[:2], dtype=np.dtype(np.float32), read=read)

"""GeoTIFF, with a page for each image."""

from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import Affine
from rasterio.windows import Window

from echosight.batch.writers.job import Job
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.geometry import Cutout
from echosight_runtime.files.readers.companions import has_companions
from echosight_runtime.files.readers.gdal import RasterFile, environment, gdal_name
from echosight_runtime.files.readers.georeferencing import WGS84, MapGeometry, parsed_crs
from echosight_runtime.files.readers.orientation import to_stored
from echosight_runtime.files.readers.tiff import Page, chosen_pages, directories

_GRID_SIDE = 25
_TILE_PX = 256

Profile = dict[str, Any]
"""Keywords for rasterio."""


def write(job: Job, draft: Path) -> None:
    pages = chosen_pages(job.source, job.choice)[0] if job.format == "tiff" else None
    total_bytes = sum(np.prod(each.image.shape) * each.image.dtype.itemsize for each in job.focused)
    draft.touch()
    for number, each in enumerate(job.focused):
        profile, tags = _from_page(job, pages[number]) if pages else ({}, {})
        if not profile or has_companions(job.source):
            profile = _from_geometry(job.chip) or profile
        if min(each.image.shape) > 4 * _TILE_PX:
            profile |= {"tiled": True, "blockxsize": _TILE_PX, "blockysize": _TILE_PX}
        profile["bigtiff"] = "YES" if total_bytes > 2**31 else "NO"
        profile["append_subdataset"] = "YES" if number else "NO"
        _write_page(job, draft, each.image, profile, tags)
    list(directories(draft))  # GDAL does not raise if the disk fills as it closes a file


def _write_page(job: Job, draft: Path, image: Any, profile: Profile, tags: dict[str, str]) -> None:
    rows, columns = image.shape
    nodata = np.nan if image.dtype.kind == "f" else None
    profile |= {"dtype": image.dtype, "nodata": nodata}
    with environment(GDAL_PAM_ENABLED="NO"), gdal_name(draft) as name:
        pieces = job.blocks(image)
        with rasterio.open(name, "w", "GTiff", columns, rows, 1, **profile) as dataset:
            dataset.update_tags(**tags)
            for piece in pieces if profile["append_subdataset"] == "YES" else islice(pieces, 1):
                _put(dataset, *piece)
        # GDAL keeps what is written in memory until the file is closed.
        for piece in pieces:
            with rasterio.open(name, "r+", "GTiff") as dataset:
                _put(dataset, *piece)


def _put(dataset: Any, rows: slice, columns: slice, values: Any) -> None:
    dataset.write(values, 1, window=Window.from_slices(rows, columns))


def _from_page(job: Job, page: Page) -> tuple[Profile, dict[str, str]]:
    """A page's own georeferencing and metadata, for its pixels as turned and windowed."""
    top, left = job.chip.origin
    with RasterFile(job.source, "GTiff").opened(page.later) as dataset:
        turn = Affine(*to_stored(page.orientation, dataset.shape)[:2].ravel())
        to_source = turn * Affine.translation(left, top)
        (points, crs), rpcs, tags = dataset.gcps, dataset.rpcs, dataset.tags()
        profile: Profile = {}
        if not dataset.transform.is_identity:
            profile = {"transform": dataset.transform * to_source, "crs": dataset.crs}
        elif points:
            moved = [
                GroundControlPoint(*(~to_source * (p.col, p.row))[::-1], p.x, p.y, p.z)
                for p in points
            ]
            profile = {"gcps": moved, "crs": crs or rasterio.CRS()}
    if rpcs and turn.is_identity:
        offsets = {"line_off": rpcs.line_off - top, "samp_off": rpcs.samp_off - left}
        profile["rpcs"] = RPC(**rpcs.to_dict() | offsets)
    if tags.get("TIFFTAG_IMAGEDESCRIPTION", "").startswith('{"shape"'):
        del tags["TIFFTAG_IMAGEDESCRIPTION"]  # tifffile's note of the old layout
    return profile, {key: text for key, text in tags.items() if key not in ("bidx", "ns")}


def _from_geometry(chip: Chip) -> Profile:
    """A map's own transform, or else a grid of control points."""
    whole = chip.geometry.geometry if isinstance(chip.geometry, Cutout) else chip.geometry
    if isinstance(whole, MapGeometry):
        transform = Affine(*whole.transform) * Affine.translation(*chip.origin[::-1])
        return {"transform": transform, "crs": parsed_crs(whole.crs)}
    rows, columns = (np.linspace(0, side - 1, min(side, _GRID_SIDE)) for side in chip.shape)
    points = [
        GroundControlPoint(row + 0.5, column + 0.5, place.longitude, place.latitude, 0)
        for row in rows.tolist()
        for column in columns.tolist()
        if chip.geometry and (place := chip.geometry.locate(chip, row, column))
    ]
    return {"gcps": points, "crs": parsed_crs(WGS84)} if points else {}

"""What HDF5 products say of their images: NISAR's, ICEYE's, and any with map coordinates."""

import posixpath
from dataclasses import dataclass
from typing import Any

import numpy as np

from echosight_runtime.files.readers.angles import grazing_deg
from echosight_runtime.files.readers.georeferencing import (
    WGS84,
    Facts,
    control_point_facts,
    map_facts,
)
from echosight_runtime.files.readers.times import utc_seconds

_MAP_AXES = (("xCoordinates", "yCoordinates"), ("x_coordinates", "y_coordinates"), ("x", "y"))
_DEGREE_AXES = (("longitude", "latitude"), ("lon", "lat"))
_ICEYE_POINTS = ("first_near", "first_far", "last_near", "last_far")
_MAX_GRID_SIDE = 36


@dataclass(frozen=True)
class Neighbours:
    """The data sets of a file, by their paths from an image's group."""

    datasets: dict[str, Any]
    image: str

    def get(self, path: str) -> Any:
        group = posixpath.dirname(self.image)
        return self.datasets.get(posixpath.normpath(posixpath.join(group, path)).lstrip("/"))

    def has(self, *paths: str) -> bool:
        return all(self.get(path) is not None for path in paths)

    def number(self, path: str) -> float:
        return float(np.ravel(self.get(path)[()])[0])


def product_facts(near: Neighbours, shape: tuple[int, ...]) -> Facts:
    for x, y in (*_MAP_AXES, *_DEGREE_AXES):
        if near.has(x, y) and near.get(y).shape + near.get(x).shape == shape:
            crs = WGS84 if (x, y) in _DEGREE_AXES else _projection(near)
            if crs or x != "x":  # x and y alone are as likely to be range and azimuth
                return _geocoded(near.get(x)[()], near.get(y)[()], crs)
    if near.has("xCoordinates"):
        return {"geocoded": True, "unlocated": "its coordinates do not match its image"}
    if near.has("slantRangeSpacing", "sceneCenterAlongTrackSpacing"):
        return _nisar(near)
    if near.has("slant_range_spacing", "azimuth_ground_spacing"):
        return _iceye(near)
    return {"unlocated": "the file has no coordinates"}


def _geocoded(x: Any, y: Any, crs: str | None) -> Facts:
    """`x` and `y` are those of the middles of pixels."""
    axes = [np.asarray(x, float), np.asarray(y, float)]
    if crs == WGS84:
        axes[0] = np.unwrap(axes[0], period=360)
    across, down = steps = [(axis[-1] - axis[0]) / max(len(axis) - 1, 1) for axis in axes]
    for axis, step in zip(axes, steps, strict=True):
        if not np.abs(axis - axis[0] - step * np.arange(len(axis))).max() < abs(step):
            return {"geocoded": True, "unlocated": "its coordinates are not evenly spaced"}
    transform = (across, 0, axes[0][0] - across / 2, 0, down, axes[1][0] - down / 2)
    return map_facts(transform, crs, (len(y), len(x)))


def _projection(near: Neighbours) -> str | None:
    named = _text(near.datasets[near.image].attrs.get("grid_mapping", "projection"))
    holder = near.get(named)
    if holder is None:
        return None
    if "epsg_code" in holder.attrs:
        return f"EPSG:{_text(holder.attrs['epsg_code']).removeprefix('EPSG:')}"
    for key in ("crs_wkt", "spatial_ref"):
        if key in holder.attrs:
            return _text(holder.attrs[key])
    return f"EPSG:{near.number(named):.0f}" if holder.dtype.kind in "iu" else None


def _nisar(near: Neighbours) -> Facts:
    facts: Facts = {"range_direction": "right", **_geolocation_grid(near)}
    across = "slantRangeSpacing"
    if near.has(on_ground := "sceneCenterGroundRangeSpacing"):
        if 0 < near.number(across) < near.number(on_ground):
            cosine = near.number(across) / near.number(on_ground)
            facts["grazing_deg"] = grazing_deg(np.degrees(np.arccos(cosine)))
        if "geometry" not in facts:
            across = on_ground  # lengths then have nothing else to go by
    facts["pixel_spacing"] = near.number(across), near.number("sceneCenterAlongTrackSpacing")
    if (times := near.get("../zeroDopplerTime")) is not None and times.size:
        epoch = _text(times.attrs.get("units", "")).removeprefix("seconds since ")
        facts["time"] = utc_seconds(epoch, float(times[0] + times[-1]) / 2)
    return facts


def _geolocation_grid(near: Neighbours) -> Facts:
    """It gives x and y by height, time and slant range."""
    metadata = "../../metadata"
    names = ("coordinateX", "coordinateY", "heightAboveEllipsoid", "zeroDopplerTime", "slantRange")
    grid = [near.get(f"{metadata}/geolocationGrid/{name}") for name in (*names, "epsg")]
    axes = [near.get("../zeroDopplerTime"), near.get("slantRange")]
    if any(each is None or not each.size for each in (*grid, *axes)) or grid[0].ndim != 3:
        return {"unlocated": "its geolocation grid is missing or empty"}
    terrain = near.get(f"{metadata}/processingInformation/parameters/referenceTerrainHeight")
    height = float(np.nan_to_num(np.mean(terrain))) if terrain is not None and terrain.size else 0
    level = float(np.interp(height, grid[2], np.arange(len(grid[2]))))
    picked = [
        np.unique(np.linspace(0, side - 1, _MAX_GRID_SIDE).round().astype(int))
        for side in grid[0].shape[1:]
    ]
    crs = f"EPSG:{int(np.ravel(grid[5][()])[0])}"
    places = []
    for cube in grid[:2]:
        below, above = (cube[at][np.ix_(*picked)] for at in (int(level), int(np.ceil(level))))
        rise = (above - below + 180) % 360 - 180 if crs == WGS84 else above - below
        places.append(below + level % 1 * rise)
    lines = [
        (nodes[()][kept] - axis[0]) / (axis[-1] - axis[0]) * (len(axis) - 1)
        for nodes, kept, axis in zip(grid[3:5], picked, axes, strict=True)
    ]
    rows, columns = np.meshgrid(*lines, indexing="ij")
    return control_point_facts(rows, columns, places[0], places[1], crs)


def _iceye(near: Neighbours) -> Facts:
    spacing = near.number("slant_range_spacing"), near.number("azimuth_ground_spacing")
    facts: Facts = {"range_direction": "right", "pixel_spacing": spacing}
    if near.has("incidence_center"):
        facts["grazing_deg"] = grazing_deg(near.number("incidence_center"), is_incidence=True)
    if near.has("zerodoppler_start_utc"):
        facts["time"] = utc_seconds(_text(near.get("zerodoppler_start_utc")[()]))
    # Each is a column and a row, from 1, then a latitude and a longitude.
    stated = [near.get(f"coord_{name}") for name in (*_ICEYE_POINTS, "center")]
    points = np.reshape([each[()] for each in stated if each is not None], (-1, 4))
    columns, rows, latitude, longitude = points.T
    return facts | control_point_facts(rows - 1, columns - 1, longitude, latitude)


def _text(value: Any) -> str:
    plain = np.ravel(value)[0]
    return plain.decode(errors="replace") if isinstance(plain, bytes) else str(plain)

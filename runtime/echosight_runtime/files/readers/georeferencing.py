"""Positions from a map projection, or from ground control points."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.data.geometry import Grid, Position

WGS84 = "EPSG:4326"
MAX_CONTROL_POINTS = 1500
"""More are thinned, since fitting takes their number cubed."""
_NO_PROJECTION = "it does not say which projection its coordinates are in"
_UNKNOWN_PROJECTION = "its projection is unknown, or is not tied to the Earth"

Facts = dict[str, Any]
"""Keywords for `Chip`."""
NOT_GEOREFERENCED: Facts = {"unlocated": "the file has no georeferencing"}


@dataclass(frozen=True)
class MapGeometry:
    transform: tuple[float, ...]
    """a to f, where x = a column + b row + c and y = d column + e row + f, from a corner."""
    crs: str

    def locate(self, grid: Grid | None, row: float, column: float) -> Position | None:
        return self.locate_all([(row, column)])[0]

    def locate_all(self, pixels: Sequence[tuple[float, float]]) -> list[Position | None]:
        """Setting up a projection takes far longer than projecting a point."""
        rows, columns = np.transpose(pixels) + 0.5
        x, y = np.reshape(self.transform, (2, 3)) @ (columns, rows, np.ones(len(pixels)))
        return [_position(north, east) for east, north in to_degrees(self.crs, x, y)]


@dataclass(frozen=True, eq=False)
class ControlPoints:
    """A thin-plate spline on a polynomial trend, through every point.

    It interpolates the vertical as a vector, which neither 180 degrees nor a pole upsets.
    """

    pixels: FloatArray
    """(points, 2): row and column, from 0 to 1 over the points' extent."""
    degrees: FloatArray
    """(points, 2): longitude and latitude."""
    corner: FloatArray
    extent: FloatArray

    def locate(self, grid: Grid | None, row: float, column: float) -> Position | None:
        [[x, y, z]] = self._spline([(np.array([row, column]) - self.corner) / self.extent])
        latitude, longitude = math.atan2(z, math.hypot(x, y)), math.atan2(y, x)
        return _position(math.degrees(latitude), math.degrees(longitude))

    @cached_property
    def _spline(self) -> Any:
        from scipy.interpolate import RBFInterpolator

        east, north = np.radians(self.degrees).T
        vertical = np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
        degree = next((each for each in (4, 3, 2) if _can_fit(self.pixels, each, 1.5)), 1)
        return RBFInterpolator(self.pixels, vertical, degree=degree)


def map_facts(transform: tuple[float, ...], crs: str | None, shape: tuple[int, ...]) -> Facts:
    """An affine map means a geocoded raster. It has a spacing if its pixels are square."""
    geometry = MapGeometry(tuple(map(float, transform[:6])), crs or "")
    row, column = shape[0] // 2, shape[1] // 2
    steps = np.hypot(*np.reshape(geometry.transform, (2, 3))[:, :2])
    facts: Facts = {"geocoded": True}
    if not _is_known(crs):
        facts["unlocated"] = _UNKNOWN_PROJECTION if crs else _NO_PROJECTION
        if 'UNIT["metre"' not in (crs or ""):
            return facts
    else:
        near = ((row, column), (row, column + 1), (row + 1, column))
        middle, right, below = geometry.locate_all(near)
        if not (middle and right and below):
            return facts | {"unlocated": "its coordinates lie outside its projection"}
        facts["geometry"] = geometry
        ground = np.array([middle.distance_m(right), middle.distance_m(below)])
        # A map's own round figure stands where it is true to scale, as UTM is.
        steps = steps if np.allclose(steps, ground, rtol=0.002, atol=0) else ground
    if math.isclose(*steps, rel_tol=0.02) and 1e-6 <= steps.mean() <= 1e6:
        facts["pixel_spacing"] = float(steps.mean())
    return facts


def control_point_facts(rows: Any, columns: Any, x: Any, y: Any, crs: str | None = WGS84) -> Facts:
    """Rows and columns count from the middle of the first pixel."""
    if not _is_known(crs):
        return {"unlocated": _UNKNOWN_PROJECTION if crs else _NO_PROJECTION}
    points = np.column_stack([np.ravel(each) for each in (rows, columns, x, y)]).astype(float)
    points = points[np.isfinite(points).all(axis=1)]
    points = points[np.unique(points[:, :2], axis=0, return_index=True)[1]]
    if len(points) > MAX_CONTROL_POINTS:
        points = np.random.default_rng(0).permutation(points)[:MAX_CONTROL_POINTS]
    degrees = points[:, 2:] if crs == WGS84 else to_degrees(crs or "", *points[:, 2:].T)
    on_earth = (np.abs(degrees) <= (360, 90)).all(axis=1)
    pixels, degrees = points[on_earth, :2], degrees[on_earth]
    if len(pixels) < 3 or not np.ptp(degrees, axis=0).any():
        return {"unlocated": "it has fewer than three usable control points"}
    corner, extent = pixels.min(axis=0), np.maximum(np.ptp(pixels, axis=0), 1)
    pixels = (pixels - corner) / extent
    if not _can_fit(pixels, 1, 1):
        return {"unlocated": "its control points lie on one line"}
    return {"geometry": ControlPoints(pixels, degrees, corner, extent)}


def dataset_facts(dataset: Any) -> Facts:
    """Whatever georeferencing GDAL found."""
    if not dataset.transform.is_identity:
        return map_facts(dataset.transform, _text(dataset.crs), dataset.shape)
    points, crs = dataset.gcps
    if points:
        table = np.array([(each.row - 0.5, each.col - 0.5, each.x, each.y) for each in points])
        rows, columns, x, y = table.T
        return control_point_facts(rows, columns, x, y, _text(crs))
    if dataset.rpcs:
        from rasterio.transform import RPCTransformer

        down, across = np.meshgrid(*(np.linspace(0, side - 1, 11) for side in dataset.shape))
        with RPCTransformer(dataset.rpcs, RPC_PIXEL_ERROR_THRESHOLD=0.001) as model:
            x, y = model.xy(down.ravel(), across.ravel(), dataset.rpcs.height_off)
        return control_point_facts(down, across, x, y)
    return dict(NOT_GEOREFERENCED)


def to_degrees(crs: str, x: Any, y: Any) -> FloatArray:
    """(points, 2): longitude and latitude, which are not finite outside the projection."""
    from rasterio import warp
    from rasterio._err import CPLE_BaseError

    from echosight_runtime.files.readers.gdal import environment

    with environment():
        try:
            return np.transpose(warp.transform(parsed_crs(crs), parsed_crs(WGS84), x, y))
        except (CPLE_BaseError, ValueError):
            return np.full((len(x), 2), np.nan)


def parsed_crs(crs: str) -> Any:
    """From an EPSG code or WKT alone: GDAL's other forms include paths and URLs."""
    from rasterio.crs import CRS

    return CRS.from_epsg(int(crs[5:])) if crs.startswith("EPSG:") else CRS.from_wkt(crs)


def _text(crs: Any) -> str | None:
    return crs.to_wkt() if crs else None


@lru_cache(16)
def _is_known(crs: str | None) -> bool:
    if crs == WGS84:
        return True
    from echosight_runtime.files.readers.gdal import environment

    # For a geographic code that it lacks, GDAL makes up an ellipsoid and says so in its name.
    if not crs or "unretrievable" in crs:
        return False
    with environment():
        try:
            parsed = parsed_crs(crs)
        except ValueError:
            return False
        return parsed.is_geographic or parsed.is_projected


def _position(latitude: float, longitude: float) -> Position | None:
    if not (abs(latitude) <= 90 and abs(longitude) <= 540):
        return None
    return Position(float(latitude), math.remainder(longitude, 360))


def _can_fit(pixels: FloatArray, degree: int, points_a_term: float) -> bool:
    """Whether the points are many enough, and spread enough, to fix a polynomial."""
    down, across = 2 * pixels.T - 1
    terms = [down**i * across**j for i in range(degree + 1) for j in range(degree + 1 - i)]
    limit = 1e6 if degree == 1 else 100
    return len(pixels) >= points_a_term * len(terms) and np.linalg.cond(np.array(terms)) < limit

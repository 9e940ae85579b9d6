"""The positions that GeoTIFF tags give."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.data.geometry import Grid, Position

_USER_DEFINED = 32767
_PIXEL_IS_POINT = 2
_METRE = 9001


@dataclass(frozen=True)
class MapGeometry:
    to_map: Callable[[FloatArray], FloatArray]
    """From (column, row) to (x, y)."""
    epsg: int

    def locate(self, grid: Grid, row: float, column: float) -> Position | None:
        from pyproj import Transformer

        to_degrees = Transformer.from_crs(self.epsg, 4326, always_xy=True)
        longitude, latitude = to_degrees.transform(*self.to_map(np.array([column, row])))
        return Position(latitude, longitude).moved(0, 0) if abs(latitude) <= 90 else None


def geotiff_facts(keys: dict[str, Any]) -> dict[str, Any]:
    """An affine map means a geocoded raster. Tie points alone leave it in radar geometry."""
    epsg = int(keys.get("ProjectedCSTypeGeoKey") or keys.get("GeographicTypeGeoKey") or 0)
    middle = 0.0 if keys.get("GTRasterTypeGeoKey") == _PIXEL_IS_POINT else 0.5
    ties = np.reshape(keys.get("ModelTiepoint", []), (-1, 6))
    facts: dict[str, Any] = {}
    if "ModelTransformation" in keys or ("ModelPixelScale" in keys and len(ties)):
        matrix = _affine(keys, ties)
        steps = np.hypot(*matrix[:, :2])
        facts["geocoded"] = True
        in_metres = (
            "ProjectedCSTypeGeoKey" in keys and keys.get("ProjLinearUnitsGeoKey", _METRE) == _METRE
        )
        if in_metres and np.isclose(steps[0], steps[1], rtol=0.02):
            facts["pixel_spacing"] = float(steps.mean())

        def to_map(pixel: FloatArray) -> FloatArray:
            return matrix @ np.r_[pixel + middle, 1]

    elif len(ties) >= 3:

        def to_map(pixel: FloatArray) -> FloatArray:
            from scipy.interpolate import RBFInterpolator

            return RBFInterpolator(ties[:, :2], ties[:, 3:5], neighbors=16)([pixel + middle])[0]

    else:
        return facts
    return facts | ({"geometry": MapGeometry(to_map, epsg)} if 0 < epsg < _USER_DEFINED else {})


def _affine(keys: dict[str, Any], ties: FloatArray) -> FloatArray:
    if "ModelTransformation" in keys:
        return np.reshape(keys["ModelTransformation"], (4, 4))[:2, [0, 1, 3]]
    linear = np.diag(np.multiply(keys["ModelPixelScale"][:2], [1, -1]))
    return np.c_[linear, ties[0, 3:5] - linear @ ties[0, :2]]

"""What the report knows of a scene besides its pixels."""

import math

import msgspec
import numpy as np

from echosight.report.cards import origin_of
from echosight.report.tiles import level_count
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.swath import Swath
from echosight_runtime.files.labels import Origin
from echosight_runtime.measuring.ground import Ground

NODE_PX = 32
MAP_NODE_PX = 256  # a projection bends far less than a track does
SWATH_NODE_PX = 16
MAX_NODES = 4096
MAX_NODES_ACROSS = 33


class PositionGrid(msgspec.Struct, frozen=True):
    """Positions at even steps from the first pixel to the last, for the page to interpolate."""

    rows: int
    columns: int
    places: list[tuple[float, float] | None]
    """Latitude and longitude, row by row."""


class SceneView(msgspec.Struct, frozen=True):
    origin: Origin
    levels: int
    pixel_m: tuple[float, float] | None
    """Down and across, if the spacing is known."""
    grid: PositionGrid | None
    overlaps: list[tuple[int, int, int, int]] = []
    """The parts whose contacts are marked in the strips before and after."""


def view_of(scene: Chip, sequence: int | None = None) -> SceneView:
    overlaps = scene.geometry.overlaps(scene) if isinstance(scene.geometry, Swath) else []
    origin = origin_of(scene, sequence)
    return SceneView(origin, level_count(scene.shape), _pixel_m(scene), _grid(scene), overlaps)


def _pixel_m(scene: Chip) -> tuple[float, float] | None:
    spacing = scene.spacing_m
    return spacing[::-1] if spacing and scene.range_direction in ("left", "right") else spacing


def _node_counts(scene: Chip) -> tuple[int, int]:
    """A long strip gets most of its nodes along its length, where the track bends."""
    if isinstance(Ground.of(scene).geometry, Swath):  # each row is straight, but lies its own way
        return math.ceil(scene.shape[0] / SWATH_NODE_PX) + 1, 2
    step = MAP_NODE_PX if scene.geocoded else NODE_PX
    short, long = (math.ceil(side / step) + 1 for side in sorted(scene.shape))
    short = min(short, MAX_NODES_ACROSS, max(9, MAX_NODES // long))
    long = min(long, MAX_NODES // short)
    return (long, short) if scene.shape[0] >= scene.shape[1] else (short, long)


def _grid(scene: Chip) -> PositionGrid | None:
    if scene.geometry is None:
        return None
    rows, columns = _node_counts(scene)
    positions = [
        scene.geometry.locate(scene, row, column)
        for row in np.linspace(0, scene.shape[0] - 1, rows).tolist()
        for column in np.linspace(0, scene.shape[1] - 1, columns).tolist()
    ]
    places = [(round(at.latitude, 7), round(at.longitude, 7)) if at else None for at in positions]
    return PositionGrid(rows, columns, places) if any(places) else None

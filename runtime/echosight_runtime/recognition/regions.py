"""Rectangles of whole pixels in an upright chip."""

import math

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.geometry import Direction

Region = tuple[int, int, int, int]
"""Top, left, height and width."""


def inside(image: Array, region: Region) -> Array:
    top, left, height, width = region
    return image[top : top + height, left : left + width]


def centre_of(region: Region) -> tuple[float, float]:
    top, left, height, width = region
    return top + (height - 1) / 2, left + (width - 1) / 2


def grown(region: Region, factor: float, shape: tuple[int, ...]) -> Region:
    """With sides `factor` times as long, as far as `shape` allows."""
    _, _, height, width = region
    return padded(region, round((factor - 1) * height / 2), round((factor - 1) * width / 2), shape)


def padded(region: Region, rows: int, columns: int, shape: tuple[int, ...]) -> Region:
    """With so many more rows and columns on each side, as far as `shape` allows."""
    top, left, height, width = region
    bottom, right = min(top + height + rows, shape[0]), min(left + width + columns, shape[1])
    top, left = max(top - rows, 0), max(left - columns, 0)
    return top, left, bottom - top, right - left


def within(region: Region, part: Region, shape: tuple[int, ...]) -> Region | None:
    """Where `region` lies once `part` of its image has been cut out and resized to `shape`."""
    (top, left, height, width), (first_row, first_column, rows, columns) = region, part
    down, across = shape[0] / rows, shape[1] / columns
    top, left = top - first_row, left - first_column
    return _covering(
        top * down, left * across, (top + height) * down, (left + width) * across, shape
    )


def own_box(chip: Chip, direction: Direction) -> Region | None:
    """The box of a contact, in its chip once that is upright. None for any other chip."""
    if chip.detection is None or chip.detection.box is None:
        return None
    (left, top, right, bottom), (rows, columns) = chip.detection.box, chip.shape
    left, right = left - chip.detection.left, right - chip.detection.left
    top, bottom = top - chip.detection.top, bottom - chip.detection.top
    if direction in ("left", "right"):
        left, top, right, bottom, rows, columns = top, left, bottom, right, columns, rows
    if direction in ("down", "right"):
        top, bottom = rows - bottom, rows - top
    return _covering(top, left, bottom, right, (rows, columns))


def _covering(
    top: float, left: float, bottom: float, right: float, shape: tuple[int, ...]
) -> Region | None:
    top, left = max(math.floor(top), 0), max(math.floor(left), 0)
    height, width = min(math.ceil(bottom), shape[0]) - top, min(math.ceil(right), shape[1]) - left
    return (top, left, height, width) if height > 0 and width > 0 else None

"""The Orientation tag of TIFF and Exif: how stored pixels are turned to be seen."""

from dataclasses import dataclass, replace

import numpy as np

from echosight_runtime.arrays import Array, FloatArray
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.geometry import Geometry, Grid, Position
from echosight_runtime.data.lazy_image import LazyImage

_ROWS_REVERSED, _COLUMNS_REVERSED, _TRANSPOSED = (3, 4, 6, 7), (2, 3, 7, 8), (5, 6, 7, 8)


@dataclass(frozen=True, eq=False)
class Turned:
    """Georeferencing describes the pixels as they are stored."""

    geometry: Geometry
    stored: Grid
    to_stored: FloatArray

    def locate(self, grid: Grid, row: float, column: float) -> Position | None:
        across, down, _ = self.to_stored @ (column + 0.5, row + 0.5, 1) - 0.5
        return self.geometry.locate(self.stored, float(down), float(across))


def to_stored(orientation: int, shape: tuple[int, ...]) -> FloatArray:
    """The matrix from (column, row, 1) as seen to the same as stored, counted from a corner."""
    matrix = np.eye(3)
    if orientation in _COLUMNS_REVERSED:
        matrix[0] = -1, 0, shape[1]
    if orientation in _ROWS_REVERSED:
        matrix[1] = 0, -1, shape[0]
    return matrix[:, [1, 0, 2]] if orientation in _TRANSPOSED else matrix


def oriented(chip: Chip, orientation: int) -> Chip:
    if orientation not in range(2, 9):
        return chip
    transposed = orientation in _TRANSPOSED
    steps = [-1 if orientation in each else 1 for each in (_ROWS_REVERSED, _COLUMNS_REVERSED)]

    def fetch(*window: slice) -> Array:
        rows, columns = (
            part if step > 0 else slice(side - part.stop, side - part.start)
            for part, step, side in zip(
                window[::-1] if transposed else window, steps, chip.shape, strict=True
            )
        )
        piece = chip.image[rows, columns][:: steps[0], :: steps[1]]
        return np.ascontiguousarray(piece.T if transposed else piece)

    image = LazyImage(chip.shape[::-1] if transposed else chip.shape, chip.image.dtype, fetch)
    geometry = chip.geometry and Turned(chip.geometry, chip, to_stored(orientation, chip.shape))
    return replace(chip, image=image.as_array(), geometry=geometry)

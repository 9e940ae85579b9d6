"""Taking a phase of its own out of each line of a tile."""

import numpy as np

from echosight_runtime.acceleration.compiled import inner_no_alloc
from echosight_runtime.acceleration.tile import Tile, read, times_i, write
from echosight_runtime.acceleration.vector import Vector, load, spread
from echosight_runtime.arrays import FloatArray

_ROUNDER = 1.5 * 2**23  # adding this to a float32 leaves no room for a fraction


@inner_no_alloc
def remove_line_phases(
    spectrum: Tile,
    common: FloatArray,
    basis: FloatArray,
    coefficients: FloatArray,
    first: int,
    target: Tile,
) -> None:
    """Write `spectrum` to `target`, less the phases common + coefficients.T @ basis.

    basis: (terms, bins). coefficients: (terms, lines), of which the tile's start at `first`.
    """
    for row in range(len(spectrum)):
        phase = spread(common[row])
        for term in range(len(basis)):
            coefficient = load(coefficients, term * coefficients.shape[1] + first)
            phase = phase + coefficient * basis[term, row]
        cos, sin = _cos_and_sin(phase)
        value = read(spectrum, row)
        write(target, row, value * cos - times_i(value) * sin)


@inner_no_alloc
def _cos_and_sin(phase: Vector) -> tuple[Vector, Vector]:
    """To about five places, from the series for half the angle."""
    cycles = phase * (0.5 / np.pi)
    half = (cycles - ((cycles + _ROUNDER) - _ROUNDER)) * np.pi
    square = half * half
    sin = cos = spread(1)
    for order in (10, 8, 6, 4, 2):
        sin = 1.0 - sin * (square * (1 / (order * (order + 1))))
        cos = 1.0 - cos * (square * (1 / (order * (order - 1))))
    sin = sin * half
    return cos * cos - sin * sin, (sin + sin) * cos

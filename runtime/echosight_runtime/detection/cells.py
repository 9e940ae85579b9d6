"""A scene boiled down to the mean amplitude of small cells, read a band at a time."""

import numpy as np

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.arrays import Array, FloatArray
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.pixels import decibel_scale, often_negative, to_amplitude

BAND_PIXELS = 2**23


def cell_levels(scene: Chip, cell_px: int) -> FloatArray:
    """The logarithm of each cell's mean amplitude, or NaN where it has too little data.

    Cells lie on one grid for the whole scene, so where the bands meet makes no difference.
    """
    rows, columns = scene.image.shape
    levels = np.empty((-(-rows // cell_px), -(-columns // cell_px)), np.float32)
    step = max(1, BAND_PIXELS // (columns * cell_px))
    decibels = None
    for top in range(0, len(levels), step):
        band = scene.image[top * cell_px : (top + step) * cell_px, :]
        if not scene.is_complex and (scene.scale == "decibels" or often_negative(band)):
            decibels = decibels or decibel_scale(band)
        levels[top : top + step] = _mean_logs(_amplitude(band, scene, decibels), cell_px)
    return levels


def coarser(levels: FloatArray, factor: int) -> FloatArray:
    """The mean level of each `factor` x `factor` group of cells."""
    floor = np.nanmin(levels, initial=0) - 1
    sums, counts = _sum_cells(np.nan_to_num(levels - floor, copy=False), factor)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(counts > 0.5 * factor**2, sums / counts + floor, np.nan)


def mask_nadir(levels: FloatArray, guard: int) -> None:
    """Blank the water column and the first bottom return. Range rises along the last axis."""
    known = np.nan_to_num(levels, nan=-np.inf)
    seabed = np.sort(known, axis=1)[:, 2 * known.shape[1] // 3, None]
    lit = known > seabed - np.log(2)
    # The bottom begins where three cells in a row are lit: a fish lights fewer.
    starts = (lit[:, :-2] & lit[:, 1:-1] & lit[:, 2:]).argmax(axis=1) if lit.shape[1] > 2 else 0
    levels[np.arange(levels.shape[1]) < np.reshape(starts, (-1, 1)) + guard] = np.nan


def _amplitude(band: Array, scene: Chip, decibels: tuple[float, float] | None) -> FloatArray:
    if scene.is_complex:
        amplitude = np.abs(band)
    else:
        amplitude = to_amplitude(band, "decibels" if decibels else scene.scale, decibels)
    return np.nan_to_num(np.ascontiguousarray(amplitude, np.float32), nan=0, posinf=0)


def _mean_logs(amplitude: FloatArray, cell_px: int) -> FloatArray:
    sums, counts = _sum_cells(amplitude, cell_px)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(counts > 0.3 * cell_px**2, np.log(sums / counts), np.nan)


@kernel
def _sum_cells(values: FloatArray, side: int) -> tuple[FloatArray, FloatArray]:
    """The sum and the count of the positive values in each cell."""
    shape = (-(-values.shape[0] // side), -(-values.shape[1] // side))
    sums, counts = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    for row in range(len(values)):
        line, down = values[row], row // side
        for cell in range(shape[1]):
            for column in range(cell * side, min((cell + 1) * side, len(line))):
                sums[down, cell] += line[column]
                counts[down, cell] += line[column] > 0
    return sums, counts

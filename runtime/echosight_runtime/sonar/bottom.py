"""Following the first echo of the seabed from ping to ping."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.arrays import BoolArray, FloatArray, IntArray
from echosight_runtime.sonar.echoes import Echoes, joined, logarithm

EDGE_CELLS = 5
"""A step is judged over this many cells on each side, and the seabed must last four times that."""
STEEPEST_STEP = 5.0
"""Nepers. Steps level off toward this, so that no few pings can outweigh the rest."""
FAINTEST_STEP = 0.2
CLIMB_COST = 0.3
"""For each cell that the bottom moves between two pings."""
ALTIMETER_WEIGHT = 0.4
SMOOTHING_PINGS, SUPPORT_PINGS = 2.5, 31


def bottom_evidence(echoes: Echoes, cell_m: float, altimeter_m: FloatArray) -> FloatArray:
    """(pings, cells): how much the echo rises, for good, where each cell of slant range begins.

    The altimeter, which is NaN where it has no reading, counts a little against cells far from it.
    """
    amplitudes = echoes.resampled(np.zeros(len(altimeter_m)), cell_m)
    evidence = np.zeros((len(amplitudes), amplitudes.shape[2]), np.float32)
    _add_rises(logarithm(amplitudes), amplitudes > 0, evidence)
    _add_altimeter(np.nan_to_num(cell_m / altimeter_m), evidence)
    return evidence


def track_bottom(evidence: Sequence[FloatArray], cell_m: float) -> FloatArray:
    """The range of the first echo for each ping, or NaN where the echoes do not show it."""
    whole = joined(evidence, 0)
    path = _best_path(whole)
    support = ndimage.uniform_filter1d(whole[np.arange(len(path)), path], SUPPORT_PINGS)
    smooth = ndimage.gaussian_filter1d(path * cell_m, SMOOTHING_PINGS, mode="nearest")
    return np.where(support > ALTIMETER_WEIGHT + FAINTEST_STEP, smooth, np.nan)


@kernel
def _add_altimeter(cells_over_reading: FloatArray, evidence: FloatArray) -> None:
    """A ping with no reading has a zero, and then no cell counts for less than another."""
    for ping, share in enumerate(cells_over_reading):
        for cell in range(evidence.shape[1]):
            miss = abs(cell * share - 1) if share else 0.0
            evidence[ping, cell] += ALTIMETER_WEIGHT * max(1 - miss, 0.0)


@kernel
def _add_rises(levels: FloatArray, heard: BoolArray, evidence: FloatArray) -> None:
    sums = np.zeros(levels.shape[2] + 1)
    for ping in range(len(levels)):
        share = 0.5 if heard[ping, 0].any() and heard[ping, 1].any() else 1.0
        for side in range(2):
            start, count = heard[ping, side].argmax(), heard[ping, side].sum()
            for cell in range(count):
                sums[cell + 1] = sums[cell] + levels[ping, side, start + cell]
            for cell in range(2, count - 4 * EDGE_CELLS):
                behind = min(cell, EDGE_CELLS)
                # Water is dark all the way from the sonar, which a shadow is not.
                water = max((sums[cell] - sums[cell - behind]) / behind, sums[cell] / cell)
                seabed = min(
                    (sums[cell + EDGE_CELLS] - sums[cell]) / EDGE_CELLS,
                    (sums[cell + 4 * EDGE_CELLS] - sums[cell]) / (4 * EDGE_CELLS),
                )
                rise = max(seabed - water, 0)
                evidence[ping, start + cell] += share * rise / (1 + rise / STEEPEST_STEP)


@kernel
def _best_path(evidence: FloatArray) -> IntArray:
    """Viterbi's algorithm. A cost in proportion to the climb needs only a sweep each way."""
    pings, cells = evidence.shape
    totals = evidence.copy()
    reached = np.empty(cells, np.float32)
    cost = np.float32(CLIMB_COST)
    for ping in range(1, pings):
        best = totals[ping - 1, 0]
        for cell in range(cells):
            best = max(best - cost, totals[ping - 1, cell])
            reached[cell] = best
        for cell in range(cells - 1, -1, -1):
            best = max(best - cost, reached[cell])
            totals[ping, cell] += best
    path = np.zeros(pings, np.int64)
    for ping in range(pings - 1, -1, -1):
        most = -1e30
        for cell in range(cells):
            climb = abs(cell - path[ping + 1]) if ping + 1 < pings else 0
            if totals[ping, cell] - CLIMB_COST * climb > most:
                most, path[ping] = totals[ping, cell] - CLIMB_COST * climb, cell
    return path

"""A constant false-alarm rate test on cell levels, and the grouping of its hits into objects.

Both the clutter's level and its spread are measured locally, by quantiles, so ripples raise the
threshold by themselves and an object does not raise its own.
"""

from statistics import NormalDist

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from echosight_runtime.arrays import BoolArray, FloatArray, IntArray

BLOCK = 32  # cells; about four objects
MIN_CELLS = 100
UPPER_QUANTILE = 0.8
JOINING_SPREADS = 3.0


def threshold_spreads(false_alarms: float, cell_px: int) -> float:
    """How many spreads above the clutter gives so many false alarms a megapixel."""
    return -NormalDist().inv_cdf(min(false_alarms * cell_px**2 / 1e6, 0.01))


def hits(levels: FloatArray, spreads: float) -> tuple[IntArray, FloatArray, BoolArray]:
    """The cells that stand out: (row, column), height above clutter, and whether past `spreads`."""
    strips = range(0, len(levels), BLOCK)
    middle, spread = np.stack([_clutter(_smoothed(levels, top, True)) for top in strips], axis=1)
    # The highest of the neighbouring thresholds, or every edge of bright ground would be a hit.
    alarm = ndimage.maximum_filter(np.nan_to_num(middle + spreads * spread, nan=-np.inf), 3)
    joining = middle + min(JOINING_SPREADS, spreads) * spread
    found = []
    for block, top in enumerate(strips):
        strip = _smoothed(levels, top, False)
        rows, columns = np.nonzero(strip > np.repeat(joining[block], BLOCK)[: strip.shape[1]])
        values, across = strip[rows, columns], columns // BLOCK
        found.append(
            (
                np.c_[rows + top, columns],
                values - middle[block, across],
                values > alarm[block, across],
            )
        )
    cells, heights, alarms = (np.concatenate(part) for part in zip(*found, strict=True))
    return cells, heights, alarms


def groups(cells: IntArray, alarms: BoolArray, reach: float) -> list[IntArray]:
    """Chains of cells within `reach` of one another that hold at least one alarm."""
    if not alarms.any():
        return []
    first, second = KDTree(cells).query_pairs(reach, output_type="ndarray").T
    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), (len(cells),) * 2)
    labels = csgraph.connected_components(links, directed=False)[1]
    kept = np.flatnonzero(np.isin(labels, labels[alarms]))
    kept = kept[np.argsort(labels[kept], kind="stable")]
    return np.split(kept, np.flatnonzero(np.diff(labels[kept])) + 1)


def _smoothed(levels: FloatArray, top: int, whole: bool) -> FloatArray:
    """A strip of 2 x 2 means. With `whole`, a short last strip reaches back to a full block."""
    top = max(min(top, len(levels) - BLOCK), 0) if whole else top
    rows = np.arange(top, min(top + BLOCK, len(levels)))
    tall = levels[rows] + levels[np.minimum(rows + 1, len(levels) - 1)]
    return (tall + np.c_[tall[:, 1:], tall[:, -1]]) / 4


def _clutter(strip: FloatArray) -> FloatArray:
    """The median and the spread of each block of a strip, or NaN where too little is known."""
    width = strip.shape[1]
    lefts = np.minimum(np.arange(0, width, BLOCK), max(width - BLOCK, 0))
    blocks = strip[:, lefts[:, None] + np.arange(min(BLOCK, width))].transpose(1, 0, 2)
    ordered = np.sort(blocks.reshape(len(lefts), -1), axis=1)
    known = np.isfinite(ordered).sum(axis=1)
    middle, upper = (
        ordered[np.arange(len(lefts)), (known * q).astype(int)] for q in (0.5, UPPER_QUANTILE)
    )
    spread = np.maximum((upper - middle) / NormalDist().inv_cdf(UPPER_QUANTILE), 0.01)
    return np.where(known >= MIN_CELLS, [middle, spread], np.nan)

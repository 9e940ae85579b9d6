"""The grid of cells on which the network answers, and how a cell describes a box.

A cell's answer is five numbers: a logit, and a code for a box. The code is the offset of the
box's centre from the cell's, across and down, and the logarithms of its width and height.
Boxes are (left, top, right, bottom), in the pixels of the picture that the network saw.
"""

from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.arrays import FloatArray, IntArray

STRIDE_PX = 8
OFFSET_PX = 16.0
"""The unit of a code's offsets."""
SIDE_PX = 32.0
"""The unit of a code's sides."""
SHORTEST_PX, LONGEST_PX = 5.0, 104.0
"""The network is taught to find objects whose longer side lies between these."""
OVERSIZE_PX = 140.0
"""Longer objects, and their parts, are left to a coarser level of the pyramid."""
LEAST_REACH_PX = 9.0  # so that even the smallest object has a cell or two
SPREAD = 0.4


class Targets(NamedTuple):
    """What each cell should answer."""

    centrality: FloatArray
    """(rows, columns): 1 at an object's centre, 0 on background, and -1 where either will do."""
    codes: FloatArray
    """(rows, columns, 4): the box of the object, where centrality is positive."""
    shares: FloatArray
    """(rows, columns): centrality, scaled to add up to 1 over each object."""


def decoded(codes: FloatArray, rows: IntArray, columns: IntArray) -> FloatArray:
    """The boxes, (cells, 4), that the codes of these cells describe."""
    centres = (np.stack([columns, rows], axis=1) + 0.5) * STRIDE_PX + codes[:, :2] * OFFSET_PX
    halves = np.exp(np.clip(codes[:, 2:], -3, 3)) * (SIDE_PX / 2)
    return np.hstack([centres - halves, centres + halves])


def targets(
    shape: tuple[int, int], boxes: FloatArray, doubtful: FloatArray | None = None
) -> Targets:
    """For a grid of `shape` cells. Objects in `doubtful` are neither sought nor background."""
    boxes = np.asarray(boxes, float).reshape(-1, 4)
    lengths = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    sought = (lengths >= SHORTEST_PX) & (lengths <= LONGEST_PX)
    either = boxes[~sought & (lengths <= OVERSIZE_PX)]
    either = either if doubtful is None else np.vstack([either, doubtful])
    wanted = Targets(*(np.zeros(each, np.float32) for each in (shape, (*shape, 4), shape)))
    for left, top, right, bottom in (either / STRIDE_PX + [0, 0, 1, 1]).clip(0).astype(int):
        wanted.centrality[top:bottom, left:right] = -1
    _assign(boxes[sought], *wanted)
    return wanted


@kernel
def _assign(
    boxes: FloatArray, centrality: FloatArray, codes: FloatArray, shares: FloatArray
) -> None:
    """Give each cell to the object in which it is most central."""
    rows, columns = centrality.shape
    for left, top, right, bottom in boxes:
        width, height = max(right - left, 1.0), max(bottom - top, 1.0)
        across = (left + right) / 2 - (np.arange(columns) + 0.5) * STRIDE_PX
        down = (top + bottom) / 2 - (np.arange(rows) + 0.5) * STRIDE_PX
        far_x = (across / max(width / 2, LEAST_REACH_PX)) ** 2
        far_y = (down / max(height / 2, LEAST_REACH_PX)) ** 2
        near_x = np.exp((far_x.min() - far_x) / (2 * SPREAD**2)) * (far_x < 1)
        near_y = np.exp((far_y.min() - far_y) / (2 * SPREAD**2)) * (far_y < 1)
        total = near_x.sum() * near_y.sum()
        for row in np.flatnonzero(near_y):
            for column in np.flatnonzero(near_x):
                near = near_y[row] * near_x[column]
                if near > max(centrality[row, column], 0.03):
                    centrality[row, column], shares[row, column] = near, near / total
                    codes[row, column, 0] = across[column] / OFFSET_PX
                    codes[row, column, 1] = down[row] / OFFSET_PX
                    codes[row, column, 2] = np.log(width / SIDE_PX)
                    codes[row, column, 3] = np.log(height / SIDE_PX)

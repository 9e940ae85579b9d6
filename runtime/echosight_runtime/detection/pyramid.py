"""A scene at every scale, cut into tiles for the network as its rows are read.

Each level of the pyramid has half the rows and columns of the one before. A level keeps only
the rows that its next tiles need, so memory follows a scene's width and not its length. Tiles
overlap by all that the network and the contrast can see, so where they meet makes no difference.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.detection.contrast import CONTEXT_PX, halved, local_contrast
from echosight_runtime.detection.grid import LONGEST_PX, STRIDE_PX

MULTIPLE_PX = 32
"""The network's coarsest stride. Tiles begin on it, and are padded to it."""
SIGHT_PX = 160
"""No pixel farther from a cell than this changes the network's answer there."""
TILE_PX = 1536
"""The largest side that the network is given. A longer one is cut into cores."""
CORE_PX = 896
"""Larger cores overlap less, but each thread then needs more memory."""
MARGIN_PX = SIGHT_PX + CONTEXT_PX
MAX_LEVELS = 6
NARROWEST_PX = 12


@dataclass(frozen=True)
class Tile:
    level: int
    """One of its pixels spans 2 ** level of the scene's."""
    top: int
    left: int
    """Where its core begins, in the level's pixels. The cores of a level cover it once."""
    roots: FloatArray
    core: tuple[slice, slice]
    """Where the core lies in `roots`."""

    def network_input(self) -> tuple[FloatArray, tuple[slice, slice]]:
        """The contrast that the network is given, and which of its cells are the core's."""
        rows, columns = (side + -side % MULTIPLE_PX for side in self.roots.shape)
        contrast = local_contrast(self.roots, (rows, columns))
        seen, cells = [], []
        for part in self.core:
            first = max(part.start - SIGHT_PX, 0)
            seen.append(slice(first, part.stop + SIGHT_PX))
            cells.append(
                slice((part.start - first) // STRIDE_PX, -((first - part.stop) // STRIDE_PX))
            )
        return np.ascontiguousarray(contrast[tuple(seen)]), (cells[0], cells[1])


def level_count(shape: tuple[int, int]) -> int:
    """Enough for an object as long as the scene."""
    count = 1
    while (
        count < MAX_LEVELS
        and max(shape) >> (count - 1) > LONGEST_PX
        and min(shape) >> count >= NARROWEST_PX
    ):
        count += 1
    return count


def tiles(bands: Iterable[FloatArray], shape: tuple[int, int]) -> Iterator[Tile]:
    """The tiles of every level, from a scene's roots, given as bands of rows from the top down.

    The rows of `shape` decide only how many levels there are.
    """
    levels = [_Level(n, shape[1] >> n) for n in range(level_count(shape))]
    for band in bands:
        for level in levels:
            yield from level.extended(band)
            if level is not levels[-1]:
                band = level.halved(band)
    for level in levels:
        yield from level.finished()


class _Level:
    def __init__(self, number: int, columns: int) -> None:
        self.number, self.across = number, _cores(columns)
        self.bands: list[FloatArray] = []
        self.first_row = self.rows_read = self.rows_tiled = 0
        self.odd_row = np.empty((0, columns), np.float32)

    def extended(self, band: FloatArray) -> Iterator[Tile]:
        """Take the next rows, and give the tiles that they complete."""
        self.bands.append(band)
        self.rows_read += len(band)
        while self.rows_read > max(self.rows_tiled + CORE_PX + MARGIN_PX, TILE_PX):
            yield from self._row_of_tiles(range(self.rows_tiled, self.rows_tiled + CORE_PX))

    def finished(self) -> Iterator[Tile]:
        """The tiles that are left when no more rows come."""
        for down in _cores(self.rows_read)[self.rows_tiled // CORE_PX :]:
            yield from self._row_of_tiles(down)

    def halved(self, band: FloatArray) -> FloatArray:
        """The rows that this band adds to the next level."""
        band = np.vstack([self.odd_row, band]) if len(self.odd_row) else band
        self.odd_row = band[len(band) - len(band) % 2 :].copy()
        return halved(band)

    def _row_of_tiles(self, down: range) -> Iterator[Tile]:
        for across in self.across:
            yield self._tile(down, across)
        self.rows_tiled = down.stop
        while self.bands and self.first_row + len(self.bands[0]) <= down.stop - MARGIN_PX:
            self.first_row += len(self.bands.pop(0))

    def _tile(self, down: range, across: range) -> Tile:
        top, left = max(down.start - MARGIN_PX, 0), max(across.start - MARGIN_PX, 0)
        parts, start = [], self.first_row
        for band in self.bands:
            rows = slice(max(top - start, 0), max(down.stop + MARGIN_PX - start, 0))
            parts.append(band[rows, left : across.stop + MARGIN_PX])
            start += len(band)
        core = (
            slice(down.start - top, down.stop - top),
            slice(across.start - left, across.stop - left),
        )
        roots = parts[0] if len(parts) == 1 else np.vstack(parts)
        return Tile(self.number, down.start, across.start, roots, core)


def _cores(side: int) -> list[range]:
    if side <= TILE_PX:
        return [range(side)]
    return [range(start, min(start + CORE_PX, side)) for start in range(0, side, CORE_PX)]

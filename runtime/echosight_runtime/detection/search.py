"""Running the network over a scene's pyramid, and reading boxes from what it answers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from echosight_runtime.arrays import Array, FloatArray
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.lazy_image import LazyImage
from echosight_runtime.detection import grid
from echosight_runtime.detection.contrast import Radiometry, unmasked
from echosight_runtime.detection.merging import VOTING_LOGITS, Boxes, merged
from echosight_runtime.detection.pyramid import CORE_PX, Tile, level_count, tiles
from echosight_runtime.errors import InputError
from echosight_runtime.streaming import map_ahead, read_ahead

BAND_PIXELS = 3 * 2**20  # the allocator uses blocks of up to 32 MiB again
MAX_BANDS_AHEAD, SPARE_TILES = 6, 6
MAX_WIDTH_PX = 2**16
"""The limit on a scene's shorter side. Its longer side has none."""
SAMPLE_BANDS, SAMPLE_ROWS = 5, 32
SAMPLE_PIXELS = 2**19
"""A scene no larger than this is its own sample."""
COARSE_SHORTEST_PX = 42.0
"""Above the first level, shorter boxes are left to a finer one, which parts neighbours."""
FINE_LONGEST_PX = 116.0
"""Below the last level, longer boxes are left to the coarser level above."""
HINT_RATIO, HINT_LOGITS = 3.0, 1.5

Network = Callable[[FloatArray], FloatArray]
"""From contrast, (1, 1, rows, columns), to features, (1, features, rows / 8, columns / 8)."""
Head = Callable[[FloatArray, int], FloatArray]
"""From features, (cells, features), and their level, to each cell's answer, (cells, 5)."""


@dataclass(frozen=True)
class LinearHead:
    weight: FloatArray
    bias: FloatArray

    def __call__(self, features: FloatArray, level: int) -> FloatArray:
        return features @ self.weight + self.bias


class EarlyProposals(NamedTuple):
    """Made while a scene's file was being opened."""

    boxes: Boxes
    head: Head
    least_logit: float

    def hold_for(self, scene: Chip, head: Head, least_logit: float) -> bool:
        return scene.scale == "amplitude" and head is self.head and least_logit == self.least_logit


@dataclass(frozen=True)
class Search:
    """A network, its head, and the threads that share a scene's tiles."""

    network: Network
    head: Head
    threads: int = 1

    def objects(self, scene: Chip, least_logit: float, object_px: int | None = None) -> Boxes:
        """The boxes of a scene's objects in its own pixels, best first."""
        rows, columns = scene.shape
        if min(rows, columns) > MAX_WIDTH_PX:
            raise InputError(
                f"{rows:,} x {columns:,} is past the limit of {MAX_WIDTH_PX:,} pixels for a "
                "scene's shorter side; search a part of it with --window"
            )
        early = scene.image.consumed if isinstance(scene.image, LazyImage) else None
        if isinstance(early, EarlyProposals) and early.hold_for(scene, self.head, least_logit):
            edges, logits = early.boxes
        else:
            every_tile = scene_tiles(scene, self.threads)
            edges, logits = self._proposed(every_tile, level_count(scene.shape), least_logit)
        edges = edges[:, [1, 0, 3, 2]] if is_turned(scene) else edges
        edges = edges.clip(0, [columns, rows, columns, rows])
        sides = edges[:, 2:] - edges[:, :2]
        inside = sides.min(axis=1) >= 1
        edges, logits, lengths = edges[inside], logits[inside], sides[inside].max(axis=1)
        if object_px:
            excess = np.log(np.maximum(lengths / object_px, object_px / lengths) / HINT_RATIO)
            logits = logits - HINT_LOGITS * excess.clip(0, 1)
        return merged(Boxes(edges, logits), least_logit)

    def propose_while_reading(
        self, least_logit: float, parts: Iterator[Array]
    ) -> EarlyProposals | None:
        """A `RowConsumer` of amplitudes, which does most of the work of `objects` early.

        It passes over a scene so short that its length decides the levels of its pyramid.
        """
        bands = map(Radiometry("amplitude").roots, parts)
        first: list[FloatArray] = []
        for band in bands:
            first.append(band)
            shape = sum(map(len, first)), band.shape[1]
            if (levels := level_count(shape)) == level_count((MAX_WIDTH_PX, shape[1])):
                boxes = self._proposed(tiles(chain(first, bands), shape), levels, least_logit)
                return EarlyProposals(boxes, self.head, least_logit)
        return None

    def features(self, tile: Tile) -> FloatArray:
        """Of the cells in a tile's core: (rows, columns, features)."""
        contrast, (rows, columns) = tile.network_input()
        return self.network(contrast[None, None])[0, :, rows, columns].transpose(1, 2, 0)

    def _proposed(self, every_tile: Iterable[Tile], levels: int, least_logit: float) -> Boxes:
        propose = partial(self._proposals, levels, least_logit - VOTING_LOGITS)
        parts = list(map_ahead(propose, every_tile, self.threads, SPARE_TILES))
        return Boxes(*(np.concatenate(each) for each in zip(*parts, strict=True)))

    def _proposals(self, levels: int, least_logit: float, tile: Tile) -> Boxes:
        features = self.features(tile)
        answers = self.head(features.reshape(-1, features.shape[2]), tile.level)
        cells = np.flatnonzero(answers[:, 0] >= least_logit)
        if not len(cells):
            return Boxes(np.empty((0, 4)), np.empty(0))
        rows, columns = np.divmod(cells, features.shape[1])
        edges = grid.decoded(answers[cells, 1:], rows, columns)
        kept = belongs((edges[:, 2:] - edges[:, :2]).max(axis=1), tile.level, levels)
        edges = (edges[kept] + [tile.left, tile.top] * 2) * 2**tile.level
        return Boxes(edges, answers[cells[kept], 0].astype(float))


def belongs(lengths: FloatArray, level: int, levels: int) -> Array:
    """Whether boxes of these lengths, in a level's pixels, are that level's to report."""
    shortest = COARSE_SHORTEST_PX if level else 0
    return (lengths >= shortest) & (lengths <= (FINE_LONGEST_PX if level < levels - 1 else np.inf))


def is_turned(scene: Chip) -> bool:
    """Whether a scene is so wide that it is searched transposed, to be read along its length."""
    return scene.shape[1] > max(scene.shape[0], MAX_WIDTH_PX // 2)


def scene_tiles(scene: Chip, threads: int = 1) -> Iterator[Tile]:
    rows, columns = scene.shape[::-1] if is_turned(scene) else scene.shape
    values, step = radiometry(scene), max(1, BAND_PIXELS // columns)
    bands: Iterator[FloatArray] = (
        values.roots(_lines(scene, top, step)) for top in range(0, rows, step)
    )
    if rows > step:  # tiles come a row at a time, and the next row's bands are read meanwhile
        bands = read_ahead(bands, min(-(-CORE_PX // step), MAX_BANDS_AHEAD), threads)
    return tiles(bands, (rows, columns))


def radiometry(scene: Chip) -> Radiometry:
    """Judged from a few bands, spread over the scene."""
    if scene.is_complex or (scene.image.dtype.kind == "u" and scene.scale != "decibels"):
        return Radiometry(scene.scale)
    if scene.shape[0] * scene.shape[1] <= SAMPLE_PIXELS:
        return Radiometry.of(unmasked(scene.image[:, :]), scene.scale)
    rows = scene.shape[is_turned(scene)]
    step = max(rows // SAMPLE_BANDS, SAMPLE_ROWS)
    tops = range((min(step, rows) - min(SAMPLE_ROWS, rows)) // 2, rows, step)
    sample = np.vstack([unmasked(_lines(scene, top, SAMPLE_ROWS)) for top in tops])
    return Radiometry.of(sample, scene.scale)


def _lines(scene: Chip, first: int, count: int) -> Array:
    lines = slice(first, first + count)
    return scene.image[:, lines].T if is_turned(scene) else scene.image[lines, :]

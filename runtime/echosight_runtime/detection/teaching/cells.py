"""From a gallery's scenes to the cells on which a correction is fitted."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from echosight_runtime.arrays import BoolArray, FloatArray, IntArray, Rng
from echosight_runtime.detection import grid
from echosight_runtime.detection.contrast import NO_DATA
from echosight_runtime.detection.pyramid import tiles
from echosight_runtime.detection.search import Search
from echosight_runtime.detection.teaching.marks import edges_of
from echosight_runtime.detection.teaching.scenes import Patch, TaughtScene

MAX_VIEWS = 16
VIEWED_PIXELS = 2**25  # in all; more scenes get fewer views each
BACKGROUND_CELLS = 15_000
ZOOM_OCTAVES = 0.5
GAMMA_OCTAVES = 0.4
SMALLEST_KNOWN_PX = 20  # on a coarser level, a mark may be a part of some unmarked object


class Cells(NamedTuple):
    """A row for each."""

    features: FloatArray
    answers: FloatArray
    """The trained head's."""
    levels: IntArray
    centrality: FloatArray
    """1 at an object's centre, and 0 on background."""
    codes: FloatArray
    shares: FloatArray
    """Of its object."""
    parts: BoolArray
    """Whether it lies in an object's box, at any level."""
    counts: FloatArray
    """How many cells of one view it stands for: plain background is only sampled."""
    scenes: IntArray

    def take(self, kept: BoolArray) -> "Cells":
        return Cells._make(column[kept] for column in self)


class _View(NamedTuple):
    roots: FloatArray
    edges: FloatArray
    """Of the scene's marks, in the view's pixels."""


def taught_cells(scenes: Sequence[TaughtScene], search: Search) -> Cells | None:
    """Each patch is seen flipped, zoomed and toned, as other scenes would show the same ground."""
    pixels = sum(patch.roots.size for scene in scenes for patch in scene.patches)
    count = int(np.clip(VIEWED_PIXELS // max(pixels, 1), 1, MAX_VIEWS))
    sampled = BACKGROUND_CELLS * grid.STRIDE_PX**2 / max(count * pixels, 1)
    parts = []
    for index, scene in enumerate(scenes):
        rng = np.random.default_rng(list(scene.fingerprint.encode()))
        for patch, number in product(scene.patches, range(count)):
            view = _view(patch, edges_of(scene.marks), number, rng)
            for cells in _cells(view, scene, search, sampled, rng):
                parts.append(
                    cells._replace(counts=cells.counts / count, scenes=cells.scenes + index)
                )
    if not any(len(cells.counts) for cells in parts):
        return None
    return Cells(*map(np.concatenate, zip(*parts, strict=True)))


def _view(patch: Patch, edges: FloatArray, number: int, rng: Rng) -> _View:
    """The first is the patch as it is."""
    from PIL import Image

    roots = patch.roots.astype(np.float32)
    edges = (edges - [patch.left, patch.top] * 2) / 2**patch.level
    if number:
        zoom, gamma = 2 ** (rng.uniform(-1, 1, 2) * [ZOOM_OCTAVES, GAMMA_OCTAVES])
        old = roots.shape[::-1]
        width, height = (max(round(side * zoom), 1) for side in old)
        roots = np.asarray(
            Image.fromarray(roots).resize((width, height), Image.Resampling.BILINEAR)
        )
        roots = np.where(roots < 0, np.float32(NO_DATA), np.abs(roots) ** np.float32(gamma))
        edges = edges * ([width / old[0], height / old[1]] * 2)
    if number & 1:
        roots = roots[:, ::-1]
        edges[:, [2, 0]] = roots.shape[1] - edges[:, [0, 2]]
    if number & 2:
        roots = roots[::-1]
        edges[:, [3, 1]] = len(roots) - edges[:, [1, 3]]
    if number & 4:
        roots, edges = roots.T, edges[:, [1, 0, 3, 2]]
    return _View(np.ascontiguousarray(roots), edges)


def _cells(
    view: _View, scene: TaughtScene, search: Search, sampled: float, rng: Rng
) -> Iterator[Cells]:
    rows, columns = view.roots.shape
    kinds = np.array([mark.kind for mark in scene.marks], str)
    whole = (view.edges.clip(-4, [columns + 4, rows + 4] * 2) == view.edges).all(axis=1)
    sought = (kinds == "object") & whole
    for tile in tiles([view.roots], (rows, columns)):
        features = search.features(tile)
        shape, features = features.shape[:2], features.reshape(-1, features.shape[2])
        edges = view.edges / 2**tile.level - [tile.left, tile.top] * 2
        wanted = grid.targets(shape, edges[sought], edges[~sought & (kinds != "background")])
        known = wanted.centrality >= 0
        if not scene.reviewed:
            lengths = (edges[:, 2:] - edges[:, :2]).max(axis=1)
            decided = (kinds != "undecided") & ((lengths >= SMALLEST_KNOWN_PX) | (tile.level == 0))
            known &= _covered(shape, edges[decided]) | (wanted.centrality > 0)
        # The more a cell looks like an object, the more it matters, and the likelier it is kept.
        answers = search.head(features, tile.level)
        odds = np.exp(np.minimum(answers[:, 0] + 6, 10))
        chances = np.minimum(sampled * (1 + odds) * 2**tile.level, 1)
        chances[(wanted.centrality.ravel() > 0) | (not scene.reviewed)] = 1
        kept = np.flatnonzero(known.ravel() & (rng.random(len(chances)) < chances))
        yield Cells(
            features=features[kept],
            answers=answers[kept],
            levels=np.full(len(kept), tile.level),
            centrality=wanted.centrality.ravel()[kept],
            codes=wanted.codes.reshape(-1, 4)[kept],
            shares=wanted.shares.ravel()[kept],
            parts=_covered(shape, edges[kinds == "object"]).ravel()[kept],
            counts=1 / chances[kept],
            scenes=np.zeros(len(kept), int),
        )


def _covered(shape: tuple[int, ...], edges: FloatArray) -> BoolArray:
    """The cells that these boxes touch."""
    covered = np.zeros(shape, bool)
    for left, top, right, bottom in (edges / grid.STRIDE_PX + [0, 0, 1, 1]).clip(0).astype(int):
        covered[top:bottom, left:right] = True
    return covered

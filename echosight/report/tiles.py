"""A scene of any size as a pyramid of JPEG tiles, made from one band of rows at a time."""

from collections.abc import Callable, Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np
from PIL import Image

from echosight.report.pictures import GreyScale, jpeg
from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Chip
from echosight_runtime.detection.search import radiometry
from echosight_runtime.streaming import map_ahead

TILE_PX = 512
QUALITY = 70
READ_COLUMNS = 12 * TILE_PX
SAMPLE_PX = 192
SAMPLE_PLACES = (0.1, 0.35, 0.65, 0.9)


class Tile(NamedTuple):
    level: int
    """Level 0 has the scene's own pixels, and each one above it half as many a side."""
    row: int
    column: int
    picture: bytes


def level_count(shape: tuple[int, int]) -> int:
    """The last level is a single tile."""
    return 1 + ((max(shape) - 1) // TILE_PX).bit_length()


def scene_tiles(scene: Chip, threads: int = 1) -> Iterator[Tile]:
    (rows, columns), to_grey = scene.shape, _grey_conversion(scene)
    tops, lefts = range(0, rows, TILE_PX), range(0, columns, READ_COLUMNS)

    def grey(corner: tuple[int, int]) -> Array:
        top, left = corner
        return to_grey(scene.image[top : top + TILE_PX, left : left + READ_COLUMNS])

    pieces = map_ahead(grey, product(tops, lefts), threads)
    waiting: list[list[Array]] = [[] for _ in range(level_count(scene.shape) + 1)]
    for number, top in enumerate(tops):
        waiting[0] = [np.hstack(list(islice(pieces, len(lefts))))]
        for level, halves in enumerate(waiting[:-1]):
            if (number + 1) % 2**level and top + TILE_PX < rows:
                break  # this level's band is not yet full
            band = Image.fromarray(np.vstack(halves))
            halves.clear()
            for left in range(0, band.width, TILE_PX):
                tile = band.crop((left, 0, min(left + TILE_PX, band.width), band.height))
                yield Tile(level, number >> level, left // TILE_PX, jpeg(tile, QUALITY))
            waiting[level + 1].append(np.asarray(band.reduce(2)))


def _grey_conversion(scene: Chip) -> Callable[[Array], Array]:
    """One grey scale for the whole scene, from samples of it. A picture stays as it is."""
    if scene.image.dtype == np.uint8:
        return lambda piece: np.ma.filled(piece, 0)
    corners = {
        tuple(
            max(0, round(at * (side - SAMPLE_PX)))
            for at, side in zip(place, scene.shape, strict=True)
        )
        for place in product(SAMPLE_PLACES, repeat=2)
    }
    sample = np.vstack(
        [
            scene.image[top : top + SAMPLE_PX, left : left + SAMPLE_PX]
            for top, left in sorted(corners)
        ]
    )
    amplitude = radiometry(scene).amplitude
    echoes = amplitude(sample)
    echoes = echoes[np.isfinite(echoes) & (echoes > 0)]
    level, brightest = np.percentile(echoes, [50, 99.95]) if echoes.size else (1, 1)
    scale = GreyScale(float(level), float(np.clip(brightest / level, 6, 25)))
    return lambda piece: scale.grey(amplitude(piece))

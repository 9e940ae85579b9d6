"""Undoing what exporting did to a picture: a border, a palette, inverted grey."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from echosight_runtime.arrays import Array, BoolArray
from echosight_runtime.files.readers.borders import (
    BRIGHT_SHARE,
    MAX_FIGURE_PIXELS,
    Bounds,
    inside_borders,
    may_have_border,
    white_collar,
)
from echosight_runtime.files.readers.palettes import LUMINANCE, Palette, palette_of
from echosight_runtime.files.readers.stored import Echoes, Stored

_DARK_SKEW, _OVEREXPOSED_SKEW, _DARK_OBJECTS_SKEW = -0.45, -2.0, -2.5
_INVERTED_CORRELATION, _PLAIN_CORRELATION = -0.2, 0.6
_RUN_PX, _MIN_RUNS = 16, 20


@dataclass(frozen=True, eq=False)
class Rendering:
    inside: Bounds | None = None
    """Where there is a border, what it surrounds."""
    palette: Palette | None = None
    lossy: bool = False
    inverted: bool = False
    seems_inverted: bool = False
    collar: BoolArray | None = None
    """A border of any other shape."""

    @classmethod
    def of(
        cls, picture: Stored, echoes: Echoes | None, lossy: bool, may_be_framed: bool = True
    ) -> "Rendering":
        """`picture` is (rows, columns, 1 or 3), in 8 bits."""
        whole = slice(0, picture.shape[0]), slice(0, picture.shape[1])
        rows, columns = inside = inside_borders(picture, lossy) if may_be_framed else whole

        collar = (
            white_collar(picture, inside, lossy) if may_be_framed and echoes != "dark" else None
        )

        def read(index: Any) -> Array:
            down = slice(rows.start + index[0].start, rows.start + index[0].stop)
            piece = picture.read((down, columns, slice(None)))
            return piece if collar is None else piece * ~collar[down, columns, None]

        shape = (rows.stop - rows.start, columns.stop - columns.start, picture.shape[2])
        sample = Stored(shape, picture.dtype, read).sample()
        if collar is not None and sample.any():
            sample = sample[sample.any(axis=1)]
        is_grey = all(np.array_equal(sample[:, 0], each) for each in sample.T[1:])
        return cls(
            None if inside == whole else inside,
            None if is_grey else palette_of(sample, lossy),
            lossy,
            inverted=echoes == "dark",
            seems_inverted=is_grey and echoes is None and _echoes_seem_dark(sample[:, 0]),
            collar=collar,
        )

    @classmethod
    def of_deep(cls, picture: Stored, echoes: Echoes | None) -> "Rendering":
        """For 16 bits, which mostly hold measurements, and so are seldom worth searching."""
        (rows, columns, _), inverted = picture.shape, echoes == "dark"
        if rows * columns > MAX_FIGURE_PIXELS or not may_have_border(picture):
            return cls(inverted=inverted)
        picture = picture.in_memory()
        inside = inside_borders(picture, lossy=False)
        return cls(
            None if inside == (slice(0, rows), slice(0, columns)) else inside,
            inverted=inverted,
            collar=None if inverted else white_collar(picture, inside, lossy=False),
        )

    @property
    def is_plain(self) -> bool:
        return not (self.inside or self.palette or self.inverted) and self.collar is None

    def levels(self, colours: Array, rows: slice, columns: slice) -> Array:
        """The grey levels of a window of the picture. A border is zero, which is no data."""
        if self.palette:
            levels = self.palette.levels(colours, self.lossy)
        else:
            levels = colours @ LUMINANCE if colours.shape[2] == 3 else colours[..., 0]
        if self.inverted:
            levels = np.iinfo(colours.dtype).max - levels
        if self.collar is not None:
            levels = levels * ~self.collar[rows, columns]
        if self.inside is None:
            return levels
        kept = tuple(
            slice(max(part.start - window.start, 0), max(part.stop - window.start, 0))
            for part, window in zip(self.inside, (rows, columns), strict=True)
        )
        framed = np.zeros_like(levels)
        framed[kept] = levels[kept]
        return framed


def _echoes_seem_dark(levels: Array) -> bool:
    """Speckle has a long tail of strong echoes, and is roughest where they are strongest.

    In inverted grey that tail points to black, and the dark parts are the rough ones.
    """
    lit = levels[levels > 0].astype(np.float32)
    if not lit.size or not (spread := lit.std()):
        return False
    centred = lit - lit.mean()
    skew = (centred * centred * centred).mean() / spread**3
    # Overexposure cuts the bright tail off, which leans the same way, but less.
    if skew > (_DARK_SKEW if (lit >= 254).mean() < 0.08 else _OVEREXPOSED_SKEW):
        return False
    correlation = _roughness_with_level(levels)
    if not _INVERTED_CORRELATION < correlation < _PLAIN_CORRELATION:
        return correlation < 0
    # Even ground tells nothing by its roughness, and leans this way in decibels too.
    return bool(np.median(lit) > BRIGHT_SHARE * 255 or skew < _DARK_OBJECTS_SKEW)


def _roughness_with_level(levels: Array) -> float:
    """The correlation of a run's roughness with the level of the next, which shares no noise."""
    runs = levels[: len(levels) // _RUN_PX * _RUN_PX].reshape(-1, _RUN_PX).astype(np.float32)
    steps = np.abs(np.diff(runs, axis=1)).mean(axis=1)
    unclipped = (steps > 0) & (runs.min(axis=1) > 0) & (runs.max(axis=1) < 255)
    pairs = np.flatnonzero(unclipped[:-1] & unclipped[1:])
    roughness, level = np.log(steps[pairs]), runs[pairs + 1].mean(axis=1)
    if len(pairs) < _MIN_RUNS or not (np.ptp(roughness) and np.ptp(level)):
        return 0.0
    return float(np.corrcoef(roughness, level)[0, 1])

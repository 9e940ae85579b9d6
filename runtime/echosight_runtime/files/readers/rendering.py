"""Undoing what exporting did to a picture: a border, a palette, inverted grey."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from echosight_runtime.arrays import Array, BoolArray
from echosight_runtime.files.readers.borders import Bounds, inside_borders, white_collar
from echosight_runtime.files.readers.palettes import LUMINANCE, Palette, palette_of
from echosight_runtime.files.readers.stored import Echoes, Stored

_BRIGHT_LEVEL = 160
_DARK_SKEW, _OVEREXPOSED_SKEW = -0.45, -2.0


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
            seems_inverted=is_grey and echoes is None and _is_bright_with_dark_specks(sample[:, 0]),
            collar=collar,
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


def _is_bright_with_dark_specks(levels: Array) -> bool:
    """Speckle has a long tail of strong echoes. Here that tail points to black."""
    if levels.mean() < _BRIGHT_LEVEL / 2:
        return False
    lit = levels[levels > 0].astype(np.float32)
    centred = lit - lit.mean()
    # Overexposure cuts the bright tail off, which leans the same way, but less.
    skew = _DARK_SKEW if (lit >= 254).mean() < 0.08 else _OVEREXPOSED_SKEW
    return bool(np.median(lit) > _BRIGHT_LEVEL and (centred**3).mean() < skew * centred.std() ** 3)

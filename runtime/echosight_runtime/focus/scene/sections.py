"""A scene too large to hold, as overlapping sections of the track and bands of range lines."""

from typing import NamedTuple, TypeVar

import numpy as np

from echosight_runtime.arrays import Array, ComplexArray, FloatArray
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.geometry import Direction
from echosight_runtime.data.pixels import Pixels, clean_pixels
from echosight_runtime.focus.scene.lines import line_contrasts

SECTION_PX = 1536
FADE_PX = 128  # the start of each section, where it takes over from the one before
MARGIN_PX = 448  # read beyond both ends, so a blur may reach this far each way
WINDOW_PX = SECTION_PX + FADE_PX + 2 * MARGIN_PX
BAND_LINES = 256
SAMPLED_RUNS = 16
RUN_LINES = 32

Part = TypeVar("Part", int, slice)


class Sample(NamedTuple):
    """The most telling runs of neighbouring lines in a window, from all over its range."""

    image: ComplexArray
    rows: FloatArray
    missing_pixels: int
    """In the whole section."""


class Sections:
    def __init__(self, scene: Chip, azimuth_axis: int) -> None:
        self.scene, self.azimuth_axis = scene, azimuth_axis
        self.direction: Direction = "up" if azimuth_axis else "left"
        self.lines, self.width = self.as_given(*scene.shape)
        self.length = SECTION_PX if self.width > WINDOW_PX else self.width
        self.bands = -(-self.lines // BAND_LINES)

    def __len__(self) -> int:
        return -(-self.width // self.length)

    def as_given(self, lines: Part, columns: Part) -> tuple[Part, Part]:
        """In the order of the scene's own axes, or back."""
        return (lines, columns) if self.azimuth_axis else (columns, lines)

    def columns(self, section: int) -> slice:
        return slice(section * self.length, min((section + 1) * self.length, self.width))

    def window(self, section: int) -> slice:
        """The columns from which the section is estimated and corrected."""
        start = max(min(section * self.length - MARGIN_PX, self.width - WINDOW_PX), 0)
        return slice(start, min(start + WINDOW_PX, self.width))

    def band(self, index: int) -> slice:
        return slice(index * BAND_LINES, min((index + 1) * BAND_LINES, self.lines))

    def read(self, lines: slice, columns: slice) -> Array:
        return self.scene.image[self.as_given(lines, columns)]

    def pixels(self, lines: slice, columns: slice) -> Pixels:
        image = self.read(lines, columns)
        if np.isfinite(image.flat[0]) or np.ma.filled(np.isfinite(image), False).any():
            return clean_pixels(Chip(image), self.direction)
        nothing = np.zeros(self.as_given(*image.shape), np.complex64)
        return Pixels(nothing, self.direction, 0, np.ones(image.shape, bool))

    def sample(self, section: int) -> Sample:
        """Reads the section's window once, a band at a time."""
        window, missing = self.window(section), 0
        own = self.as_given(slice(None), within(self.columns(section), window))
        runs, best = -(-self.lines // RUN_LINES), dict[int, _Run]()
        for band in map(self.band, range(self.bands)):
            pixels = self.pixels(band, window)
            missing += 0 if pixels.missing is None else int(pixels.missing[own].sum())
            contrasts = line_contrasts(pixels.values)
            for top in range(0, len(contrasts), RUN_LINES):
                lines = slice(top, top + RUN_LINES)
                part = (band.start + top) // RUN_LINES * SAMPLED_RUNS // runs
                score = float(np.maximum(contrasts[lines], -0.1).sum())
                if part not in best or score > best[part].score:
                    values = pixels.values[lines].copy()
                    best[part] = _Run(score, band.start + top, values, pixels.gain)
        gain = max(run.gain for run in best.values()) or 1
        image = np.concatenate([run.values * np.float32(run.gain / gain) for run in best.values()])
        rows = [run.top + np.arange(len(run.values), dtype=float) for run in best.values()]
        return Sample(image, np.concatenate(rows), missing)


class _Run(NamedTuple):
    score: float
    top: int
    values: ComplexArray
    gain: float


def within(part: slice, whole: slice) -> slice:
    """What `part` shares with `whole`, counted from the start of `whole`."""
    return slice(max(part.start - whole.start, 0), min(part.stop, whole.stop) - whole.start)

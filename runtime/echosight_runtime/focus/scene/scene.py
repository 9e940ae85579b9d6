"""A scene as its estimators see it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from echosight_runtime.arrays import ComplexArray, FloatArray
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.carrier import Carrier
from echosight_runtime.focus.refocus import measure_chip
from echosight_runtime.focus.scene.lines import (
    Lines,
    best_of_each_part,
    bins_for,
    contrast,
    cut_lines,
    line_sums,
)

FEW_LINES = 32
SPECKLE_CONTRAST = 1.8  # by the root of its length; no line of bare speckle has this much
SMALLEST_DRIFT = 0.05  # cycles a pixel, end to end; a false one would hide a vibration's echoes


@dataclass
class Scene:
    """What is measured of it is kept, and nothing is measured before it is needed."""

    image: ComplexArray
    """Upright and contiguous: all of a scene's lines, or a sample of a large one's."""
    rows: FloatArray
    """Where in range each line lies."""
    carrier: Carrier
    aperture: Aperture

    @classmethod
    def measured(cls, image: ComplexArray, rows: FloatArray) -> "Scene":
        (carrier, aperture), width = measure_chip(image), image.shape[1]
        if 0 < abs(carrier.drift) * width < SMALLEST_DRIFT:
            phasors = np.exp(-2j * np.pi * carrier.centre * (np.arange(width) - (width - 1) / 2))
            carrier = Carrier(carrier.centre, 0.0, phasors.astype(np.complex64))
        return cls(image, rows, carrier, aperture)

    @property
    def width(self) -> int:
        return self.image.shape[1]

    @cached_property
    def line_sums(self) -> FloatArray:
        return line_sums(self.image)

    @cached_property
    def contrasts(self) -> FloatArray:
        return contrast(self.line_sums)

    @cached_property
    def is_bare(self) -> bool:
        return bool(self.contrasts.max() < SPECKLE_CONTRAST / self.width**0.5)

    @cached_property
    def few_lines(self) -> Lines:
        return self.telling_lines(FEW_LINES)

    def telling_lines(self, count: int) -> Lines:
        """The whole line with the most contrast in each of `count` parts of the range."""
        chosen = best_of_each_part(self.contrasts, count)
        lefts, bins = np.zeros(len(chosen), np.intp), bins_for(self.width * 9 // 8)
        return cut_lines(self.image, self.carrier.phasors, chosen, lefts, self.width, bins)

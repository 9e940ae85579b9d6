"""Amplitudes as the grey JPEG pictures of the report."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image

from echosight_runtime.arrays import Array, FloatArray


class GreyScale(NamedTuple):
    """Linear below the clutter's level, so that shadows show, and logarithmic above it."""

    level: float
    white: float
    """As a multiple of `level`."""

    def grey(self, amplitude: FloatArray) -> Array:
        """From 0 to 255. No data is black."""
        tones = np.log1p(amplitude / np.float32(self.level)) * np.float32(
            255 / np.log1p(self.white)
        )
        return np.fmin(np.fmax(tones, 0), 255).astype(np.uint8)


def jpeg(picture: Image.Image, quality: int) -> bytes:
    stream = io.BytesIO()
    picture.save(stream, "JPEG", quality=quality)
    return stream.getvalue()

"""The pixels that a gallery keeps, and the windows that it makes of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.arrays import Array, FloatArray
from echosight_runtime.data.pixels import data_bounds
from echosight_runtime.errors import InputError
from echosight_runtime.recognition.window import Framing, cut_window, field_of_view

KEPT_SIDE_PX = 256
WIDEST_SPACING_RATIO = 16
GROUND_WINDOWS = 20
LAYOUT_CELLS = 16
LAYOUT_SHARE = 0.23


@dataclass(frozen=True, eq=False)
class Example:
    id: str
    label: str
    amplitude: Array
    """Upright float16 at the gallery's pixel spacing, at most 1."""

    def window(self, framing: Framing, side: int) -> FloatArray:
        return cut_window(self.amplitude, framing, side)


def at_spacing(
    amplitude: FloatArray, have: tuple[float, float] | None, want: tuple[float, float] | None
) -> FloatArray:
    """The part of an upright amplitude that holds data, resampled if both spacings are known."""
    amplitude = np.ascontiguousarray(amplitude[data_bounds(amplitude)])
    if have is None or want is None:
        return amplitude
    ratios = (have[0] / want[0], have[1] / want[1])
    if all(abs(ratio - 1) < 0.02 for ratio in ratios):
        return amplitude
    rows, columns = (max(1, round(n * r)) for n, r in zip(amplitude.shape, ratios, strict=True))
    if max(*ratios, 1 / min(ratios)) > WIDEST_SPACING_RATIO or rows * columns > 2**26:
        raise InputError(
            f"its pixels, {have[0]:g} x {have[1]:g} m, are too far from the gallery's, "
            f"{want[0]:g} x {want[1]:g} m, to be converted"
        )
    return np.abs(_resized(amplitude, rows, columns, "BICUBIC"))


def compact(amplitude: FloatArray, framing: Framing, margin: float) -> Array:
    """What is worth keeping of a chip: `margin` fields of view round its object, or a small box."""
    if framing.field_px is not None:
        wider = (margin * framing.field_px[0], margin * framing.field_px[1])
        amplitude = field_of_view(amplitude, Framing(wider, framing.ceiling))
    elif max(amplitude.shape) > margin * KEPT_SIDE_PX / 4:
        rows, columns = (min(side, int(margin * KEPT_SIDE_PX / 4)) for side in amplitude.shape)
        amplitude = _resized(amplitude, rows, columns, "BOX")
    return (amplitude / (amplitude.max() or 1)).astype(np.float16)


def _resized(amplitude: FloatArray, rows: int, columns: int, method: str) -> FloatArray:
    from PIL import Image  # it loads slowly, and most runs never resize

    return np.asarray(Image.fromarray(amplitude).resize((columns, rows), Image.Resampling[method]))


def with_layout(features: FloatArray, windows: FloatArray, framing: Framing) -> FloatArray:
    """A tight box lines its object up, so where it is bright is evidence too. Keeps unit length."""
    if framing.field_px is not None:
        return features
    count, cell = len(windows), windows.shape[-1] // LAYOUT_CELLS
    layout = windows.reshape(count, LAYOUT_CELLS, cell, LAYOUT_CELLS, cell).sum(axis=(2, 4))
    layout = layout.reshape(count, LAYOUT_CELLS**2)
    layout = layout - layout.mean(axis=1, keepdims=True)
    layout /= np.linalg.norm(layout, axis=1, keepdims=True) + np.float32(1e-6)
    return np.hstack([features * (1 - LAYOUT_SHARE) ** 0.5, layout * LAYOUT_SHARE**0.5])


def ground_windows(examples: Sequence[Example], framing: Framing, side: int) -> FloatArray:
    """Windows with no object: plain speckle, and the examples' own corners spread out."""
    rng, windows = np.random.default_rng(0), []
    for index in range(GROUND_WINDOWS):
        amplitude = examples[index * len(examples) // GROUND_WINDOWS].amplitude.astype(np.float32)
        if index % 5 == 0:
            ground = rng.rayleigh(1, amplitude.shape).astype(np.float32)
        else:
            # Near range, because the far corners may lie in the shadow.
            corner = amplitude[::-1, :: (-1) ** index]
            rows, columns = (max(1, round(n * rng.uniform(0.2, 0.33))) for n in amplitude.shape)
            rest = [(0, len(amplitude) - rows), (0, amplitude.shape[1] - columns)]
            ground = np.pad(corner[:rows, :columns], rest, "symmetric")
        windows.append(cut_window(ground, framing, side))
    return np.array(windows)


@kernel
def roughness(amplitude: FloatArray) -> float:
    """The mean contrast of pixels three apart: power doubles it, decibels flatten it."""
    contrast, count = 0.0, 1e-9
    for row in range(0, len(amplitude), max(1, len(amplitude) // 32)):
        for column in range(3, amplitude.shape[1]):
            one, other = amplitude[row, column], amplitude[row, column - 3]
            if one > 0 and other > 0:
                contrast += abs(np.log(one / other))
                count += 1
    return contrast / count

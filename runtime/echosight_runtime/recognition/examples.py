"""The pixels that a gallery keeps, and the windows that it makes of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.arrays import Array, FloatArray
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.pixels import Pixels, data_bounds
from echosight_runtime.errors import InputError
from echosight_runtime.recognition.regions import Region, inside, own_box, padded, within
from echosight_runtime.recognition.window import Framing, cut_window, field_of_view

KEPT_PX = 64  # of a box's side, for each field of view that is kept
WIDEST_SPACING_RATIO = 16
GROUND_WINDOWS = 20
LAYOUT_CELLS = 16
LAYOUT_SHARE = 0.23


@dataclass(frozen=True, eq=False)
class Example:
    id: str
    label: str
    amplitude: Array
    """Upright, at the gallery's pixel spacing, and at most 1. A gallery keeps float16."""
    box: Region | None = None
    """Where its object is, if it was boxed in a scene."""
    scene: str | None = None
    """The fingerprint of that scene, if the gallery was taught from it."""
    grazing_deg: float | None = None

    def window(self, framing: Framing, side: int) -> FloatArray:
        return cut_window(self.amplitude, framing, side, self.box)

    def field(self, framing: Framing) -> FloatArray:
        return field_of_view(self.amplitude, framing, self.box).astype(np.float32)

    @property
    def object_shape(self) -> tuple[int, int]:
        """That of its box, or else of all its pixels."""
        return self.box[2:] if self.box else (len(self.amplitude), self.amplitude.shape[1])


def at_spacing(
    chip: Chip, pixels: Pixels, want: tuple[float, float] | None
) -> tuple[FloatArray, Region | None]:
    """The part of a chip's upright amplitude that holds data, and a contact's own box in that.

    They are resampled if both the chip's spacing and `want` are known.
    """
    whole, box = pixels.amplitude, own_box(chip, pixels.direction)
    rows, columns = data_bounds(whole)
    part = np.ascontiguousarray(whole[rows, columns])
    amplitude = _resampled(part, chip.spacing_m, want)
    kept = (int(rows.start or 0), int(columns.start or 0), len(part), part.shape[1])
    return amplitude, box and within(box, kept, amplitude.shape)


def _resampled(
    amplitude: FloatArray, have: tuple[float, float] | None, want: tuple[float, float] | None
) -> FloatArray:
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


def compact(example: Example, framing: Framing, fields: float) -> Example:
    """With only what is worth keeping: so many fields of view round its object, or a small box."""
    amplitude, box, longest = example.amplitude, example.box, int(fields * KEPT_PX)
    if box:
        above, beside = (max(side // 4, longest // 3) for side in box[2:])
        part = padded(box, above, beside, amplitude.shape)
        shape = [
            round(n * min(longest / side, 1)) for n, side in zip(part[2:], box[2:], strict=True)
        ]
        amplitude = _resized(inside(amplitude, part), shape[0], shape[1], "BOX")
        box = within(box, part, amplitude.shape)
    elif framing.field_px is not None:
        rows, columns = framing.field_px
        amplitude = field_of_view(amplitude, framing.with_field((fields * rows, fields * columns)))
    elif max(amplitude.shape) > longest:
        rows, columns = (min(side, longest) for side in amplitude.shape)
        amplitude = _resized(amplitude, rows, columns, "BOX")
    return replace(
        example, amplitude=(amplitude / (amplitude.max() or 1)).astype(np.float16), box=box
    )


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
        example = examples[index * len(examples) // GROUND_WINDOWS]
        amplitude = example.amplitude.astype(np.float32)
        if index % 5 == 0:
            ground = rng.rayleigh(1, amplitude.shape).astype(np.float32)
        else:
            # Near range, because the far corners may lie in the shadow.
            corner = amplitude[::-1, :: (-1) ** index]
            rows, columns = (max(1, round(n * rng.uniform(0.2, 0.33))) for n in amplitude.shape)
            rest = [(0, len(amplitude) - rows), (0, amplitude.shape[1] - columns)]
            ground = np.pad(corner[:rows, :columns], rest, "symmetric")
        windows.append(replace(example, amplitude=ground).window(framing, side))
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

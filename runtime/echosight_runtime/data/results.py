"""What the pipeline returns."""

from dataclasses import dataclass

from echosight_runtime.arrays import Array, FloatArray
from echosight_runtime.data.chip import Detection
from echosight_runtime.data.geometry import Position

UNCHANGED = "none"


@dataclass(frozen=True, eq=False)
class Focused:
    image: Array
    """With the input's shape, orientation and scale. Equal to the input when `method` is "none"."""
    phase: FloatArray
    """The error removed, in radians: (azimuth blocks, range blocks, bins in rising frequency)."""
    method: str = UNCHANGED
    """The estimator that made the largest accepted correction."""
    confidence: float = 0.5
    """The judge's probability that `image` is better than the input."""
    rounds: int = 0
    """How many corrections were accepted, one on top of another."""
    correction_rad: float = 0.0
    """The root mean square of the phase removed."""
    azimuth_axis: int | None = None
    reason: str | None = None
    """Why refocusing was not tried."""
    missing_pixels: int = 0
    error: str | None = None


@dataclass(frozen=True)
class Prediction:
    label: str | None
    """`nearest`, or None for something unknown."""
    nearest: str
    confidence: float
    """The probability that `nearest` is right."""
    example: str | None = None
    """The id of the most similar example of `nearest`."""
    reason: str | None = None
    """Why `label` is None."""
    error: str | None = None


@dataclass(frozen=True, eq=False)
class Result:
    focused: Focused
    prediction: Prediction | None = None
    position: Position | None = None
    """Of the object, where the chip has a geometry."""
    detection: Detection | None = None
    """The chip's own, with the size as measured after refocusing."""
    unlocated: str | None = None
    """Why there is no position."""

    @property
    def error(self) -> str | None:
        return self.focused.error or (self.prediction.error if self.prediction else None)

"""The pings of a side-scan sonar that passes over objects whose place and size are known.

Each ping is traced in the plane of its beam: facets of the seabed and of the objects scatter in
proportion to how they face the sonar, unless something nearer hides them, and echo at their own
slant range. So shadows and layover come from the geometry. Places are north + i east, in metres.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from echosight_runtime.arrays import Array, ComplexArray, FloatArray, Rng
from echosight_runtime.data.geometry import Mounting, Position
from echosight_runtime.sonar.pings import Fix, Ping

Shape = Literal["block", "cylinder", "dome"]
KINDS: dict[str, tuple[Shape, float, float, float]] = {
    "crate": ("block", 1.6, 1.1, 0.7),
    "pipe": ("cylinder", 2.6, 0.55, 0.55),
    "boulder": ("dome", 1.3, 1.2, 0.6),
}
"""The shape, length, width and height of some things to lay on the seabed."""
PINGS_A_BATCH = 64
FACETS_A_SAMPLE = 2
NOISE = 0.003
"""Of the seabed's power."""
LOOKS = 2


@dataclass(frozen=True)
class Body:
    name: str
    shape: Shape
    place: complex
    length_m: float
    width_m: float
    height_m: float
    bearing_deg: float
    reflectivity: float = 8.0
    """In power, against the seabed's."""

    def heights_m(self, places: ComplexArray) -> FloatArray:
        local = (places - self.place) * np.exp(-1j * math.radians(self.bearing_deg))
        along, across = 2 * local.real / self.length_m, 2 * local.imag / self.width_m
        if self.shape == "dome":
            return self.height_m * np.sqrt(np.maximum(1 - along**2 - across**2, 0))
        inside = (np.abs(along) <= 1) & (np.abs(across) <= 1)
        rounding = (1 + np.sqrt(np.maximum(1 - across**2, 0))) / 2
        return self.height_m * inside * (rounding if self.shape == "cylinder" else 1)


@dataclass(frozen=True)
class Dive:
    """A vehicle that weaves, climbs and sinks, and points off its course to stem a current."""

    duration_s: float = 120.0
    origin: Position = Position(57.7, 10.6)  # noqa: RUF009  # frozen
    start_time: float = 1_750_000_000.0
    speed_m_s: float = 1.5
    course_deg: float = 35.0
    weave_deg: float = 25.0
    weave_s: float = 150.0
    """The course swings so far to each side, with this period."""
    crab_deg: float = 10.0
    altitude_m: float = 5.0
    pitch_deg: float = 0.0
    range_m: float = 30.0
    samples: int = 1024
    rate_hz: float = 12.0
    fix_rate_hz: float = 1.0
    fix_error_m: float = 0.1
    mounting: Mounting = Mounting()  # noqa: RUF009  # frozen

    @property
    def count(self) -> int:
        return round(self.duration_s * self.rate_hz)

    def course_rad(self, time_s: Array) -> FloatArray:
        return np.radians(
            self.course_deg + self.weave_deg * np.sin(2 * np.pi * time_s / self.weave_s)
        )

    def heading_rad(self, time_s: Array) -> FloatArray:
        return self.course_rad(time_s) + np.radians(self.crab_deg + 0.5 * np.sin(time_s / 2.3))

    def height_m(self, time_s: Array) -> FloatArray:
        return self.altitude_m * (1 + 0.15 * np.sin(time_s / 9))

    def place(self, time_s: Array) -> ComplexArray:
        return np.interp(time_s, *self._path)

    def position(self, place: complex) -> Position:
        return self.origin.moved(place.real, place.imag)

    def beside(self, time_s: float, starboard_m: float) -> complex:
        """The place that is abeam at a time."""
        at = np.array(time_s)
        return complex(self.place(at) + 1j * starboard_m * np.exp(1j * self.heading_rad(at)))

    @cached_property
    def _path(self) -> tuple[FloatArray, ComplexArray]:
        ticks = np.arange(0, self.duration_s + 1, 0.05)
        steps = 0.05 * self.speed_m_s * np.exp(1j * self.course_rad(ticks + 0.025))
        return ticks, np.cumsum(steps) - steps


def scatter_bodies(dive: Dive, count: int, rng: Rng) -> list[Body]:
    """Each kind in turn, to alternate sides, evenly along the line, with shadows in view."""
    bodies = []
    for number in range(count):
        name, (shape, *size) = list(KINDS.items())[number % len(KINDS)]
        across_m = dive.range_m * rng.uniform(0.3, 0.72) * (1 if number % 2 else -1)
        place = dive.beside(dive.duration_s * (number + 1) / (count + 1), across_m)
        length_m, width_m, height_m = (np.array(size) * rng.uniform(0.9, 1.1)).tolist()
        bodies.append(Body(name, shape, place, length_m, width_m, height_m, rng.uniform(0, 180)))
    return bodies


def simulate_pings(dive: Dive, bodies: Sequence[Body], rng: Rng) -> Iterator[Ping]:
    """16-bit amplitudes. Each ping carries the latest fix, with that fix's own time."""
    waves: Array = rng.normal(0, [[0.08], [0.3], [1.0]], (3, 2)) @ [1, 1j]
    errors = rng.normal(0, dive.fix_error_m, (int(dive.duration_s * dive.fix_rate_hz) + 2, 2))
    fixes = [_fix(dive, n / dive.fix_rate_hz, complex(*error)) for n, error in enumerate(errors)]
    for first in range(0, dive.count, PINGS_A_BATCH):
        times = np.arange(first, min(first + PINGS_A_BATCH, dive.count)) / dive.rate_hz
        port, starboard = (_echoes(dive, bodies, waves, times, side, rng) for side in (-1, 1))
        for time_s, *sides in zip(times.tolist(), port, starboard, strict=True):
            fix = fixes[int(time_s * dive.fix_rate_hz + 1e-6)]
            yield Ping(dive.start_time + time_s, dive.range_m, *sides, fix=fix)


def _fix(dive: Dive, time_s: float, error: complex) -> Fix:
    at = np.array(time_s)
    position = dive.position(complex(dive.place(at)) + error)
    return Fix(
        time=dive.start_time + time_s,
        latitude=position.latitude,
        longitude=position.longitude,
        heading_deg=math.degrees(dive.heading_rad(at)) % 360,
        altitude_m=float(dive.height_m(at)) + dive.mounting.down_m,
        pitch_deg=dive.pitch_deg,
        speed_m_s=dive.speed_m_s,
    )


def _echoes(
    dive: Dive, bodies: Sequence[Body], waves: ComplexArray, times: FloatArray, side: int, rng: Rng
) -> Array:
    """(pings, samples) to one side."""
    mounting, heading = dive.mounting, dive.heading_rad(times)[:, None]
    ahead = np.exp(1j * (heading + math.radians(mounting.yaw_deg)))
    tilt = math.radians(dive.pitch_deg + mounting.pitch_deg)
    height = dive.height_m(times)[:, None]
    lever = complex(mounting.forward_m, mounting.starboard_m) * np.exp(1j * heading)
    foot = dive.place(times)[:, None] + lever + height * math.tan(tilt) * ahead
    facets = FACETS_A_SAMPLE * dive.samples
    step_m, outward = dive.range_m / facets, 1j * side * ahead
    across = ((np.arange(facets) + 0.5) * step_m).astype(np.float32)
    phases = [((w * foot).real % (2 * np.pi), (w * outward).real) for w in waves]
    patches = sum(np.sin(start.astype("f4") + rate.astype("f4") * across) for start, rate in phases)
    strength, relief = np.exp(0.12 * patches), np.zeros((len(times), facets), np.float32)
    for body in bodies:
        offset = (body.place - foot[:, 0]) / outward[:, 0]
        cut = (np.abs(offset.imag) < body.length_m) & (np.abs(offset.real) < 1.2 * dive.range_m)
        if cut.any():
            heights = body.heights_m(foot[cut] + outward[cut] * across)
            relief[cut] = np.maximum(relief[cut], heights)
            strength[cut] *= np.where(heights > 0, body.reflectivity, 1)
    depth = (height - relief).astype(np.float32) / np.float32(math.cos(tilt))
    power = _gathered(across, depth, strength, dive)
    slant = (np.arange(dive.samples, dtype=np.float32) + 0.5) * (dive.range_m / dive.samples)
    # The seabed's own falling off is divided out, as a sonar's gain law does, though not quite.
    flat = (height / math.cos(tilt)).astype(np.float32)
    angle = np.arccos(np.minimum(flat / slant, 1))
    beam = 0.1 + np.sin(angle) ** 2 * (1 + 0.3 * np.cos(9 * angle))
    level = power * beam * np.exp(-1.5 * slant / dive.range_m) + NOISE * 0.3
    speckle = rng.standard_exponential((LOOKS, *level.shape), np.float32).mean(axis=0)
    amplitude = 4000 * np.sqrt(level * speckle) * rng.lognormal(0, 0.08, (len(times), 1))
    amplitude[:, :6] = 30000  # the transmitted pulse
    return np.minimum(amplitude, 65535).astype(np.uint16)


def _gathered(
    across: FloatArray, depth: FloatArray, strength: FloatArray, dive: Dive
) -> FloatArray:
    """(pings, samples): power by slant range, about 1 for level seabed."""
    slant, angle = np.hypot(across, depth), np.arctan2(across, depth)
    # A facet takes as much of the fan as it adds to the horizon: a wall much, a shadow none.
    taken = np.diff(np.maximum.accumulate(angle, axis=1), axis=1, prepend=np.float32(0))
    level = depth.max(axis=1, keepdims=True)
    share = taken * slant**2 / (level * dive.range_m / dive.samples) * np.sin(angle)
    place = np.minimum(slant * (dive.samples / dive.range_m) - 0.5, dive.samples)
    below = place.astype(np.intp)
    index = (below + np.arange(len(depth))[:, None] * (dive.samples + 2)).ravel()
    size, echo = len(depth) * (dive.samples + 2), share * strength
    further = echo * (place - below)
    power = np.bincount(index, (echo - further).ravel(), size)
    power += np.bincount(index + 1, further.ravel(), size)
    return power.reshape(len(depth), -1)[:, : dive.samples].astype(np.float32)

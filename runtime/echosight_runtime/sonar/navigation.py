"""From fixes that are late, repeated, rounded, wild or missing to the sonar's place at each ping.

Places on the local plane are complex numbers, north + i east, so that an angle is a bearing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from operator import attrgetter

import numpy as np
from scipy import ndimage

from echosight_runtime.arrays import Array, BoolArray, ComplexArray, FloatArray
from echosight_runtime.data.geometry import Mounting, Position
from echosight_runtime.sonar.pings import Fix, Ping, Sonar

TICK_S = 0.1
SMOOTHING_S = 1.5
"""Of what the fixes add to dead reckoning, and of the course."""
TREND_S = 6.0
LONGEST_REPEAT_S = 1.5
"""A heading that repeats for longer than this is steady, and not stale."""
LONGEST_GUESS_S = 15.0
"""A ping that is further than this from any fresh fix has no position."""
STILL_M_S, ASSUMED_M_S, FASTEST_M_S = 0.05, 1.5, 15.0
WILD_M = 3.0
JUMP_S = 0.3
"""So near to a jump in the navigation, it is not known on which side a ping belongs."""
_BELL = np.exp(-0.5 * np.linspace(-3, 3, 2 * round(3 * SMOOTHING_S / TICK_S) + 1) ** 2)
_BELL /= _BELL.sum()


@dataclass(frozen=True)
class Fixes:
    """One for each ping. NaN stands for whatever is not known."""

    ping_time: FloatArray
    time: FloatArray
    latitude: FloatArray
    longitude: FloatArray
    heading_deg: FloatArray
    altitude_m: FloatArray
    pitch_deg: FloatArray
    speed_m_s: FloatArray
    layback_m: FloatArray

    @classmethod
    def of(cls, pings: Sequence[Ping]) -> "Fixes":
        values, nothing = attrgetter(*[field.name for field in fields(cls)][1:]), Fix(time=0)
        rows = [(ping.time, *values(ping.fix or nothing)) for ping in pings]
        fixes = cls(*np.array(rows, float).T)
        fixes.latitude[(fixes.latitude == 0) & (fixes.longitude == 0)] = np.nan
        fixes.altitude_m[fixes.altitude_m < 0.01] = np.nan
        return fixes

    @classmethod
    def joined(cls, parts: Sequence["Fixes"]) -> "Fixes":
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


@dataclass(frozen=True)
class Track:
    """The sonar at each ping."""

    time: FloatArray
    origin: Position | None
    place: ComplexArray
    jumped: ComplexArray
    """To be added to `place`: the sudden corrections of the navigation, which are no movement."""
    located: BoolArray
    """Elsewhere `place` is only good for the distance between pings."""
    facing_rad: FloatArray
    """The beam is square to this."""
    pitch_rad: FloatArray

    def part(self, pings: slice) -> "Track":
        arrays = (each.name for each in fields(self) if each.name != "origin")
        return replace(self, **{name: getattr(self, name)[pings] for name in arrays})


def navigate(fixes: Fixes, sonar: Sonar) -> Track:
    time, mounting = _spread(fixes.ping_time), sonar.mounting or Mounting()
    taken = fixes.time + (time - fixes.ping_time)
    taken[np.abs(taken - time) > 2 * LONGEST_GUESS_S] = np.nan
    margin = 4 * SMOOTHING_S
    ticks = time[0] + np.arange(-margin, time[-1] - time[0] + margin, TICK_S)
    origin, when, where = _fresh_places(fixes, taken)
    heading = _reading(taken, np.radians(fixes.heading_deg), ticks, 2 * np.pi)
    jump_times, jumps = _jumps(when, where)
    jumped = np.r_[0, np.cumsum(jumps)]
    where = where - jumped[np.searchsorted(jump_times, when)]
    path = _path(ticks, when, where, heading, _reading(taken, fixes.speed_m_s, ticks))
    if sonar.layback_m is not None:
        path = _towed(path, np.full(len(ticks), sonar.layback_m))
    elif (layback := _reading(taken, fixes.layback_m, ticks)) is not None:
        path = _towed(path, _smoothed(layback))
    velocity = np.gradient(path) / TICK_S
    course = np.unwrap(np.angle(_smoothed(velocity)))
    heading = course if heading is None else heading
    path = path + complex(mounting.forward_m, mounting.starboard_m) * np.exp(1j * heading)
    facing, pitch = course, np.zeros(len(time))
    if sonar.aperture == "real":
        facing, pitch = heading + math.radians(mounting.yaw_deg), pitch + mounting.pitch_deg
        if (measured := _reading(taken, fixes.pitch_deg, ticks)) is not None:
            pitch += np.interp(time, ticks, ndimage.gaussian_filter1d(measured, 3))
    located = (_age(time, when) <= LONGEST_GUESS_S) & (_age(time, jump_times) > JUMP_S)
    located &= np.interp(time, ticks, np.abs(velocity)) <= FASTEST_M_S
    place, facing = np.interp(time, ticks, path), np.interp(time, ticks, facing)
    jumped, pitch = jumped[np.searchsorted(jump_times, time)], np.radians(np.clip(pitch, -60, 60))
    return Track(time, origin, place, jumped, located, facing, pitch)


def _spread(time: FloatArray) -> FloatArray:
    """Rising times, for a clock that ticks more slowly than the sonar pings."""
    latest = np.maximum.accumulate(time)
    ticks = np.flatnonzero(np.diff(latest, prepend=-np.inf))
    if len(ticks) == len(time):
        return time
    ticks = ticks[1:] if len(ticks) > 2 else ticks  # the first may have ticked before the window
    period = (latest[-1] - latest[ticks[0]]) / (ticks[-1] - ticks[0]) if len(ticks) > 1 else TICK_S
    numbers = np.arange(len(time))
    beyond = numbers - np.clip(numbers, ticks[0], ticks[-1])
    return np.interp(numbers, ticks, latest[ticks]) + beyond * period


def _news(taken: FloatArray, values: Array, steady: BoolArray | None = None) -> Array:
    """The numbers of the fixes that say something new, in rising time.

    A repeat counts only where it is `steady`, or by default once it has lasted a while.
    """
    known = np.flatnonzero(np.isfinite(values) & np.isfinite(taken))
    times, changed = taken[known], np.diff(values[known], prepend=np.inf) != 0
    since = np.maximum.accumulate(np.where(changed, times, -np.inf))
    known = known[changed | (times - since > LONGEST_REPEAT_S if steady is None else steady[known])]
    return known[np.diff(np.maximum.accumulate(taken[known]), prepend=-np.inf) > 0]


def _reading(
    taken: FloatArray, values: FloatArray, ticks: FloatArray, period: float | None = None
) -> FloatArray | None:
    """One instrument at each tick, if it has spoken at all."""
    if not len(news := _news(taken, values)):
        return None
    readings = np.unwrap(values[news], period=period) if period else values[news]
    if len(news) > 4:  # a median of three drops a spike, and leaves a turn as it is
        readings[1:-1] = ndimage.median_filter(readings, 3)[1:-1]
    return np.interp(ticks, taken[news], readings)


def _fresh_places(
    fixes: Fixes, taken: FloatArray
) -> tuple[Position | None, FloatArray, ComplexArray]:
    degrees = fixes.latitude + 1j * fixes.longitude
    if not len(news := _news(taken, degrees, fixes.speed_m_s < STILL_M_S)):
        return None, np.empty(0), np.empty(0, complex)
    news = news[1:] if len(news) > 3 else news  # the first may have been stale already
    typical = degrees[news[np.argsort(fixes.latitude[news])[len(news) // 2]]]
    origin = Position(typical.real, typical.imag)
    north_radius, east_radius = origin.radii_m()
    offset = degrees[news] - typical
    east = np.radians((offset.imag + 180) % 360 - 180) * east_radius
    where = np.radians(offset.real) * north_radius + 1j * east
    if len(where) > 4:
        stray = np.abs(where - _running_median(where))
        kept = stray <= WILD_M + 3 * np.median(np.abs(np.diff(where)))
        news, where = (news[kept], where[kept]) if kept.any() else (news, where)
    return origin, taken[news], where


def _jumps(when: FloatArray, where: ComplexArray) -> tuple[FloatArray, ComplexArray]:
    """When the fixes step aside for good, as after a reset by satellite, and how far."""
    if len(when) < 5:
        return np.empty(0), np.empty(0, complex)
    periods, steps = np.diff(when), np.diff(where)
    usual = _running_median(steps / periods) * periods
    surprise = np.abs(steps - usual)
    sudden = surprise > WILD_M + 5 * np.median(surprise) + 2 * np.abs(usual)
    return (when[1:] - periods / 2)[sudden], (steps - usual)[sudden]


def _running_median(places: ComplexArray) -> ComplexArray:
    north, east = (ndimage.median_filter(x, 7, mode="mirror") for x in (places.real, places.imag))
    return north + 1j * east


def _path(
    ticks: FloatArray,
    when: FloatArray,
    where: ComplexArray,
    heading: FloatArray | None,
    speed: FloatArray | None,
) -> ComplexArray:
    """Dead reckoning gives the path's shape, and the fixes hold it in place."""
    if speed is None or (len(when) > 1 and heading is None):
        speed = np.full(len(ticks), _typical_speed(when, where))
    reckoned: Array = np.cumsum(
        _smoothed(speed) * TICK_S * np.exp(0j if heading is None else 1j * heading)
    )
    if not len(when):
        return reckoned
    drift = where - np.interp(when, ticks, reckoned)
    correction = np.interp(ticks, when, drift)
    for end, beyond in ((0, ticks < when[0]), (-1, ticks > when[-1])):
        apart = np.abs(when - when[end])
        near = apart <= max(TREND_S, np.sort(apart)[:2].max())
        lag = when[near] - when[near].mean()
        slope = (lag @ drift[near]) / (lag @ lag) if near.sum() > 1 else 0
        correction[beyond] = drift[near].mean() + slope * (ticks[beyond] - when[near].mean())
    return reckoned + _smoothed(correction)


def _typical_speed(when: FloatArray, where: ComplexArray) -> float:
    if len(when) < 2:
        return ASSUMED_M_S
    lag = max(1, len(when) // 16)  # far enough apart for rounding not to matter
    speeds = np.abs(where[lag:] - where[:-lag]) / (when[lag:] - when[:-lag])
    return min(float(np.median(speeds)), FASTEST_M_S)


def _towed(path: ComplexArray, layback_m: FloatArray) -> ComplexArray:
    """A towed body follows in the ship's wake, which is taken as straight before the window."""
    travelled = np.r_[0, np.cumsum(np.abs(np.diff(path)))]
    setting_out = np.exp(1j * np.angle(path[round(2 * TREND_S / TICK_S) - 1] - path[0]))
    behind = travelled - layback_m
    return np.interp(behind, travelled, path) + np.minimum(behind, 0) * setting_out


def _age(time: FloatArray, when: FloatArray) -> FloatArray:
    """How far each time is from the nearest fix."""
    bounds = np.r_[-np.inf, when, np.inf]
    after = np.searchsorted(bounds, time)
    return np.minimum(bounds[after] - time, time - bounds[after - 1])


def _smoothed(values: Array) -> Array:
    reach = len(_BELL) // 2
    return np.convolve(
        values.take(np.arange(-reach, len(values) + reach), mode="clip"), _BELL, "valid"
    )

"""Where the vehicle has lately been, for the chips and pings that do not say."""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable
from threading import Lock
from typing import NamedTuple

import msgspec

from echosight_runtime.data.geometry import Navigation, Position
from echosight_runtime.sonar.pings import Fix

MAX_FIXES = 30_000  # ten minutes at 50 Hz
WIDEST_GAP_S = 3.0
LONGEST_GUESS_S = 0.5
COURSE_S, COURSE_M = 2.0, 1.0
"""The course is the way made over so long, if that is at least so far."""
_QUANTITIES = [name for name in Fix.__struct_fields__ if name != "time"]
_ANGLES = ("longitude", "heading_deg")


class _Reading(NamedTuple):
    time: float
    value: float


class NavigationHistory:
    """Each quantity is kept apart, since position, heading and altitude often arrive apart."""

    def __init__(self) -> None:
        self._readings = {name: deque[_Reading](maxlen=MAX_FIXES) for name in _QUANTITIES}
        self._lock = Lock()

    def add(self, fixes: Iterable[Fix]) -> None:
        with self._lock:
            for fix in fixes:
                for name, readings in self._readings.items():
                    if (value := getattr(fix, name)) is not None:
                        _insert(readings, _Reading(fix.time, value))

    def latest(self, time_s: float, own: Fix | None = None) -> Fix | None:
        """For a ping: what was last known at that time, where its `own` fix does not say."""
        if own and own.latitude is not None and None not in (own.heading_deg, own.altitude_m):
            return own
        with self._lock:
            found = {name: _latest(each, time_s) for name, each in self._readings.items()}
        known = {name: reading for name, reading in found.items() if reading}
        if not known:
            return own
        values = {name: reading.value for name, reading in known.items()}
        values["time"] = max(reading.time for reading in known.values())
        return Fix(**values | msgspec.to_builtins(own or {}))

    def at(self, time_s: float) -> Navigation | None:
        """For a chip: interpolated to that time. None, and not a guess, where there is a gap."""
        with self._lock:
            place, earlier = self._place(time_s), self._place(time_s - COURSE_S)
            heading, altitude = (self._value(n, time_s) for n in ("heading_deg", "altitude_m"))
        if place is None or heading is None or altitude is None:
            return None
        north_m, east_m = earlier.offset_m(place) if earlier else (0.0, 0.0)
        is_moving = math.hypot(north_m, east_m) >= COURSE_M
        return Navigation(
            latitude=place.latitude,
            longitude=place.longitude,
            heading_deg=heading % 360,
            altitude_m=max(altitude, 0),
            course_deg=math.degrees(math.atan2(east_m, north_m)) % 360 if is_moving else None,
        )

    def _place(self, time_s: float) -> Position | None:
        latitude, longitude = self._value("latitude", time_s), self._value("longitude", time_s)
        if latitude is None or longitude is None:
            return None
        return Position(min(max(latitude, -90), 90), (longitude + 180) % 360 - 180)

    def _value(self, name: str, time_s: float) -> float | None:
        readings = self._readings[name]
        index = _index_after(readings, time_s)
        if index and readings[index - 1].time == time_s:
            return readings[index - 1].value
        if not index or len(readings) < 2:
            return None
        index = min(index, len(readings) - 1)
        first, second = readings[index - 1], readings[index]
        if second.time - first.time > WIDEST_GAP_S or time_s > second.time + LONGEST_GUESS_S:
            return None
        change = second.value - first.value
        change = (change + 180) % 360 - 180 if name in _ANGLES else change
        return first.value + change * (time_s - first.time) / (second.time - first.time)


def _insert(readings: deque[_Reading], reading: _Reading) -> None:
    index = _index_after(readings, reading.time)
    if index and readings[index - 1] == reading:  # it was sent again
        return
    # After a clock steps back, those times will come again and mean other places.
    while readings and readings[-1].time >= reading.time:
        readings.pop()
    readings.append(reading)


def _latest(readings: deque[_Reading], time_s: float) -> _Reading | None:
    """The last one by that time, or else the first one after, unless it is too far off."""
    index = _index_after(readings, time_s)
    near = (readings[n] for n in (index - 1, index) if 0 <= n < len(readings))
    return next((each for each in near if abs(each.time - time_s) <= WIDEST_GAP_S), None)


def _index_after(readings: deque[_Reading], time_s: float) -> int:
    if not readings or readings[-1].time <= time_s:
        return len(readings)
    return bisect_right(readings, time_s, key=lambda reading: reading.time)

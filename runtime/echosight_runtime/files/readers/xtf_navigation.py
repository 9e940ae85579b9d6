"""What an XTF file says of where its sonar was."""

import math
import re
from collections.abc import Sequence
from ctypes import sizeof
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from pyxtf import XTFAttitudeData, XTFHeaderNavigation, XTFPosRawNavigation

from echosight_runtime.data.geometry import Mounting
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.georeferencing import to_degrees
from echosight_runtime.files.readers.xtf_records import Record
from echosight_runtime.sonar.pings import LAST_TIME, MAX_RANGE_M, Fix

KNOT_M_S = 1852 / 3600
IN_DEGREES = 3
LARGEST_YAW_DEG = 20
"""More than this in a channel's header tells which way it looks, and is no misalignment."""
_SEPARATE = {3: XTFAttitudeData, 42: XTFHeaderNavigation, 107: XTFPosRawNavigation}


class Reading(NamedTuple):
    """A fix in the file's own coordinates. XTF has zero for whatever is not known."""

    time: float = 0.0
    x: float = 0.0
    y: float = 0.0
    heading_deg: float = 0.0
    altitude_m: float = 0.0
    pitch_deg: float = 0.0
    speed_m_s: float = 0.0
    layback_m: float = 0.0

    @classmethod
    def of_ping(cls, ping: Any, time: float, separate: "Reading") -> "Reading":
        """separate: the latest from records of their own, for pings that carry no position."""
        x, y, layback_m = ping.SensorXcoordinate, ping.SensorYcoordinate, ping.Layback
        if not (x or y):
            x, y = ping.ShipXcoordinate, ping.ShipYcoordinate
        if not (x or y) and (separate.x or separate.y):
            time, x, y = separate.time, separate.x, separate.y
        if not layback_m and (cable_m := ping.CableOut + ping.CableOutHundredths / 100):
            layback_m = math.sqrt(max(cable_m**2 - ping.SensorDepth**2, 0))
        return cls(
            time,
            x,
            y,
            ping.SensorHeading or separate.heading_deg,
            ping.SensorPrimaryAltitude,
            ping.SensorPitch or separate.pitch_deg,
            (ping.SensorSpeed or ping.ShipSpeed) * KNOT_M_S,
            0.0 if _is_worked_out(ping, layback_m) else layback_m,
        )

    def updated(self, record: Record) -> "Reading":
        """With what a record of navigation or attitude adds."""
        layout = _SEPARATE.get(record.kind)
        if layout is None or len(record.content) < sizeof(layout):
            return self
        packet = layout.from_buffer_copy(record.content)
        if layout is XTFAttitudeData:
            return self._replace(heading_deg=packet.Heading, pitch_deg=packet.Pitch)
        raw = layout is XTFPosRawNavigation
        time = utc_time(packet, packet.Microsecond * (1e-4 if raw else 1e-6))
        moved = self._replace(time=time or 0.0, x=packet.RawXcoordinate, y=packet.RawYcoordinate)
        return moved._replace(heading_deg=packet.Heading or self.heading_deg) if raw else moved


@dataclass(frozen=True)
class Navigator:
    """Turns one file's readings into fixes."""

    crs: str | None
    is_projected: bool
    has_compass: bool
    has_log: bool
    """If the file has been seen to give a heading, or a speed, then zero is one too."""
    latency_s: float

    @classmethod
    def of(cls, header: Any, first: Sequence[Reading], crs: str | int | None) -> "Navigator":
        placed = [reading for reading in first if reading.x or reading.y]
        beyond_degrees = sum(abs(each.x) > 360 or abs(each.y) > 90 for each in placed)
        moves = [abs(each.x - placed[0].x) + abs(each.y - placed[0].y) for each in placed]
        # Many writers leave the units at their default, which is metres, and store degrees.
        in_metres = header.NavUnits != IN_DEGREES and (
            not placed or sorted(moves)[len(moves) // 2] > 1
        )
        return cls(
            f"EPSG:{str(crs).split(':')[-1]}" if crs else _stated_crs(header),
            in_metres or 2 * beyond_degrees > len(placed),
            any(each.heading_deg for each in first),
            any(each.speed_m_s for each in first),
            header.NavigationLatency / 1e3 if abs(header.NavigationLatency) < 1e4 else 0.0,
        )

    def fixes(self, readings: Sequence[Reading]) -> list[Fix]:
        places = self._degrees(readings)
        return [self._fix(each, *place) for each, place in zip(readings, places, strict=True)]

    def _fix(self, reading: Reading, longitude: float, latitude: float) -> Fix:
        placed = bool(reading.x or reading.y) and abs(latitude) <= 90 and -180 <= longitude <= 360
        heading, speed = reading.heading_deg, reading.speed_m_s
        return Fix(
            time=min(max(reading.time - self.latency_s, 0), LAST_TIME),
            latitude=latitude if placed else None,
            longitude=longitude if placed else None,
            heading_deg=_within(heading, -360, 360, self.has_compass and placed),
            altitude_m=_within(reading.altitude_m, 0, MAX_RANGE_M, False),
            pitch_deg=_within(reading.pitch_deg, -90, 90, placed),
            speed_m_s=_within(speed, 0, 50, self.has_log and placed),
            layback_m=_within(reading.layback_m, 0, MAX_RANGE_M, False),
        )

    def _degrees(self, readings: Sequence[Reading]) -> list[list[float]]:
        places = [[each.x, each.y] for each in readings]
        usable = [n for n, (x, y) in enumerate(places) if 0 < abs(x) + abs(y) < 1e8]
        if not (self.is_projected and usable):
            return places
        if self.crs is None:
            x, y = places[usable[0]]
            if abs(x) <= 360 and abs(y) <= 90:
                return places
            raise InputError(
                f"its navigation is projected (x {x:,.0f}, y {y:,.0f}), and XTF does not record "
                "the projection; give it, as in --sonar crs=EPSG:32619 for UTM zone 19 north"
            )
        degrees = np.full((len(places), 2), np.nan)
        degrees[usable] = to_degrees(self.crs, *np.array(places)[usable].T)
        return degrees.tolist()


def utc_time(packet: Any, fraction_s: float) -> float | None:
    try:
        day = _midnight(packet.Year, packet.Month, packet.Day)
    except ValueError:
        return None
    time = day + 3600 * packet.Hour + 60 * packet.Minute + packet.Second + fraction_s
    return time if 0 <= time <= LAST_TIME else None


@lru_cache(1)
def _midnight(year: int, month: int, day: int) -> float:
    return datetime(year, month, day, tzinfo=timezone.utc).timestamp()


def stated_mounting(header: Any, channels: Sequence[Any], ping: Any) -> Mounting | None:
    """From the antenna to the middle of the arrays, unless the pings have allowed for that."""
    forward = sum(each.OffsetY for each in channels) / len(channels) - header.NavOffsetY
    starboard = sum(each.OffsetX for each in channels) / len(channels) - header.NavOffsetX
    yaws = [each.OffsetYaw for each in channels]
    yaw = sum(yaws) / len(yaws) if all(abs(each) <= LARGEST_YAW_DEG for each in yaws) else 0.0
    if not (lever_m := math.hypot(forward, starboard)) < 1e3 or _is_worked_out(ping, lever_m):
        forward = starboard = 0.0
    mounting = Mounting(forward_m=forward, starboard_m=starboard, yaw_deg=yaw)
    return None if mounting == Mounting() else mounting


def _is_worked_out(ping: Any, offset_m: float) -> bool:
    """Whether the sensor's position already lies about so far from the ship's."""
    x, y = ping.SensorXcoordinate, ping.SensorYcoordinate
    if not (offset_m and (x or y) and (ping.ShipXcoordinate or ping.ShipYcoordinate)):
        return False
    east, north = x - ping.ShipXcoordinate, y - ping.ShipYcoordinate
    if abs(x) <= 360 and abs(y) <= 90:
        east, north = 111e3 * east * math.cos(math.radians(y)), 111e3 * north
    return math.hypot(east, north) > offset_m / 2


def _stated_crs(header: Any) -> str | None:
    """The format has no field for it, but some writers name it in the header's text."""
    text = (header.NoteString + b" " + bytes(header.ProjectionType)).decode("latin-1").upper()
    if code := re.search(r"EPSG\W*(\d{4,5})", text):
        return f"EPSG:{code[1]}"
    zone = re.search(r"UTM\W*(?:ZONE\W*)?(\d\d?) ?N\b", text)  # S is also a northern band's letter
    return f"EPSG:{32600 + int(zone[1])}" if zone else None


def _within(value: float, low: float, high: float, may_be_zero: bool) -> float | None:
    return value if low <= value <= high and (value or may_be_zero) else None

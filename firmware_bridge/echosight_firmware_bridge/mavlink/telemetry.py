"""From the vehicle's messages to fixes on the chips' clock."""

import math
import time
from typing import Any

from echosight_firmware_bridge.mavlink.track import Track
from echosight_runtime.data.geometry import Navigation

FACING_DOWN = 25  # MAV_SENSOR_ROTATION_PITCH_270
NO_HEADING = 65535
FRESH_S = 2.0
SLOWEST_ROUND_TRIP_S = 0.2


class Telemetry:
    def __init__(self, vehicle_clock: bool) -> None:
        self.track = Track()
        self._vehicle_clock = vehicle_clock
        self._boot_to_monotonic_s: float | None = None
        self._boot_to_unix_s: float | None = None
        self._latest: dict[str, tuple[float, float]] = {}

    def synchronised(self, sent_ns: int, vehicle_ns: int) -> None:
        """Take in the answer to a TIMESYNC of ours."""
        sent, now = sent_ns / 1e9, time.monotonic()
        if 0 <= now - sent < SLOWEST_ROUND_TRIP_S:
            offset, known = (sent + now) / 2 - vehicle_ns / 1e9, self._boot_to_monotonic_s
            steady = known is not None and abs(offset - known) < SLOWEST_ROUND_TRIP_S
            self._boot_to_monotonic_s = (
                known + 0.2 * (offset - known) if known and steady else offset
            )

    def take(self, message: Any) -> None:
        kind = message.get_type()
        if kind == "GLOBAL_POSITION_INT":
            self._fix(message)
        elif kind == "SYSTEM_TIME" and message.time_unix_usec:
            self._boot_to_unix_s = message.time_unix_usec / 1e6 - message.time_boot_ms / 1e3
        elif kind == "ATTITUDE":
            self._note("heading", math.degrees(message.yaw) % 360)
        elif kind == "ALTITUDE":
            self._note("altitude", message.bottom_clearance)
        elif kind == "DISTANCE_SENSOR":
            in_range = message.min_distance <= message.current_distance < message.max_distance
            if in_range and message.orientation == FACING_DOWN:
                self._note("altitude", message.current_distance / 100)

    def _note(self, name: str, value: float) -> None:
        if 0 <= value < 1e6:
            self._latest[name] = (value, time.monotonic())

    def _fresh(self, name: str) -> float | None:
        value, at = self._latest.get(name, (0.0, -math.inf))
        return value if time.monotonic() - at < FRESH_S else None

    def _fix(self, message: Any) -> None:
        heading = self._fresh("heading") if message.hdg == NO_HEADING else message.hdg / 100 % 360
        # Height above home stands in for an altimeter only in the air: under water it is depth.
        altitude = self._fresh("altitude")
        altitude = message.relative_alt / 1e3 if altitude is None else altitude
        latitude, longitude, when = (
            message.lat / 1e7,
            message.lon / 1e7,
            self._when(message.time_boot_ms / 1e3),
        )
        located = (latitude or longitude) and abs(latitude) <= 90 and abs(longitude) <= 180
        if located and heading is not None and altitude >= 0 and when is not None:
            self.track.add(
                when,
                Navigation(
                    latitude=latitude, longitude=longitude, heading_deg=heading, altitude_m=altitude
                ),
            )

    def _when(self, boot_s: float) -> float | None:
        if self._vehicle_clock:
            return None if self._boot_to_unix_s is None else boot_s + self._boot_to_unix_s
        age = (
            0.0
            if self._boot_to_monotonic_s is None
            else time.monotonic() - boot_s - self._boot_to_monotonic_s
        )
        # An impossible age means that the vehicle has rebooted since the last TIMESYNC.
        return time.time() - (age if -SLOWEST_ROUND_TRIP_S < age < 5 else 0)

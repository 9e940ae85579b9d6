"""From the autopilot's messages to the fixes that deserve belief."""

import math
import time
from typing import Any, NamedTuple

from echosight_firmware_bridge.mavlink.clock import Clock
from echosight_firmware_bridge.mavlink.codec import dialect
from echosight_runtime.daemon.navigation import WIDEST_GAP_S
from echosight_runtime.sonar.pings import LAST_TIME, MAX_RANGE_M, Fix

FRESH_S = 2.0
NO_HEADING, INVALID_SIGNAL = 65535, 1
FASTEST_M_S = 50.0
SURELY_ALOFT_M = 5.0
_FLIGHTLESS = (
    dialect.MAV_TYPE_SUBMARINE,
    dialect.MAV_TYPE_SURFACE_BOAT,
    dialect.MAV_TYPE_GROUND_ROVER,
)


class Condition(NamedTuple):
    ok: bool
    detail: str


class _Reading(NamedTuple):
    value: float
    at: float


class Telemetry:
    def __init__(self, vehicle_clock: bool) -> None:
        self.clock = Clock(vehicle_clock)
        self._vehicle_type: int | None = None
        self._estimator_has_fix: bool | None = None
        self._gps_has_fix, self._has_distance_sensor = True, False
        self._latest: dict[str, _Reading] = {}
        self._fixed_at = -math.inf
        self._condition = Condition(True, "up, but the autopilot sends no position")

    @property
    def fix_age_s(self) -> float:
        """Infinite until there has been one."""
        return time.monotonic() - self._fixed_at

    def condition(self) -> Condition:
        if not self._has_fix:
            return Condition(False, "the autopilot has no position fix")
        if self._condition.ok and WIDEST_GAP_S < self.fix_age_s < math.inf:
            return Condition(False, "positions have stopped")
        return self._condition

    def take(self, message: Any) -> Fix | None:
        """Take in a message of the autopilot's. A position that is believed gives a fix."""
        match message.get_type():
            case "GLOBAL_POSITION_INT" if self._has_fix:
                return self._fix(message)
            case "HEARTBEAT":
                self._vehicle_type = message.type
            case "SYSTEM_TIME" if message.time_unix_usec:
                self.clock.dated(message.time_boot_ms / 1e3, message.time_unix_usec / 1e6)
            case "ATTITUDE" if math.isfinite(message.yaw) and abs(message.pitch) <= math.pi / 2:
                self._note("heading", math.degrees(message.yaw) % 360)
                self._note("pitch", math.degrees(message.pitch))
            case "ALTITUDE":
                self._note_height("clearance", message.bottom_clearance)
            case "DISTANCE_SENSOR" if message.orientation == dialect.MAV_SENSOR_ROTATION_PITCH_270:
                self._take_distance(message)
            case "RANGEFINDER" if not self._has_distance_sensor:
                self._note_height("range", message.distance)
            case "EKF_STATUS_REPORT":
                self._estimator_has_fix = self._ardupilot_has_fix(message.flags)
            case "ESTIMATOR_STATUS":
                # PX4 also sets "constant position" whenever it is at rest, so that means no loss.
                self._estimator_has_fix = self._is_placed(message.flags)
            case "GPS_RAW_INT":
                self._gps_has_fix = message.fix_type >= dialect.GPS_FIX_TYPE_2D_FIX
        return None

    @property
    def _has_fix(self) -> bool:
        """ArduPilot goes on sending its last position after it has lost its fix."""
        if self._estimator_has_fix is not None:
            return self._estimator_has_fix
        return self._gps_has_fix or self._vehicle_type == dialect.MAV_TYPE_SUBMARINE

    def _ardupilot_has_fix(self, flags: int) -> bool:
        lost = flags & (dialect.EKF_CONST_POS_MODE | dialect.EKF_UNINITIALIZED)
        return self._is_placed(flags) and not lost

    def _is_placed(self, flags: int) -> bool:
        """Both estimators use these bits. A submarine on its velocity log is only "relative"."""
        dives = self._vehicle_type == dialect.MAV_TYPE_SUBMARINE
        return bool(flags & (dialect.EKF_POS_HORIZ_ABS | dives * dialect.EKF_POS_HORIZ_REL))

    def _take_distance(self, message: Any) -> None:
        # ArduPilot's RANGEFINDER repeats this reading, even when it is invalid or stale.
        if not self._has_distance_sensor:
            self._has_distance_sensor = True
            self._latest.pop("range", None)
        in_range = message.min_distance <= message.current_distance < message.max_distance
        if in_range and message.signal_quality != INVALID_SIGNAL:
            self._note_height("range", message.current_distance / 100)

    def _note_height(self, name: str, height_m: float) -> None:
        if 0 < height_m <= MAX_RANGE_M:
            self._note(name, height_m)

    def _note(self, name: str, value: float) -> None:
        self._latest[name] = _Reading(value, time.monotonic())

    def _fresh(self, name: str) -> float | None:
        reading = self._latest.get(name)
        return reading.value if reading and time.monotonic() - reading.at < FRESH_S else None

    def _altitude_m(self, above_home_m: float) -> float | None:
        if measured := self._fresh("range") or self._fresh("clearance"):
            return measured
        # Until its first heartbeat, only its height says that a vehicle flies.
        least_m = SURELY_ALOFT_M if self._vehicle_type is None else 0
        flies = self._vehicle_type not in _FLIGHTLESS
        return above_home_m if flies and least_m <= above_home_m <= MAX_RANGE_M else None

    def _fix(self, message: Any) -> Fix | None:
        latitude, longitude = message.lat / 1e7, message.lon / 1e7
        when = self.clock.time_of(message.time_boot_ms / 1e3)
        if not (latitude or longitude) or abs(latitude) > 90 or abs(longitude) > 180:
            self._condition = Condition(False, "the autopilot has no position fix")
            return None
        if when is None or not 0 <= when <= LAST_TIME:
            self._condition = Condition(False, "the autopilot has not given the time")
            return None
        heading = self._fresh("heading") if message.hdg == NO_HEADING else message.hdg / 100 % 360
        altitude_m = self._altitude_m(message.relative_alt / 1e3)
        speed_m_s = math.hypot(message.vx, message.vy) / 100  # 0 also stands for "not known"
        lack = "heading" if heading is None else "altitude" if altitude_m is None else ""
        self._condition = Condition(True, f"up, with no {lack}" if lack else "up")
        self._fixed_at = time.monotonic()
        return Fix(
            time=when,
            latitude=latitude,
            longitude=longitude,
            heading_deg=heading,
            altitude_m=altitude_m,
            pitch_deg=self._fresh("pitch"),
            speed_m_s=speed_m_s if 0 < speed_m_s <= FASTEST_M_S else None,
        )

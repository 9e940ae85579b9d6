"""From the autopilot's time since boot to the clock that stamps the chips."""

import time

SLOWEST_ROUND_TRIP_S = 0.2
OLDEST_S = 5.0


class Clock:
    def __init__(self, use_vehicle_time: bool) -> None:
        self._use_vehicle_time = use_vehicle_time
        self._boot_to_monotonic_s: float | None = None
        self._boot_to_unix_s: float | None = None
        self._latest_boot_s = self._dated_boot_s = 0.0

    def synchronised(self, sent_ns: int, vehicle_ns: int) -> None:
        """Take in the answer to a TIMESYNC of ours."""
        sent, now = sent_ns / 1e9, time.monotonic()
        if 0 <= now - sent < SLOWEST_ROUND_TRIP_S:
            offset, known = (sent + now) / 2 - vehicle_ns / 1e9, self._boot_to_monotonic_s
            steady = known is not None and abs(offset - known) < SLOWEST_ROUND_TRIP_S
            self._boot_to_monotonic_s = (
                known + 0.2 * (offset - known) if known and steady else offset
            )

    def dated(self, boot_s: float, unix_s: float) -> None:
        """Take in a SYSTEM_TIME."""
        self._boot_to_unix_s, self._dated_boot_s = unix_s - boot_s, boot_s

    def time_of(self, boot_s: float) -> float | None:
        """Seconds since 1970, or None while the vehicle's time is wanted and not known."""
        if min(self._latest_boot_s, self._dated_boot_s) - boot_s > OLDEST_S:
            self._boot_to_unix_s = None  # it dates from before a reboot
        self._latest_boot_s = boot_s
        if self._use_vehicle_time:
            return None if self._boot_to_unix_s is None else boot_s + self._boot_to_unix_s
        offset = self._boot_to_monotonic_s
        age = 0.0 if offset is None else time.monotonic() - boot_s - offset
        # An impossible age means that the vehicle has rebooted since the last TIMESYNC.
        return time.time() - (age if -SLOWEST_ROUND_TRIP_S < age < OLDEST_S else 0)

"""Keeping to a rate."""

import math

CATCH_UP_S = 0.05


class Budget:
    """So many units a second. Whatever is spent is waited out afterwards."""

    def __init__(self, a_second: float | None) -> None:
        self.a_second, self._free_at = a_second or math.inf, -math.inf

    def is_free(self, now: float) -> bool:
        return self._free_at <= now

    def spend(self, units: float, now: float) -> None:
        # A late turn is made up for, but idle time is not saved up for a burst.
        self._free_at = max(self._free_at, now - CATCH_UP_S) + units / self.a_second

"""Where the vehicle has been, so that a chip can be placed at the time that it was imaged."""

from bisect import bisect_right
from collections import deque
from threading import Lock

from echosight_runtime.data.geometry import Navigation, Position

MAX_FIXES = 30_000  # ten minutes at 50 Hz
WIDEST_GAP_S = 3.0
LONGEST_GUESS_S = 0.5


class Track:
    def __init__(self) -> None:
        self._fixes: deque[tuple[float, Navigation]] = deque(maxlen=MAX_FIXES)
        self._lock = Lock()

    def add(self, time_s: float, fix: Navigation) -> None:
        with self._lock:
            # After a clock steps back, those times will come again and mean other places.
            while self._fixes and self._fixes[-1][0] >= time_s:
                self._fixes.pop()
            self._fixes.append((time_s, fix))

    def at(self, time_s: float) -> Navigation | None:
        """None, and not a guess, where the track has a gap."""
        with self._lock:
            if len(self._fixes) < 2:
                return None
            index = bisect_right(
                self._fixes, time_s, 1, len(self._fixes) - 1, key=lambda fix: fix[0]
            )
            (start, first), (end, second) = self._fixes[index - 1], self._fixes[index]
        if end - start > WIDEST_GAP_S or not start <= time_s <= end + LONGEST_GUESS_S:
            return None
        share = (time_s - start) / (end - start)
        place = Position(first.latitude, first.longitude).toward(
            Position(second.latitude, second.longitude), share
        )
        turn = (second.heading_deg - first.heading_deg + 180) % 360 - 180
        return Navigation(
            latitude=place.latitude,
            longitude=place.longitude,
            heading_deg=(first.heading_deg + share * turn) % 360,
            altitude_m=max(first.altitude_m + share * (second.altitude_m - first.altitude_m), 0),
        )

"""The geometry of a side-scan line, in which every row has its own navigation."""

import math
from typing import Annotated, ClassVar

import msgspec
from msgspec import Meta

from echosight_runtime.data.geometry import Grid, Position
from echosight_runtime.settings import Settings

ROWS_A_POSE = 8


class Pose(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The sonar, as it imaged one row."""

    time: float
    latitude: float | None
    longitude: float | None
    """Of the row's middle. None where the navigation failed."""
    heading_deg: float
    """The row lies square to this."""
    altitude_m: float
    port_m: float
    starboard_m: float
    """How far over the ground each side was seen."""

    @property
    def position(self) -> Position | None:
        if self.latitude is None or self.longitude is None:
            return None
        return Position(self.latitude, self.longitude)


class Swath(Settings, frozen=True, omit_defaults=True):
    """Square pixels on the ground. The track runs down the middle, with starboard to the right."""

    side: ClassVar[str] = "both"

    pixel_m: Annotated[float, Meta(gt=0)]
    poses: Annotated[list[Pose], Meta(min_length=1)]
    """Of row 0, and of every eighth row after it."""
    first_row: int = 0
    """Where a strip begins in its line."""
    own_rows: tuple[int, int] | None = None
    """Strips overlap. Each answers for the objects whose middles lie within these rows."""

    def owns(self, row: float) -> bool:
        return self.own_rows is None or self.own_rows[0] <= row + 0.5 < self.own_rows[1]

    def overlaps(self, grid: Grid) -> list[tuple[int, int, int, int]]:
        """Left, top, right and bottom of the parts that the strips before and after answer for."""
        rows, columns = grid.shape
        first, stop = self.own_rows or (0, rows)
        return [(0, top, columns, end) for top, end in ((0, first), (stop, rows)) if top < end]

    def across_m(self, grid: Grid, column: float) -> float:
        """Ground range, positive to starboard."""
        return (column - (grid.shape[1] - 1) / 2) * self.pixel_m

    def locate(self, grid: Grid, row: float, column: float) -> Position | None:
        pose = self.pose(row)
        middle = pose.position
        return middle and middle.moved_along(pose.heading_deg, 0, self.across_m(grid, column))

    def pose(self, row: float) -> Pose:
        at = row / ROWS_A_POSE
        index = max(min(math.floor(at), len(self.poses) - 2), 0)
        first, second = self.poses[index], self.poses[min(index + 1, len(self.poses) - 1)]
        share, start, end = at - index, first.position, second.position
        middle = start and end and start.toward(end, share)
        turn = (second.heading_deg - first.heading_deg + 180) % 360 - 180
        nearer = first if share < 0.5 else second
        return Pose(
            first.time + share * (second.time - first.time),
            middle.latitude if middle else None,
            middle.longitude if middle else None,
            (first.heading_deg + share * turn) % 360,
            first.altitude_m + share * (second.altitude_m - first.altitude_m),
            nearer.port_m,
            nearer.starboard_m,
        )

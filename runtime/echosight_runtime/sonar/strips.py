"""Cutting a stream of pings into overlapping strips, each of which can be searched by itself."""

from dataclasses import dataclass

import msgspec

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.swath import ROWS_A_POSE, Pose, Swath
from echosight_runtime.sonar.lines import LineBuilder, Restart, Settled
from echosight_runtime.sonar.pings import Ping, Sonar
from echosight_runtime.sonar.stretch import stacked

OWN_ROWS, MARGIN_ROWS = 768, 384
"""An object of up to twice the margin lies whole in the strip that answers for its middle."""
MIN_ROWS = 2 * ROWS_A_POSE
"""A shorter line gives no scene."""


class Checkpoint(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that must be kept, beside the pings from `ping` on, to make the strips still to come."""

    restart: Restart = msgspec.field(default_factory=Restart)
    number: int = 0

    @property
    def ping(self) -> int:
        return self.restart.ping


@dataclass(frozen=True)
class Strip:
    chip: Chip
    line: int
    number: int
    """Within its line, from 0."""
    checkpoint: Checkpoint


@dataclass(frozen=True)
class _Rows:
    rows: range
    pixels: Array
    poses: list[Pose]
    restart: Restart


class StripBuilder:
    def __init__(self, sonar: Sonar, checkpoint: Checkpoint | None = None) -> None:
        checkpoint = checkpoint or Checkpoint()
        self._lines, self._number = LineBuilder(sonar, checkpoint.restart), checkpoint.number
        self._held: list[_Rows] = []

    def add(self, ping: Ping) -> list[Strip]:
        return [strip for settled in self._lines.add(ping) for strip in self._take(settled)]

    def finish(self) -> list[Strip]:
        """End the line. A ping that is added afterwards begins another."""
        return [strip for settled in self._lines.finish() for strip in self._take(settled)]

    def _take(self, settled: Settled) -> list[Strip]:
        rows, strips = settled.stretch.rows, []
        if rows:
            pixels = settled.stretch.render(settled.pings)
            self._held.append(_Rows(rows, pixels, settled.poses, settled.restart))
        while rows.stop >= (stop := (self._number + 1) * OWN_ROWS + MARGIN_ROWS):
            chip, self._number = self._cut(stop, stop - MARGIN_ROWS), self._number + 1
            self._held = [held for held in self._held if held.rows.stop > stop - 2 * MARGIN_ROWS]
            checkpoint = Checkpoint(self._held[0].restart, self._number)
            strips.append(Strip(chip, settled.stretch.line, self._number - 1, checkpoint))
        if settled.following:
            if rows.stop >= MIN_ROWS:
                chip, checkpoint = self._cut(rows.stop, rows.stop), Checkpoint(settled.following)
                strips.append(Strip(chip, settled.stretch.line, self._number, checkpoint))
            self._held, self._number = [], 0
        return strips

    def _cut(self, stop: int, own_stop: int) -> Chip:
        start = max(self._number * OWN_ROWS - MARGIN_ROWS, 0)
        held = [each for each in self._held if each.rows.start < stop]
        first = held[0].rows.start
        half_columns = max(each.pixels.shape[1] for each in held) // 2
        image = stacked([each.pixels for each in held], half_columns)[start - first : stop - first]
        poses = [pose for each in held for pose in each.poses][(start - first) // ROWS_A_POSE :]
        swath = Swath(
            pixel_m=held[0].restart.pixel_m,
            poses=poses[: -(-len(image) // ROWS_A_POSE)],
            first_row=start,
            own_rows=(self._number * OWN_ROWS - start, own_stop - start),
        )
        return swath_scene(image, swath)


def swath_scene(image: Array, swath: Swath) -> Chip:
    return Chip(
        image,
        range_direction="right",
        pixel_spacing=swath.pixel_m,
        scale="amplitude",
        time=max(swath.pose(image.shape[0] / 2).time, 0),
        geometry=swath,
    )

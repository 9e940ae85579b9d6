"""Side-scan recordings in Triton's eXtended Triton Format, as scenes on the ground."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.lazy_image import LazyImage, RowConsumer
from echosight_runtime.data.swath import Pose, Swath
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.stored import Choice
from echosight_runtime.files.readers.xtf_packets import Recording
from echosight_runtime.sonar.lines import LineBuilder, Settled
from echosight_runtime.sonar.pings import Ping
from echosight_runtime.sonar.stretch import PIXEL_TYPE, Stretch, stacked
from echosight_runtime.sonar.strips import MIN_ROWS, swath_scene
from echosight_runtime.streaming import shared_cache

HAS_BANDS = TAKES_ROW_CONSUMER = True
KEPT_STRETCHES = 128
"""Rendered stretches that stay in memory, of all a recording's lines together."""


@dataclass(eq=False)
class _Line:
    recording: Recording
    band: int
    stretches: list[Stretch] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    """Where each stretch's first ping is in the file."""
    poses: list[Pose] = field(default_factory=list)
    latest_pings: list[Ping] = field(default_factory=list)
    """Those of the last stretch, until the line has ended."""
    consumed: object = None

    @property
    def half_columns(self) -> int:
        return max(stretch.half_columns for stretch in self.stretches)

    def keep(self, settled: Settled, offset: int) -> None:
        self.stretches.append(settled.stretch)
        self.offsets.append(offset)
        self.poses += settled.poses
        self.latest_pings = settled.pings

    def render(self, index: int) -> Array:
        stretch, count = self.stretches[index], len(self.stretches[index].along_px)
        pings = self.latest_pings if stretch is self.stretches[-1] else []
        pings = pings or self.recording.samples(self.offsets[index], self.band, count)
        if len(pings) < count:
            raise InputError("the file changed while it was being read")
        return stretch.render(pings)


Renderer = Callable[[_Line, int], Array]


def read(path: Path, choice: Choice, consumer: RowConsumer | None = None) -> list[Chip]:
    """A scene for each frequency, and for each run of pings without a pause.

    This goes through the file once for each frequency, to settle where its pings lie. Pixels are
    made when asked for, and meanwhile for any `consumer`.
    """
    recording = Recording.open(path, choice.sonar, growing=False)
    assert recording
    if choice.band and choice.band > recording.bands:
        raise InputError(f"has no band {choice.band}; its frequencies are 1 to {recording.bands}")
    bands = [choice.band - 1] if choice.band else range(recording.bands)
    rendered = shared_cache(KEPT_STRETCHES, _Line.render)
    lines = [line for band in bands for line in _lines(recording, band, rendered, consumer)]
    if not lines:
        raise InputError("its pings cover too little ground to make a picture")
    return [_scene(line, rendered) for line in lines]


def _scene(line: _Line, rendered: Renderer) -> Chip:
    starts, half_columns = [stretch.rows.start for stretch in line.stretches], line.half_columns

    def fetch(rows: slice, columns: slice) -> Array:
        parts = [
            rendered(line, index)[max(rows.start - starts[index], 0) : rows.stop - starts[index]]
            for index in range(bisect_right(starts, rows.start) - 1, bisect_left(starts, rows.stop))
        ]
        return stacked(parts, half_columns)[:, columns]

    shape = (line.stretches[-1].rows.stop, 2 * half_columns)
    image = LazyImage(shape, PIXEL_TYPE, fetch, consumed=line.consumed)
    chip = swath_scene(image.as_array(), Swath(pixel_m=line.stretches[0].pixel_m, poses=line.poses))
    located = any(pose.latitude is not None for pose in line.poses)
    return chip if located else replace(chip, unlocated="its pings carry no positions")


def _lines(
    recording: Recording, band: int, rendered: Renderer, consumer: RowConsumer | None
) -> Iterator[_Line]:
    for _, group in groupby(_settled(recording, band), lambda each: each[0].stretch.line):
        line, run = _Line(recording, band), iter(group)
        consumed = consumer(_rows(run, line, rendered)) if consumer else None
        for settled, offset in run:  # whatever the consumer has left
            line.keep(settled, offset)
        line.consumed = consumed if line.half_columns == line.stretches[0].half_columns else None
        line.latest_pings = []
        if line.stretches[-1].rows.stop >= MIN_ROWS:
            yield line


def _rows(run: Iterator[tuple[Settled, int]], line: _Line, rendered: Renderer) -> Iterator[Array]:
    """Until the range grows. That widens the rows before, so what was made of them is no use."""
    for index, (settled, offset) in enumerate(run):
        line.keep(settled, offset)
        half_columns = line.stretches[0].half_columns
        if settled.stretch.half_columns > half_columns:
            return
        yield stacked([rendered(line, index)], half_columns)


def _settled(recording: Recording, band: int) -> Iterator[tuple[Settled, int]]:
    """Each stretch that has rows, and where its first ping is in the file."""
    builder, offsets = LineBuilder(recording.sonar), array("q")

    def stretches() -> Iterator[Settled]:
        for packet in recording.packets(band=band):
            offsets.append(packet.start)
            yield from builder.add(packet.ping)
        yield from builder.finish()

    return ((each, offsets[each.stretch.first_ping]) for each in stretches() if each.stretch.rows)

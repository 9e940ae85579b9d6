"""Side-scan recordings in Triton's eXtended Triton Format, as scenes on the ground."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.lazy_image import LazyImage
from echosight_runtime.data.swath import Pose, Swath
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.stored import Choice
from echosight_runtime.files.readers.xtf_packets import Recording
from echosight_runtime.sonar.lines import LineBuilder, Settled
from echosight_runtime.sonar.stretch import PIXEL_TYPE, Stretch, stacked
from echosight_runtime.sonar.strips import MIN_ROWS, swath_scene

HAS_BANDS = True
KEPT_STRETCHES = 128
"""Rendered stretches that stay in memory, of all a recording's lines together."""


@dataclass(eq=False)
class _Line:
    band: int
    stretches: list[Stretch] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    """Where each stretch's first ping is in the file."""
    poses: list[Pose] = field(default_factory=list)


def read(path: Path, choice: Choice) -> list[Chip]:
    """A scene for each frequency, and for each run of pings without a pause.

    This goes through the file once, to settle where its pings lie. Pixels are made when asked for.
    """
    recording = Recording.open(path, choice.sonar, growing=False)
    assert recording
    if choice.band and choice.band > recording.bands:
        raise InputError(f"has no band {choice.band}; its frequencies are 1 to {recording.bands}")
    lines = _lines(recording, [choice.band - 1] if choice.band else range(recording.bands))
    if not lines:
        raise InputError("its pings cover too little ground to make a picture")

    @lru_cache(KEPT_STRETCHES)
    def rendered(line: _Line, index: int) -> Array:
        stretch = line.stretches[index]
        pings = recording.samples(line.offsets[index], line.band, len(stretch.along_px))
        if len(pings) < len(stretch.along_px):
            raise InputError("the file changed while it was being read")
        return stretch.render(pings)

    def scene(line: _Line) -> Chip:
        starts = [stretch.rows.start for stretch in line.stretches]
        half_columns = max(stretch.half_columns for stretch in line.stretches)

        def fetch(rows: slice, columns: slice) -> Array:
            first = bisect_right(starts, rows.start) - 1
            parts = [
                rendered(line, index)[
                    max(rows.start - starts[index], 0) : rows.stop - starts[index]
                ]
                for index in range(first, bisect_left(starts, rows.stop))
            ]
            return stacked(parts, half_columns)[:, columns]

        shape = (line.stretches[-1].rows.stop, 2 * half_columns)
        swath = Swath(pixel_m=line.stretches[0].pixel_m, poses=line.poses)
        chip = swath_scene(LazyImage(shape, PIXEL_TYPE, fetch).as_array(), swath)
        located = any(pose.latitude is not None for pose in line.poses)
        return chip if located else replace(chip, unlocated="its pings carry no positions")

    return [scene(line) for line in lines]


def _lines(recording: Recording, bands: Iterable[int]) -> list[_Line]:
    builders = {band: LineBuilder(recording.sonar) for band in bands}
    offsets = {band: array("q") for band in builders}
    lines: dict[tuple[int, int], _Line] = {}

    def keep(band: int, settled: list[Settled]) -> None:
        for each in settled:
            if each.stretch.rows:
                line = lines.setdefault((band, each.stretch.line), _Line(band))
                line.stretches.append(each.stretch)
                line.offsets.append(offsets[band][each.stretch.first_ping])
                line.poses += each.poses

    for packet in recording.packets():
        if packet.band in builders:
            offsets[packet.band].append(packet.start)
            keep(packet.band, builders[packet.band].add(packet.ping))
    for band, builder in builders.items():
        keep(band, builder.finish())
    ordered = (lines[key] for key in sorted(lines))
    return [line for line in ordered if line.stretches[-1].rows.stop >= MIN_ROWS]

"""The side-scan pings of an XTF recording.

Writers read the format in different ways, so a file's habits are learnt from its first pings.
"""

from collections.abc import Iterator, Sequence
from ctypes import sizeof
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np
from pyxtf import XTFPingHeader

from echosight_runtime.arrays import Array
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers import xtf_records as xtf
from echosight_runtime.files.readers.xtf_navigation import (
    Navigator,
    Reading,
    stated_mounting,
    utc_time,
)
from echosight_runtime.sonar.pings import MIN_SAMPLES, Ping, Sonar

FIRST_PINGS = 128
BATCH, PROJECTED_BATCH = 16, 256
"""Pings. Many at once set the garbage collector going, but a projection is slow to call."""
BUFFER_BYTES = 2**18  # each read from the file hands over the GIL
GROUND_RANGE = 2
ONE_WAY_M_S = 750.0


class Packet(NamedTuple):
    band: int
    """From 0: which pair of channels, and so which frequency."""
    ping: Ping
    start: int
    end: int
    """In bytes. The frequencies of one record share theirs."""


@dataclass(frozen=True)
class _Channel:
    band: int
    is_port: bool
    coding: str = "unsigned"
    is_reversed: bool = False

    def amplitudes(self, trace: xtf.Trace) -> Array:
        samples = trace.samples[::-1] if self.is_reversed else trace.samples
        if self.coding == "ibm":
            samples = xtf.ibm_floats(samples)
        elif self.coding != "unsigned":
            samples = samples.view(f"<{'f' if self.coding == 'float' else 'i'}{samples.itemsize}")
        weight = trace.header.Weight
        return samples * np.float32(2.0**-weight) if 0 < abs(weight) <= 60 else samples


class _Entry(NamedTuple):
    """A ping as the file has it."""

    header: Any
    traces: list[xtf.Trace]
    separate: Reading
    start: int
    end: int
    time: float | None


@dataclass(frozen=True)
class Recording:
    path: Path
    sonar: Sonar
    """As given, with the mounting that the header states unless one was given."""
    _first_record: int
    _described: list[Any]
    _channels: dict[int, _Channel]
    _navigator: Navigator
    _is_dated: bool

    @classmethod
    def open(cls, path: Path, sonar: Sonar, growing: bool = True) -> "Recording | None":
        """None while a growing file is too short for its habits to be known."""
        with path.open("rb") as stream:
            if not (layout := xtf.read_header(stream)):
                if growing:
                    return None
                raise InputError("truncated: it ends within its XTF header")
            header, described, first_record = layout
            channels = _side_scan_channels(described)
            entries = _entries(stream, first_record, described) if channels else iter(())
            first = list(islice((e for e in entries if _heard(e, channels)), FIRST_PINGS))
        if channels and growing and len(first) < FIRST_PINGS:
            return None
        if not first:
            raise InputError(f"holds no side-scan pings{_what_else(header, channels)}")
        if sonar.mounting is None:
            mounting = stated_mounting(header, [described[n] for n in channels], first[-1].header)
            sonar = msgspec.structs.replace(sonar, mounting=mounting)
        readings = [Reading.of_ping(each.header, 0, each.separate) for each in first]
        navigator = Navigator.of(header, readings, sonar.crs)
        placed = any(fix.latitude is not None for fix in navigator.fixes(readings))
        if navigator.is_projected and not placed and any(each.x for each in readings):
            raise InputError(f"its navigation cannot be read as {navigator.crs}")
        habits, is_dated = _habits(channels, described, first), any(e.time for e in first)
        return cls(path, sonar, first_record, described, habits, navigator, is_dated)

    @property
    def bands(self) -> int:
        return 1 + max(channel.band for channel in self._channels.values())

    def packets(self, offset: int = 0, band: int | None = None) -> Iterator[Packet]:
        """From a record's start on, as far as the file is whole. By default, of every band."""
        bands = range(self.bands) if band is None else [band]
        with self.path.open("rb", BUFFER_BYTES) as stream:
            entries = _entries(stream, max(offset, self._first_record), self._described)
            size = PROJECTED_BATCH if self._navigator.is_projected else BATCH
            while batch := list(islice(entries, size)):
                readings = [Reading.of_ping(e.header, self._time(e), e.separate) for e in batch]
                for entry, fix in zip(batch, self._navigator.fixes(readings), strict=True):
                    for each in bands:
                        if ping := self._ping(entry, each, fix):
                            yield Packet(each, ping, entry.start, entry.end)

    def samples(self, offset: int, band: int, count: int) -> list[Ping]:
        """So many pings of one band, without their fixes."""
        with self.path.open("rb", BUFFER_BYTES) as stream:
            pings = (self._ping(e, band, None) for e in _entries(stream, offset, self._described))
            return list(islice(filter(None, pings), count))

    def _time(self, entry: _Entry) -> float:
        """Negative where it is damaged. A file with no dates at all is timed by its pings."""
        if self._is_dated:
            return entry.time or -1.0
        first = entry.traces[0].header
        return entry.header.PingNumber * (first.SecondsPerPing or first.SlantRange / ONE_WAY_M_S)

    def _ping(self, entry: _Entry, band: int, fix: Any) -> Ping | None:
        """None where it has nothing in this band, or nothing that makes sense."""
        heard = [t for t in _heard(entry, self._channels) if self._channels[t.channel].band == band]
        if not heard:
            return None
        on_ground = self._described[heard[0].channel].CorrectionFlags == GROUND_RANGE
        spans = [_span_m(trace.header, entry.header, on_ground) for trace in heard]
        start_m, range_m = max(spans, key=itemgetter(1))
        sides: dict[bool, Array] = {}
        for trace, (_, own_m) in zip(heard, spans, strict=True):
            channel = self._channels[trace.channel]
            samples = channel.amplitudes(trace)
            if (
                start_m + (range_m - start_m) / 10 < own_m < range_m < np.inf
            ):  # one side is set shorter
                lacking = len(samples) * (range_m - own_m) / (own_m - start_m)
                samples = np.pad(samples, (0, round(lacking)))
            sides[channel.is_port] = samples
        try:
            return Ping(
                self._time(entry),
                range_m,
                sides.get(True),
                sides.get(False),
                fix=fix,
                start_m=start_m,
                on_ground=on_ground,
            )
        except InputError:
            return None


def _entries(stream: BinaryIO, offset: int, described: Sequence[Any]) -> Iterator[_Entry]:
    """Where each side comes in a record of its own, the two are joined."""
    separate, held = Reading(), None
    for record in xtf.records(stream, offset):
        if record.kind != xtf.SONAR or len(record.content) < sizeof(XTFPingHeader):
            separate = separate.updated(record)
            continue
        if not (traces := xtf.traces(record, described)):
            continue
        header = XTFPingHeader.from_buffer_copy(record.content)
        time = utc_time(header, header.HSeconds / 100)
        entry = _Entry(header, traces, separate, record.start, record.end, time)
        if (
            held
            and len(traces) == 1
            and traces[0].channel == held.traces[0].channel + 1
            and entry.time == held.time
        ):
            entry, held = held._replace(traces=held.traces + traces, end=entry.end), None
        if held:
            yield held
        held = entry if len(entry.traces) == 1 else None
        if not held:
            yield entry
    if held:
        yield held


def _heard(entry: _Entry, channels: dict[int, _Channel]) -> list[xtf.Trace]:
    return [t for t in entry.traces if t.channel in channels and len(t.samples) >= MIN_SAMPLES]


def _span_m(channel: Any, ping: Any, on_ground: bool) -> tuple[float, float]:
    if on_ground:
        return 0.0, channel.GroundRange or channel.SlantRange
    speed = ping.SoundVelocity if 600 < ping.SoundVelocity < 1800 else ONE_WAY_M_S
    one_way = speed / 2 if speed > 1000 else speed
    start_m, recorded_m = channel.TimeDelay * one_way, channel.TimeDuration * one_way
    if start_m > 0:
        return start_m, start_m + recorded_m if recorded_m else channel.SlantRange
    return 0.0, channel.SlantRange or recorded_m


def _side_scan_channels(described: Sequence[Any]) -> dict[int, _Channel]:
    """The first channel to port goes with the first to starboard, and so on."""
    return {
        number: _Channel(band, side == xtf.PORT)
        for side in (xtf.PORT, xtf.STARBOARD)
        for band, number in enumerate(
            n for n, each in enumerate(described) if each.TypeOfChannel == side
        )
    }


def _what_else(header: Any, channels: dict[int, _Channel]) -> str:
    if header.NumberOfBathymetryChannels:
        return ", only multibeam bathymetry; record or export the side-scan channels"
    return ", though its header names side-scan channels" if channels else ""


def _habits(
    channels: dict[int, _Channel], described: Sequence[Any], first: Sequence[_Entry]
) -> dict[int, _Channel]:
    learnt, profiles = {}, {}
    for number, channel in channels.items():
        seen = [t for entry in first for t in _heard(entry, channels) if t.channel == number]
        learnt[number] = channel = replace(channel, coding=_coding(described[number], seen))
        if seen:
            profiles[channel.band, channel.is_port] = _profile(list(map(channel.amplitudes, seen)))
    for number, channel in learnt.items():
        port, starboard = profiles.get((channel.band, True)), profiles.get((channel.band, False))
        # Port is stored from far to near, unless it plainly matches starboard as it stands.
        as_starboard = (
            port is not None and starboard is not None and (port - port[::-1]) @ starboard > 0.3
        )
        learnt[number] = replace(channel, is_reversed=channel.is_port and not as_starboard)
    return learnt


def _coding(described: Any, seen: Sequence[xtf.Trace]) -> str:
    """Older files have no field for floats, and many call unsigned samples bipolar."""
    if described.BytesPerSample == 4 and described.SampleFormat in (xtf.IBM_FLOAT, xtf.IEEE_FLOAT):
        return "ibm" if described.SampleFormat == xtf.IBM_FLOAT else "float"
    words = np.concatenate([trace.samples[::7] for trace in seen] or [np.zeros(0, "u1")])
    if not len(words := words[words > 0]):
        return "unsigned"
    if words.itemsize == 4 and not described.SampleFormat:
        exponents = words >> 23 & 0xFF
        if np.mean((exponents > 80) & (exponents < 170)) > 0.99:
            return "float"
    top = words >> (8 * words.itemsize - 2)
    two_signs = 0.3 < np.mean(top == 3) < 0.7 and np.mean((top == 1) | (top == 2)) < 0.1
    return "signed" if two_signs and not described.UniPolar else "unsigned"


def _profile(pings: Sequence[Array]) -> Array:
    """The usual level in 64 steps of range, with a mean of 0 and a length of 1."""
    steps = [np.abs(each[np.arange(64) * len(each) // 64].astype(float)) for each in pings]
    levels = np.median(np.nan_to_num(steps, posinf=0), axis=0)
    levels = np.log(levels + 1e-2 * levels.mean() + 1e-300)
    return (levels - levels.mean()) / (8 * levels.std() + 1e-9)

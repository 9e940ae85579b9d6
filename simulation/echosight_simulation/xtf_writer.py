"""Simulated pings as an XTF recording."""

from collections.abc import Iterable, Sequence
from ctypes import sizeof
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np
from pyxtf import XTFFileHeader, XTFPingChanHeader, XTFPingHeader

from echosight_runtime.files.readers.xtf_navigation import IN_DEGREES, KNOT_M_S
from echosight_runtime.files.readers.xtf_records import PORT, STARBOARD
from echosight_runtime.sonar.pings import Ping


def write_xtf(path: Path, pings: Iterable[Ping]) -> None:
    """Two-sided pings with 16-bit samples."""
    with path.open("wb") as stream:
        stream.write(bytes(file_header()))
        for number, ping in enumerate(pings):
            assert ping.port is not None
            assert ping.starboard is not None
            sides = [ping.port[::-1].astype("<u2"), ping.starboard.astype("<u2")]
            stream.write(record(ping_header(ping, number), ping.range_m, sides))


def file_header(bands: int = 1, sample_bytes: int = 2) -> Any:
    header = XTFFileHeader()
    header.NavUnits, header.NumberOfSonarChannels = IN_DEGREES, 2 * bands
    for number, channel in enumerate(header.ChanInfo[: 2 * bands]):
        channel.TypeOfChannel, channel.SubChannelNumber = (PORT, STARBOARD)[number % 2], number
        channel.CorrectionFlags, channel.UniPolar, channel.BytesPerSample = 1, 1, sample_bytes
    return header


def ping_header(ping: Ping, number: int) -> Any:
    """As in real recordings, a fix is repeated without its own time until the next one comes."""
    header, at = XTFPingHeader(), datetime.fromtimestamp(round(ping.time, 2) + 1e-3, timezone.utc)
    header.Year, header.Month, header.Day = at.year, at.month, at.day
    header.Hour, header.Minute, header.Second = at.hour, at.minute, at.second
    header.HSeconds, header.PingNumber = at.microsecond // 10_000, number
    if fix := ping.fix:
        header.SensorXcoordinate, header.SensorYcoordinate = fix.longitude or 0, fix.latitude or 0
        header.SensorHeading, header.SensorPitch = fix.heading_deg or 0, fix.pitch_deg or 0
        header.SensorPrimaryAltitude, header.Layback = fix.altitude_m or 0, fix.layback_m or 0
        header.SensorSpeed = (fix.speed_m_s or 0) / KNOT_M_S
    return header


def record(
    header: Any, range_m: float, channels: Sequence[np.ndarray[Any, Any]], first: int = 0
) -> bytes:
    """The samples of each channel are written as they stand, and numbered from `first`."""
    body = b""
    for number, samples in enumerate(channels, first):
        channel = XTFPingChanHeader()
        channel.ChannelNumber, channel.SlantRange, channel.NumSamples = (
            number,
            range_m,
            len(samples),
        )
        body += bytes(channel) + samples.tobytes()
    body += bytes(-len(body) % 64)
    header.NumChansToFollow = len(channels)
    header.NumBytesThisRecord = sizeof(XTFPingHeader) + len(body)
    return bytes(header) + body

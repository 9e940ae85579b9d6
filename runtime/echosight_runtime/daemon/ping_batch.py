"""Side-scan pings on their way into the daemon."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Annotated, Literal, cast, get_args

import msgspec
import numpy as np
from msgspec import Meta

from echosight_runtime.arrays import Array
from echosight_runtime.errors import InputError
from echosight_runtime.settings import Settings
from echosight_runtime.sonar.pings import MAX_SAMPLES, Fix, Ping, Sonar

BATCH_PINGS = 128  # their descriptions must fit in one header
BATCH_BYTES = 2**21
DEFAULT_STREAM = "sonar"

SampleType = Literal["uint8", "uint16", "uint32", "int8", "int16", "int32", "float32", "float64"]
Samples = Annotated[int, Meta(ge=0, le=MAX_SAMPLES)]


class PingHeader(Settings, frozen=True, omit_defaults=True):
    """A `Ping`, with the number of samples to each side in place of the samples."""

    time: float
    range_m: float
    port: Samples = 0
    starboard: Samples = 0
    start_m: float = 0.0
    on_ground: bool = False
    fix: Fix | None = None


class PingsHeader(Settings, frozen=True, omit_defaults=True, tag="pings", tag_field="type"):
    """Describes little-endian samples: each ping's to port, and then its own to starboard."""

    pings: list[PingHeader] = []  # noqa: RUF012  # msgspec copies it
    dtype: SampleType = "uint16"
    stream: Annotated[str, Meta(min_length=1, max_length=900)] = DEFAULT_STREAM
    """Names one sonar, or one frequency of it."""
    end: bool = False
    """The line ends with these."""
    sonar: Sonar | None = None
    request: int = 0


@dataclass(frozen=True)
class PingBatch:
    header: PingsHeader
    samples: bytes | memoryview

    @classmethod
    def of(
        cls, pings: Sequence[Ping], stream: str, end: bool = False, sonar: Sonar | None = None
    ) -> "PingBatch":
        sides = [side for ping in pings for side in _sides(ping)]
        name = np.result_type(np.uint8, *{side.dtype for side in sides}).name
        dtype = cast(SampleType, name if name in get_args(SampleType) else "float64")
        header = PingsHeader(
            pings=list(map(_described, pings)), dtype=dtype, stream=stream, end=end, sonar=sonar
        )
        layout = np.dtype(dtype).newbyteorder("<")
        return cls(header, b"".join(side.astype(layout, copy=False).tobytes() for side in sides))

    @property
    def digest(self) -> int:
        """The same for the same request sent again. It fits one of SQLite's row numbers."""
        digest = blake2b(self.samples, digest_size=8)
        digest.update(msgspec.json.encode([self.header.stream, self.header.pings]))
        return int.from_bytes(digest.digest(), "little") >> 3

    def pings(self) -> list[Ping]:
        """Raises `InputError` unless every one makes sense."""
        layout = np.dtype(self.header.dtype).newbyteorder("<")
        count = sum(each.port + each.starboard for each in self.header.pings)
        if count * layout.itemsize != len(self.samples):
            raise InputError(
                f"{count:,} samples of {self.header.dtype} are {count * layout.itemsize:,} bytes, "
                f"not {len(self.samples):,}"
            )
        rest, pings = np.frombuffer(self.samples, layout), []
        for each in self.header.pings:
            port, starboard, rest = np.split(rest, [each.port, each.port + each.starboard])
            pings.append(
                Ping(
                    each.time,
                    each.range_m,
                    port if each.port else None,
                    starboard if each.starboard else None,
                    fix=each.fix,
                    start_m=each.start_m,
                    on_ground=each.on_ground,
                )
            )
        return pings


def in_batches(pings: Iterable[Ping], span_s: float) -> Iterator[list[Ping]]:
    """By the pings' own times, so that a recording is cut the same way whenever it is sent."""
    batch: list[Ping] = []
    size = 0
    for ping in pings:
        batch.append(ping)
        size += sum(side.nbytes for side in _sides(ping))
        if len(batch) == BATCH_PINGS or size >= BATCH_BYTES or ping.time - batch[0].time >= span_s:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _sides(ping: Ping) -> list[Array]:
    return [side for side in (ping.port, ping.starboard) if side is not None]


def _described(ping: Ping) -> PingHeader:
    return PingHeader(
        time=float(ping.time),
        range_m=float(ping.range_m),
        port=0 if ping.port is None else len(ping.port),
        starboard=0 if ping.starboard is None else len(ping.starboard),
        start_m=float(ping.start_m),
        on_ground=bool(ping.on_ground),
        fix=ping.fix,
    )

"""The wire format, version 1. docs/wire-format.md is its specification.

A message is one ZeroMQ frame: "ESW", a version byte, the header's length, a JSON header, pixels.
"""

import struct
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from echosight_runtime.daemon.health import Health
from echosight_runtime.daemon.ping_batch import PingBatch, PingsHeader
from echosight_runtime.daemon.submission import (
    MAX_PIXEL_BYTES,
    Ack,
    ChipHeader,
    LabelledBox,
    Submission,
)
from echosight_runtime.data.chip import Box
from echosight_runtime.data.records import Record
from echosight_runtime.errors import InputError
from echosight_runtime.sonar.pings import Fix

VERSION = 1
MAGIC = b"ESW"
MAX_HEADER_BYTES = 2**16
MAX_MESSAGE_BYTES = MAX_PIXEL_BYTES + MAX_HEADER_BYTES + 8
_PREFIX = struct.Struct("<3sBI")


class _Request(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="type"
):
    request: int = 0
    """Any number; the reply repeats it."""


class Status(_Request, frozen=True, tag="status"):
    pass


class Fetch(_Request, frozen=True, tag="fetch"):
    after: Annotated[int, Meta(ge=0, le=2**62)] = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 1000


class Reload(_Request, frozen=True, tag="reload"):
    gallery: str | None = None
    bundle: str | None = None
    as_saved: bool = False
    """Set aside what the field has added to that gallery."""


class StartMission(_Request, frozen=True, tag="mission"):
    name: Annotated[str, Meta(min_length=1, max_length=200)] | None = None


class Enroll(_Request, frozen=True, tag="enroll"):
    label: Annotated[str, Meta(min_length=1, max_length=200)]
    ids: Annotated[list[str], Meta(min_length=1)]


class EnrollBoxes(_Request, frozen=True, tag="enroll_boxes"):
    ids: Annotated[list[str], Meta(min_length=1)]
    boxes: list[list[LabelledBox]]
    crowds: list[list[Box]] = []  # msgspec copies it
    """Parts of each strip that are neither one object nor background."""


class Navigate(_Request, frozen=True, tag="navigation"):
    fixes: Annotated[list[Fix], Meta(min_length=1)]


class Results(msgspec.Struct, frozen=True, tag="results", tag_field="type"):
    records: list[Record]
    request: int = 0


Request = Status | Fetch | Reload | Enroll | EnrollBoxes | StartMission | Navigate
Reply = Ack | Health | Results
_REQUESTS: msgspec.json.Decoder[Any] = msgspec.json.Decoder(ChipHeader | PingsHeader | Request)
_REPLIES: msgspec.json.Decoder[Reply] = msgspec.json.Decoder(Reply)


class WireError(InputError):
    """A message that cannot be understood, and the request that it was, if that much is known."""

    def __init__(self, message: str, header: bytes = b"") -> None:
        super().__init__(message)
        try:
            self.sender = msgspec.json.decode(header, type=_Sender)
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
            self.sender = _Sender()


class _Sender(msgspec.Struct):
    id: str | None = None
    request: int = 0


def encode(
    header: ChipHeader | PingsHeader | Request | Reply, pixels: bytes | memoryview = b""
) -> bytes:
    text = msgspec.json.encode(header)
    return b"".join((_PREFIX.pack(MAGIC, VERSION, len(text)), text, pixels))


def decode_request(message: bytes | memoryview) -> Submission | PingBatch | Request:
    header, pixels = _split(message, MAX_HEADER_BYTES)
    try:
        request = _REQUESTS.decode(header)
        if isinstance(request, ChipHeader):
            return Submission(request, pixels, "wire")
        return PingBatch(request, pixels) if isinstance(request, PingsHeader) else request
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError, InputError) as error:
        raise WireError(str(error), header) from error


def decode_reply(message: bytes | memoryview) -> Reply:
    try:
        return _REPLIES.decode(_split(message, MAX_MESSAGE_BYTES)[0])
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
        raise WireError(str(error)) from error


def _split(message: bytes | memoryview, max_header_bytes: int) -> tuple[bytes, memoryview]:
    view = memoryview(message)
    if len(view) < _PREFIX.size or view[:3] != MAGIC:
        raise WireError("not an EchoSight message: it must begin with ESW")
    _, version, length = _PREFIX.unpack_from(view)
    if version != VERSION:
        raise WireError(f"wire version {version} is not supported; this end speaks {VERSION}")
    if length > min(max_header_bytes, len(view) - _PREFIX.size):
        raise WireError(
            f"a header of {length:,} bytes is longer than the message, or than the limit"
        )
    return bytes(view[_PREFIX.size :][:length]), view[_PREFIX.size + length :]

"""A chip on its way into the daemon, and the answer that its sender gets."""

import zlib
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np
from fastcrc import crc32
from msgspec import Meta

from echosight_runtime.data.chip import MAX_ID_LENGTH, Chip, Metadata
from echosight_runtime.data.records import printable
from echosight_runtime.errors import InputError

MAX_PIXEL_BYTES = 2**25
"""2,048 x 2,048 complex pixels. Send a longer strip in overlapping pieces."""

PixelType = Literal["complex64", "complex-int16", "float32", "uint16", "uint8"]
_LAYOUTS = {
    "complex64": "<c8",
    "complex-int16": "(2,)<i2",
    "float32": "<f4",
    "uint16": "<u2",
    "uint8": "u1",
}
_NOTHING = Metadata()
_PLACES = ("geometry", "corners", "swath")
LabelledBox = tuple[float, float, float, float, str | None]
"""Left, top, right, bottom and any class."""
Index = Annotated[int, Meta(ge=0, le=2**31)]
Described = TypeVar("Described", bound=Metadata)


class ChipHeader(Metadata, frozen=True, kw_only=True, tag="chip", tag_field="type"):
    """Describes pixels that are row by row and little-endian."""

    rows: int
    columns: int
    dtype: PixelType
    detect: bool = False
    """It is a strip: find the objects in it."""
    example: bool = False
    """It is sent to teach from, so its result is no contact."""
    origin: tuple[Index, Index] = (0, 0)
    """The row and column of a larger scene at which it begins."""
    unlocated: Annotated[str, Meta(max_length=1024)] | None = None
    """Why it has no geometry."""
    seems_inverted: bool = False
    """Its reader suspects that strong echoes are dark in it."""
    request: int = 0

    def facts(self) -> dict[str, Any]:
        """Those that a `Chip` holds."""
        return {name: value for name, value in super().facts().items() if name in _CHIP_FIELDS}


_CHIP_FIELDS = {*Metadata.__struct_fields__, "origin", "unlocated", "seems_inverted"}


class Ack(msgspec.Struct, frozen=True, omit_defaults=True, tag="ack", tag_field="type"):
    status: Literal["stored", "duplicate", "busy", "full", "refused"]
    """`busy` and `full` mean try again later; `refused` means that trying again cannot help."""
    id: str | None = None
    detail: str | None = None
    """Why it is not stored. Of a duplicate: what it says that comes too late."""
    retry_after_s: float | None = None
    mission: str | None = None
    """The one that holds it, if it is safe."""
    request: int = 0

    @property
    def is_safe(self) -> bool:
        return self.status in ("stored", "duplicate")


@dataclass(frozen=True)
class Submission:
    header: ChipHeader
    pixels: bytes | memoryview
    source: str
    sent_as: ChipHeader | None = None
    """The sender's own header, if the daemon has added to it."""

    def __post_init__(self) -> None:
        header = self.header
        if header.id is None:
            raise InputError("a chip needs an id")
        expected = pixel_bytes(header.rows, header.columns, header.dtype)
        if len(self.pixels) != expected:
            raise InputError(
                f"{header.rows} x {header.columns} {header.dtype} is {expected:,} bytes, "
                f"not {len(self.pixels):,}"
            )

    @property
    def id(self) -> str:
        return self.header.id or ""

    @property
    def checksum(self) -> int:
        return checksum(self.pixels)

    @property
    def description(self) -> int:
        """A checksum of how the sender described the pixels.

        Time and navigation are left out, since a sender may read those afresh for a resend.
        """
        sent = self.sent_as or self.header
        view = sent.geometry and (sent.geometry.side, sent.geometry.range_m, sent.geometry.ahead)
        pixels = sent.rows, sent.dtype, sent.scale, sent.range_direction, sent.spacing_m
        treatment = sent.detect, bool(sent.geocoded), sent.origin
        angle = [sent.grazing_deg] if sent.grazing_deg else []  # earlier logs knew of none
        return zlib.crc32(msgspec.json.encode([pixels, treatment, view, sent.corners, *angle]))

    def is_placed_unlike(self, stored: ChipHeader) -> bool:
        """Whether the sender states another time or navigation than was stored."""
        sent = self.sent_as or self.header
        pairs = zip(_time_and_place(sent), _time_and_place(stored), strict=True)
        return any(new is not None and new != old for new, old in pairs)

    def with_header(self, header: ChipHeader) -> "Submission":
        if header is self.header:
            return self
        return replace(self, header=header, sent_as=self.sent_as or self.header)

    @classmethod
    def of(cls, chip: Chip, detect: bool = False, example: bool = False) -> "Submission":
        kept: dict[str, PixelType] = {"uint8": "uint8", "uint16": "uint16"}
        dtype: PixelType = kept.get(chip.image.dtype.name, "float32")
        dtype = "complex64" if chip.is_complex else dtype
        rows, columns = chip.image.shape
        pixel_bytes(rows, columns, dtype)  # before a large file is read
        facts = msgspec.structs.asdict(Metadata.of(chip))
        facts["id"] = chip.id and printable(chip.id)
        if len(facts["id"] or "") > MAX_ID_LENGTH or facts["id"] == "":
            raise InputError(f"an id must have from 1 to {MAX_ID_LENGTH:,} characters")
        header = ChipHeader(
            **facts,
            rows=rows,
            columns=columns,
            dtype=dtype,
            detect=bool(detect),
            example=bool(example),
            origin=chip.origin,
            seems_inverted=bool(chip.seems_inverted),
            unlocated=chip.unlocated and printable(chip.unlocated)[:1024],
        )
        return cls(
            header,
            np.asarray(chip.loaded().image, _LAYOUTS[dtype]).tobytes(),
            printable(chip.source or ""),
        )

    def chip(self) -> Chip:
        header = self.header
        values = np.frombuffer(self.pixels, _LAYOUTS[header.dtype])
        if header.dtype == "complex-int16":
            values = values.astype(np.float32).view(np.complex64)
        return Chip(
            values.reshape(header.rows, header.columns), source=self.source, **header.facts()
        )


def with_defaults(stated: Described, defaults: Metadata) -> Described:
    """A header or other metadata, with what it leaves unsaid taken from `defaults`."""
    if defaults == _NOTHING:
        return stated
    lacking = _lacking(stated, defaults)
    if any(getattr(stated, name) for name in _PLACES):  # it has its own way of saying where it is
        lacking = {name: value for name, value in lacking.items() if name not in _PLACES}
    geometry = stated.geometry
    if geometry and defaults.geometry and (parts := _lacking(geometry, defaults.geometry)):
        if geometry.side != defaults.geometry.side:
            parts.pop("range_m", None)
        lacking["geometry"] = msgspec.structs.replace(geometry, **parts)
    return msgspec.structs.replace(stated, **lacking) if lacking else stated


def _lacking(stated: msgspec.Struct, defaults: msgspec.Struct) -> dict[str, Any]:
    return {
        name: value
        for name, value in msgspec.structs.asdict(defaults).items()
        if value is not None and getattr(stated, name) is None
    }


def _time_and_place(header: ChipHeader) -> tuple[object, ...]:
    return header.time, header.geometry and header.geometry.navigation, header.swath


def checksum(content: bytes | memoryview) -> int:
    """The same as zlib's, which takes five times as long."""
    return crc32.iso_hdlc(content)


def pixel_bytes(rows: int, columns: int, dtype: PixelType) -> int:
    size = rows * columns * np.dtype(_LAYOUTS[dtype]).itemsize
    if min(rows, columns) < 1:
        raise InputError(f"{rows} x {columns} pixels is empty")
    if size > MAX_PIXEL_BYTES:
        raise InputError(
            f"{rows:,} x {columns:,} {dtype} is past the daemon's limit of "
            f"{MAX_PIXEL_BYTES >> 20} MiB; give it overlapping pieces, or use `echosight run`"
        )
    return size

"""A chip on its way into the daemon, and the answer that its sender gets."""

from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import numpy as np

from echosight_runtime.data.chip import Chip, Metadata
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


class ChipHeader(Metadata, frozen=True, kw_only=True, tag="chip", tag_field="type"):
    """Describes pixels that are row by row and little-endian."""

    rows: int
    columns: int
    dtype: PixelType
    detect: bool = False
    """It is a strip: find the objects in it."""
    request: int = 0

    def facts(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in super().facts().items()
            if name in Metadata.__struct_fields__
        }


class Ack(msgspec.Struct, frozen=True, omit_defaults=True, tag="ack", tag_field="type"):
    status: Literal["stored", "duplicate", "busy", "full", "refused"]
    """`busy` and `full` mean try again later; `refused` means that trying again cannot help."""
    id: str | None = None
    detail: str | None = None
    retry_after_s: float | None = None
    request: int = 0

    @property
    def is_safe(self) -> bool:
        return self.status in ("stored", "duplicate")


@dataclass(frozen=True)
class Submission:
    header: ChipHeader
    pixels: bytes | memoryview
    source: str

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

    @classmethod
    def of(cls, chip: Chip, detect: bool = False) -> "Submission":
        kept: dict[str, PixelType] = {"uint8": "uint8", "uint16": "uint16"}
        dtype: PixelType = kept.get(chip.image.dtype.name, "float32")
        dtype = "complex64" if chip.is_complex else dtype
        rows, columns = chip.image.shape
        pixel_bytes(rows, columns, dtype)  # before a large file is read
        facts = msgspec.structs.asdict(Metadata.of(chip))
        facts["id"] = chip.id and printable(chip.id)
        header = ChipHeader(**facts, rows=rows, columns=columns, dtype=dtype, detect=detect)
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


def pixel_bytes(rows: int, columns: int, dtype: PixelType) -> int:
    size = rows * columns * np.dtype(_LAYOUTS[dtype]).itemsize
    if min(rows, columns) < 1 or size > MAX_PIXEL_BYTES:
        raise InputError(
            f"{rows} x {columns} {dtype} is empty, "
            f"or past the limit of {MAX_PIXEL_BYTES >> 20} MiB a chip"
        )
    return size

"""One box of an annotation file, whatever its format."""

import math
import unicodedata
from pathlib import Path
from typing import NamedTuple

from echosight_runtime.data.chip import Box
from echosight_runtime.errors import InputError

Shape = tuple[int, int]

MAX_FILE_BYTES = 2**29
OVERHANG_PX, OVERHANG_SHARE = 2.0, 0.01  # tools round, and a dragged box overshoots a little


class Annotation(NamedTuple):
    box: Box
    """In the image's own pixels."""
    label: str
    score: float | None = None
    """Where another detector wrote the file."""
    crowd: bool = False
    """The box holds many objects, so it is neither one object nor background."""


def inside_picture(box: Box, shape: Shape) -> Box:
    """The box, less any slight overhang. Refuses one that is empty or lies outside."""
    (left, top, right, bottom), (rows, columns) = box, shape
    shown = f"the box ({left:g}, {top:g}, {right:g}, {bottom:g})"
    if not all(map(math.isfinite, box)) or right <= left or bottom <= top:
        raise InputError(f"{shown} is empty; expected left < right and top < bottom")
    slack = max(OVERHANG_PX, OVERHANG_SHARE * min(shape))
    overhang = max(-left, -top, right - columns, bottom - rows)
    if overhang > slack or left >= columns or top >= rows or min(right, bottom) <= 0:
        raise InputError(f"{shown} lies outside its picture, {columns} wide and {rows} high")
    return max(left, 0.0), max(top, 0.0), min(right, float(columns)), min(bottom, float(rows))


def check_stated_size(width: float | None, height: float | None, shape: Shape) -> None:
    if width and height and (height, width) != shape:
        raise InputError(
            f"the boxes were drawn on a picture {width:g} wide and {height:g} high, "
            f"but this one is {shape[1]} wide and {shape[0]} high"
        )


def class_name(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: past the limit of 512 MiB for an annotation file")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {str(error.strerror).lower()}") from error


def read_text(path: Path) -> str:
    content = read_bytes(path)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise at_line(path, line, "not UTF-8 text; save it as that") from error


def at_line(path: Path, line: int, problem: Exception | str) -> InputError:
    return InputError(f"{path}, line {line}: {problem}")

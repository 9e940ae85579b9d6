"""The labels file: a reviewer's verdicts, as the report saves them."""

from pathlib import Path
from typing import Literal

import msgspec

from echosight_runtime.data.chip import Box, Sensor
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.stored import Choice

VERSION = 2
MAX_FILE_BYTES = 2**28

Verdict = Literal["confirmed", "renamed", "rejected", "added", "undecided"]


class Origin(msgspec.Struct, frozen=True, omit_defaults=True):
    """Enough to read a chip or a scene again."""

    chip: str
    """Its id. In a file of several images, that ends in `#` and its number."""
    window: tuple[int, int, int, int] | None = None
    """Top, left, rows and columns, or None for the whole image."""
    sensor: Sensor = Sensor()  # frozen
    sequence: int | None = None
    """Where the source is a mission log: the number of a result that came from this image."""
    two_sided: bool = False
    """The track runs down the middle of it, which its file may not say."""
    choice: Choice | None = None
    """In place of the labels file's, for a verdict that was carried over from another run."""


class Entry(msgspec.Struct, frozen=True):
    """What the reviewer made of one chip, or of one box in a scene."""

    id: str
    source: str
    origin: Origin
    verdict: Verdict = "renamed"  # version 1 knew no other
    label: str | None = None
    """None for an object that has not been named."""
    box: Box | None = None
    """In the pixels of the whole scene, even if `origin` is a window of it."""
    comment: str = ""

    @property
    def is_object(self) -> bool:
        return self.verdict in ("confirmed", "renamed", "added")


class ReviewedScene(msgspec.Struct, frozen=True):
    """A scene that was searched from end to end, so that what has no box in it is background."""

    source: str
    origin: Origin


class LabelsFile(msgspec.Struct, frozen=True):
    version: int
    labels: list[Entry]
    choice: Choice = Choice()  # frozen
    reviewed: list[ReviewedScene] = []
    new_classes: list[str] = []
    """The names that the reviewer was told are new, and kept."""


class _Versioned(msgspec.Struct):
    version: int


def read_labels(path: Path) -> LabelsFile:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: past the limit of 256 MiB for a labels file")
        text = path.read_text("utf-8-sig")
        if msgspec.json.decode(text, type=_Versioned).version > VERSION:
            raise InputError(f"{path}: saved by a newer EchoSight; upgrade to read it")
        return msgspec.json.decode(text, type=LabelsFile)
    except OSError as error:
        raise InputError(f"{path}: {str(error.strerror).lower()}") from error
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path}: not a folder of classes or a report's labels file ({error})"
        ) from error

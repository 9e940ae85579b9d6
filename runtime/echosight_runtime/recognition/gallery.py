"""What an operator has enrolled, and its file."""

import io
import zipfile
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import msgspec
import numpy as np

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Sensor
from echosight_runtime.errors import InputError
from echosight_runtime.files.atomic import whole_file
from echosight_runtime.recognition.examples import Example
from echosight_runtime.recognition.window import Framing

VERSION = 1
MAX_FILE_BYTES = 2**31


class Confusion(msgspec.Struct, frozen=True):
    label: str
    taken_for: str
    count: int


class EnrolmentReport(msgspec.Struct, frozen=True):
    accuracy: float | None
    """Leave-one-out, over the classes with two examples or more. None if there are none."""
    confusions: list[Confusion]
    """The commonest first."""


class _Entry(msgspec.Struct, array_like=True):
    id: str
    label: str
    shape: tuple[int, int]


class _Header(msgspec.Struct):
    version: int
    sensor: Sensor
    framing: Framing
    report: EnrolmentReport
    examples: list[_Entry]
    learned: list[_Entry]


@dataclass(frozen=True, eq=False)
class Gallery:
    """It keeps the examples' pixels, so that any bundle can use it."""

    examples: tuple[Example, ...]
    sensor: Sensor
    """Stands for chips that state no direction, scale or spacing of their own."""
    framing: Framing
    report: EnrolmentReport
    learned: tuple[Example, ...] = ()
    """Chips of an unlabelled archive, with the labels that the model gave them."""
    features: dict[str, Array] = field(default_factory=dict, repr=False)
    """By the id of the bundle that made them. Only a cache."""

    @cached_property
    def classes(self) -> dict[str, int]:
        """How many examples each class has, in sorted order."""
        return dict(sorted(Counter(example.label for example in self.examples).items()))

    @cached_property
    def id(self) -> str:
        digest = sha256(msgspec.json.encode([self.sensor, self.framing]))
        for example in self.examples + self.learned:
            digest.update(example.label.encode() + example.amplitude.tobytes())
        return digest.hexdigest()[:16]

    def __repr__(self) -> str:
        return f"Gallery({self.classes})"

    def save(self, path: Path | str) -> None:
        with whole_file(Path(path)) as draft:
            draft.write_bytes(self.to_bytes())

    @classmethod
    def load(cls, path: Path | str) -> "Gallery":
        try:
            if Path(path).stat().st_size > MAX_FILE_BYTES:
                raise InputError("past the limit of 2 GiB for a gallery")
            return cls.from_bytes(Path(path).read_bytes())
        except OSError as error:
            raise InputError(f"{path}: {str(error.strerror).lower()}") from error
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    def to_bytes(self) -> bytes:
        labelled, learned = (
            [
                _Entry(each.id, each.label, (len(each.amplitude), each.amplitude.shape[1]))
                for each in part
            ]
            for part in (self.examples, self.learned)
        )
        header = _Header(VERSION, self.sensor, self.framing, self.report, labelled, learned)
        arrays = {
            "header": np.frombuffer(msgspec.json.encode(header), np.uint8),
            "pixels": np.concatenate([e.amplitude.ravel() for e in self.examples + self.learned]),
            **{f"features-{bundle}": cached for bundle, cached in list(self.features.items())[-1:]},
        }
        stream = io.BytesIO()
        np.savez(stream, **arrays)  # type: ignore[arg-type]
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Gallery":
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                    raise InputError("past the limit of 2 GiB for a gallery")
            with np.load(io.BytesIO(content)) as stored:
                return cls._from_arrays(dict(stored))
        except InputError:
            raise
        except Exception as error:  # zipfile and numpy raise all sorts on damage
            raise InputError(f"not a gallery, or a damaged one ({error})") from error

    @classmethod
    def _from_arrays(cls, arrays: dict[str, Array]) -> "Gallery":
        content = msgspec.json.decode(arrays.pop("header").tobytes(), type=dict)
        if content["version"] > VERSION:
            raise InputError("saved by a newer EchoSight; upgrade to open it")
        header = msgspec.convert(content, _Header)
        entries = header.examples + header.learned
        ends = np.cumsum([entry.shape[0] * entry.shape[1] for entry in entries])
        examples = tuple(
            Example(entry.id, entry.label, pixels.reshape(entry.shape))
            for entry, pixels in zip(
                entries, np.split(arrays.pop("pixels"), ends[:-1]), strict=True
            )
        )
        count = len(header.examples)
        features = {name.removeprefix("features-"): cached for name, cached in arrays.items()}
        return cls(
            examples[:count],
            header.sensor,
            header.framing,
            header.report,
            examples[count:],
            features,
        )

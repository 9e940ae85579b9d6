"""What an operator has enrolled, and its file."""

import io
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import msgspec
import numpy as np

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Sensor
from echosight_runtime.detection.teaching.scenes import Mark, Patch, TaughtScene
from echosight_runtime.errors import InputError
from echosight_runtime.files.atomic import whole_file
from echosight_runtime.recognition.examples import Example
from echosight_runtime.recognition.regions import Region
from echosight_runtime.recognition.window import Framing

VERSION = 2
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
    box: Region | None = None
    scene: str | None = None
    grazing_deg: float | None = None


class _PatchEntry(msgspec.Struct, array_like=True):
    level: int
    top: int
    left: int
    shape: tuple[int, int]


class _SceneEntry(msgspec.Struct):
    id: str
    fingerprint: str
    marks: tuple[Mark, ...]
    reviewed: bool
    patches: list[_PatchEntry]


class _Header(msgspec.Struct):
    """The pixels of its examples, learned chips and patches follow in that order."""

    version: int
    sensor: Sensor
    framing: Framing
    report: EnrolmentReport
    examples: list[_Entry]
    learned: list[_Entry]
    scenes: list[_SceneEntry] = []  # version 1 had none


@dataclass(frozen=True, eq=False)
class Gallery:
    """It keeps the pixels of all that was taught, so that any bundle can use it."""

    examples: tuple[Example, ...]
    sensor: Sensor
    """Stands for chips that state no direction, scale or spacing of their own.

    It never has a grazing angle, which changes from one look to the next.
    """
    framing: Framing
    report: EnrolmentReport
    learned: tuple[Example, ...] = ()
    """Chips of an unlabelled archive, with the labels that the model gave them."""
    features: dict[str, Array] = field(default_factory=dict, repr=False)
    """By the id of the bundle that made them. Only a cache."""
    scenes: tuple[TaughtScene, ...] = ()
    """The boxes and background that teach the detector."""
    corrections: dict[str, dict[str, Array]] = field(default_factory=dict, repr=False)
    """To the detector's head, by a hash of the head that they correct. Only a cache."""

    @cached_property
    def classes(self) -> dict[str, int]:
        """How many examples each class has, in sorted order."""
        return dict(sorted(Counter(example.label for example in self.examples).items()))

    @cached_property
    def id(self) -> str:
        digest = sha256(msgspec.json.encode([self.sensor, self.framing]))
        for example in self.examples + self.learned:
            digest.update(example.label.encode() + example.amplitude.tobytes())
            for fact in filter(None, (example.box, example.grazing_deg)):
                digest.update(msgspec.json.encode(fact))
        for scene in self.scenes:
            digest.update(msgspec.json.encode([scene.fingerprint, scene.marks, scene.reviewed]))
        return digest.hexdigest()[:16]

    def __repr__(self) -> str:
        scenes = f", scenes={len(self.scenes)}" if self.scenes else ""
        return f"Gallery({self.classes}{scenes})"

    def without(self, names: Collection[str]) -> "Gallery":
        """Less these classes, examples and scenes. It has yet to be fitted again.

        A removed object is no longer sought, but neither does it become background.
        """
        held = {name for each in self.examples for name in (each.label, each.id)}
        held |= {each.id for each in self.scenes}
        marked = {mark.id for each in self.scenes for mark in each.marks}
        if strangers := set(names) - held - marked:
            raise InputError(f"the gallery has no class or example {min(strangers)!r} to remove")
        if not names:
            return self
        dropped = {scene.fingerprint for scene in self.scenes if scene.id in names}
        examples, learned = (
            tuple(e for e in part if not (e.label in names or e.id in names or e.scene in dropped))
            for part in (self.examples, self.learned)
        )
        scenes = tuple(scene.without(names) for scene in self.scenes if scene.id not in names)
        return Gallery(examples, self.sensor, self.framing, self.report, learned, scenes=scenes)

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
        examples, learned = (
            [
                _Entry(e.id, e.label, _shape(e.amplitude), e.box, e.scene, e.grazing_deg)
                for e in part
            ]
            for part in (self.examples, self.learned)
        )
        scenes = [_scene_entry(scene) for scene in self.scenes]
        header = _Header(VERSION, self.sensor, self.framing, self.report, examples, learned, scenes)
        images = [each.amplitude for each in self.examples + self.learned]
        images += [patch.roots for scene in self.scenes for patch in scene.patches]
        arrays = {
            "header": np.frombuffer(msgspec.json.encode(header), np.uint8),
            "pixels": np.concatenate([image.ravel() for image in images]),
        }
        for bundle, rows in list(self.features.items())[-1:]:
            arrays[f"features-{bundle}"] = rows
        for head, fitted in list(self.corrections.items())[-1:]:
            arrays |= {f"correction-{head}-{name}": part for name, part in fitted.items()}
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
        shapes = [each.shape for each in entries]
        shapes += [patch.shape for scene in header.scenes for patch in scene.patches]
        parts = np.split(arrays["pixels"], np.cumsum(np.prod(shapes, axis=1))[:-1])
        images = (part.reshape(shape) for part, shape in zip(parts, shapes, strict=True))
        examples, learned = (
            tuple(Example(e.id, e.label, next(images), e.box, e.scene, e.grazing_deg) for e in part)
            for part in (header.examples, header.learned)
        )
        scenes = tuple(_scene(entry, images) for entry in header.scenes)
        # Version 1 cut the windows of small examples in another way.
        features = _cache(arrays, "features-") if header.version > 1 else {}
        corrections: dict[str, dict[str, Array]] = {}
        for key, part in _cache(arrays, "correction-").items():
            head, _, name = key.rpartition("-")
            corrections.setdefault(head, {})[name] = part
        facts = (header.sensor, header.framing, header.report)
        return cls(examples, *facts, learned, features, scenes, corrections)


def is_gallery(path: Path) -> bool:
    """Of any version, and even if its pixels are damaged."""
    try:
        with zipfile.ZipFile(path) as archive:
            return {"header.npy", "pixels.npy"} <= set(archive.namelist())
    except zipfile.BadZipFile:
        return False


def _shape(image: Array) -> tuple[int, int]:
    return len(image), image.shape[1]


def _scene_entry(scene: TaughtScene) -> _SceneEntry:
    patches = [_PatchEntry(p.level, p.top, p.left, _shape(p.roots)) for p in scene.patches]
    return _SceneEntry(scene.id, scene.fingerprint, scene.marks, scene.reviewed, patches)


def _scene(entry: _SceneEntry, images: Iterator[Array]) -> TaughtScene:
    patches = tuple(Patch(p.level, p.top, p.left, next(images)) for p in entry.patches)
    return TaughtScene(entry.id, entry.fingerprint, entry.marks, entry.reviewed, patches)


def _cache(arrays: dict[str, Array], prefix: str) -> dict[str, Array]:
    return {name[len(prefix) :]: rows for name, rows in arrays.items() if name.startswith(prefix)}

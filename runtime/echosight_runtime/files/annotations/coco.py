"""COCO annotations: one JSON file for many pictures."""

import re
import unicodedata
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import TypeVar

import msgspec

from echosight_runtime.errors import InputError
from echosight_runtime.files.annotations.annotation import (
    Annotation,
    Shape,
    at_line,
    check_stated_size,
    class_name,
    inside_picture,
    read_bytes,
    read_text,
)

Item = TypeVar("Item")

_SIGNS = re.compile(rb'"(images|annotations|categories|licenses)"\s*:\s*\[')


class _Image(msgspec.Struct):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(msgspec.Struct):
    id: int | str
    name: str


class _Object(msgspec.Struct):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    """Left, top, width and height."""
    score: float | None = None
    iscrowd: bool | float | None = None


class _Lists(msgspec.Struct):
    """Each item stays as text, by which its line can be found."""

    images: list[msgspec.Raw]
    annotations: list[msgspec.Raw]
    categories: list[msgspec.Raw]


def is_coco(path: Path) -> bool:
    return bool(_SIGNS.search(read_bytes(path)))


class CocoFile:
    def __init__(self, path: Path) -> None:
        self.path, self._text = path, read_text(path)
        lists = self._lists()
        categories = (self._decoded(raw, _Category) for raw in lists.categories)
        self._names = {str(each.id): class_name(each.name) for each in categories}
        self._images: defaultdict[str, list[tuple[_Image, msgspec.Raw]]] = defaultdict(list)
        self._objects: dict[str, list[tuple[_Object, msgspec.Raw]]] = {}
        for raw in lists.images:
            image = self._decoded(raw, _Image)
            if str(image.id) in self._objects:
                raise self._error(raw, f"a second image has the id {image.id}")
            self._images[_parts(image.file_name)[-1]].append((image, raw))
            self._objects[str(image.id)] = []
        for raw in lists.annotations:
            found = self._decoded(raw, _Object)
            if str(found.image_id) not in self._objects:
                raise self._error(raw, f"no image has the id {found.image_id}")
            if str(found.category_id) not in self._names:
                raise self._error(raw, f"no category has the id {found.category_id}")
            self._objects[str(found.image_id)].append((found, raw))

    def boxes(self, picture: Path, shape: Shape) -> list[Annotation] | None:
        """None if the file does not list this picture."""
        parts = _parts(str(picture.absolute()))
        namesakes = self._images.get(parts[-1], [])
        listed = [each for each in namesakes if not self._is_another(each[0], picture)]
        if len(listed) > 1:  # the same name in several folders
            listed = [each for each in listed if _ends_alike(parts, _parts(each[0].file_name))]
        if not listed:
            return None
        if len(listed) > 1:
            raise self._error(listed[1][1], f"{picture.name} is listed twice")
        [(image, raw)] = listed
        try:
            check_stated_size(image.width, image.height, shape)
        except InputError as error:
            raise self._error(raw, error) from error
        return [self._annotation(*each, shape) for each in self._objects[str(image.id)]]

    def _is_another(self, image: _Image, picture: Path) -> bool:
        meant = self.path.parent.joinpath(*_parts(image.file_name))
        return meant.is_file() and not (picture.exists() and meant.samefile(picture))

    def _annotation(self, found: _Object, raw: msgspec.Raw, shape: Shape) -> Annotation:
        left, top, width, height = found.bbox
        try:
            box = inside_picture((left, top, left + width, top + height), shape)
        except InputError as error:
            raise self._error(raw, error) from error
        label = self._names[str(found.category_id)]
        return Annotation(box, label, found.score, bool(found.iscrowd))

    def _lists(self) -> _Lists:
        try:
            return msgspec.json.decode(self._text, type=_Lists)
        except msgspec.ValidationError as error:
            raise at_line(self.path, 1, f"not COCO annotations ({error})") from error
        except msgspec.DecodeError as error:
            place = re.search(r"byte (\d+)", str(error))  # none if it ends too soon
            before = self._text.encode()[: int(place[1]) if place else None]
            line = before.count(b"\n") + 1
            raise at_line(self.path, line, f"damaged JSON ({error})") from error

    def _decoded(self, raw: msgspec.Raw, kind: type[Item]) -> Item:
        try:
            return msgspec.json.decode(raw, type=kind, strict=False)
        except msgspec.ValidationError as error:
            raise self._error(raw, error) from error

    def _error(self, raw: msgspec.Raw, problem: Exception | str) -> InputError:
        """Many tools write one long line, so the item is quoted too."""
        item = bytes(raw).decode()
        line = self._text.count("\n", 0, self._text.find(item)) + 1
        return at_line(self.path, line, f"{problem}, in {' '.join(item.split())[:60]}")


def _parts(name: str) -> tuple[str, ...]:
    return PureWindowsPath(unicodedata.normalize("NFC", name)).parts or ("",)


def _ends_alike(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    return all(a == b for a, b in zip(reversed(one), reversed(other), strict=False))

"""Finding a picture's annotations, wherever the usual tools put them."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from echosight_runtime.errors import InputError
from echosight_runtime.files.annotations import coco, voc, yolo
from echosight_runtime.files.annotations.annotation import Annotation, Shape

FOLDERS = ("labels", "Labels", "annotations", "Annotations")
LEVELS_UP = 2  # from `set/images/train` to `set`
WHERE_SOUGHT = (
    "expected a YOLO .txt or Pascal VOC .xml file of the same name, or a COCO .json file, "
    "beside it or in a `labels` or `annotations` folder"
)


class Annotations:
    """Reads each file that several pictures share only once."""

    def __init__(self) -> None:
        self.files: set[Path] = set()
        """Those that have given boxes so far."""
        self._coco_files, self._names = cache(_coco_files), cache(yolo.read_names)

    def boxes(self, picture: Path, shape: tuple[int, int]) -> list[Annotation] | None:
        """The boxes of a picture with so many rows and columns, or None if no file speaks of it.

        Errors name the annotation file and the line.
        """
        picture = picture.parent.resolve() / picture.name
        found = {path: boxes for path, boxes in self._sources(picture, shape) if boxes is not None}
        if len({len(boxes) for boxes in found.values()}) > 1:
            files = " and ".join(map(str, found))
            raise InputError(f"{files} give it different boxes; move one of them away")
        self.files.update(found)
        return next(iter(found.values()), None)

    def _sources(
        self, picture: Path, shape: Shape
    ) -> Iterator[tuple[Path, list[Annotation] | None]]:
        levels = _upward(picture.parent)
        for folder in _own_folders(picture.parent):
            if (path := folder / f"{picture.stem}.xml").is_file():
                yield path, voc.read_boxes(path, shape)
            if (path := folder / f"{picture.stem}.txt").is_file():
                lists = (self._names(each) for each in _upward(folder))
                yield path, yolo.read_boxes(path, shape, next(filter(None, lists), None))
                levels = levels[:1]  # a file further up is then some other set's
        for above in levels:
            shared = [file for each in _with_subfolders(above) for file in self._coco_files(each)]
            listed = [(file.path, file.boxes(picture, shape)) for file in shared]
            if any(boxes is not None for _, boxes in listed):
                # `instances_train.json` and `instances_val.json` may both list a `0001.png`.
                own = [each for each in listed if each[0].stem.endswith(picture.parent.name)]
                yield from own if any(boxes is not None for _, boxes in own) else listed
                return


def _upward(folder: Path) -> list[Path]:
    return [folder, *folder.parents[:LEVELS_UP]]


def _with_subfolders(folder: Path) -> list[Path]:
    return [folder, *(folder / name for name in FOLDERS)]


def _own_folders(folder: Path) -> list[Path]:
    """Where the files that belong to one picture each may lie."""
    places = _with_subfolders(folder) + [folder.parent / name for name in FOLDERS]
    for above in (folder, *folder.parents):
        if above.name.lower() in ("images", "jpegimages"):
            places += [above.parent / name / folder.relative_to(above) for name in FOLDERS]
            break
    return list(dict.fromkeys(places))


def _coco_files(folder: Path) -> list[coco.CocoFile]:
    paths = (path for path in sorted(folder.glob("*.json")) if not path.name.startswith("."))
    return [coco.CocoFile(path) for path in paths if path.is_file() and coco.is_coco(path)]

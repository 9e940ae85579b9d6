"""Scenes with a box round each object, from a user's folder or from the simulator."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from echosight_runtime.arrays import FloatArray, Rng
from echosight_runtime.data.chip import Chip, Sensor
from echosight_runtime.data.geometry import Direction
from echosight_runtime.errors import InputError
from echosight_runtime.files.annotations.search import WHERE_SOUGHT, Annotations
from echosight_runtime.files.readers.files import open_chips
from echosight_runtime.files.readers.folders import image_files
from echosight_runtime.files.readers.stored import Choice, Echoes
from echosight_simulation.landscapes.kinds import random_landscape

LIST_FILE = "boxes.json"
SIMULATED_SHAPE = (320, 320)


class BoxedScene(NamedTuple):
    scene: Chip
    boxes: FloatArray
    """(objects, 4): left, top, right and bottom."""
    crowds: FloatArray = np.zeros((0, 4))
    """Regions whose objects were not boxed one by one. What is found there does not count."""


class _Listed(msgspec.Struct):
    boxes: list[tuple[float, float, float, float, str]]
    range_direction: Direction | None = None


def simulated_scene(kind: str, rng: Rng, shape: tuple[int, int] = SIMULATED_SHAPE) -> BoxedScene:
    amplitude, boxes = random_landscape(kind, shape, rng)
    return BoxedScene(Chip(amplitude), boxes)


def read_boxed(
    folder: Path, sensor: Sensor = Sensor(), echoes: Echoes | None = None
) -> list[BoxedScene]:
    """The scenes of a folder, still in their files. One with no annotation is background."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    listed = (folder / LIST_FILE).is_file() and _read_list(folder / LIST_FILE)
    annotations = Annotations()
    scenes = list(
        _listed(folder, listed, echoes) if listed else _annotated(folder, annotations, echoes)
    )
    if not listed and not annotations.files:
        raise InputError(f"{folder}: no picture has annotations; {WHERE_SOUGHT}")
    return [each._replace(scene=each.scene.with_defaults(**sensor.facts())) for each in scenes]


def _annotated(
    folder: Path, annotations: Annotations, echoes: Echoes | None
) -> Iterator[BoxedScene]:
    for path in image_files([folder]):
        scene = _open(path, echoes)
        marked = annotations.boxes(path, scene.shape) or []
        objects, crowds = ([m.box for m in marked if m.crowd == crowd] for crowd in (False, True))
        yield BoxedScene(scene, _table(objects), _table(crowds))


def _listed(
    folder: Path, entries: dict[str, _Listed], echoes: Echoes | None
) -> Iterator[BoxedScene]:
    for name, entry in entries.items():
        scene = _open(folder / name, echoes).with_defaults(range_direction=entry.range_direction)
        yield BoxedScene(scene, _table([box[:4] for box in entry.boxes]))


def _read_list(path: Path) -> dict[str, _Listed] | None:
    """None for a COCO file that happens to have the same name."""
    try:
        content = msgspec.json.decode(path.read_text("utf-8-sig"), type=dict)
        return None if "images" in content else msgspec.convert(content, dict[str, _Listed])
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {error}") from error


def _open(path: Path, echoes: Echoes | None) -> Chip:
    try:
        scenes = open_chips(path, Choice(echoes=echoes))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if len(scenes) != 1:
        raise InputError(f"{path}: holds {len(scenes)} images, and boxes can belong to only one")
    return scenes[0]


def _table(boxes: list[tuple[float, float, float, float]]) -> FloatArray:
    return np.array(boxes, float).reshape(-1, 4)

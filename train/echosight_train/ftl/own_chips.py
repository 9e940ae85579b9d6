"""A user's own chips: as a data engine, as styles, or as a pool to evaluate on."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from echosight_runtime.arrays import FloatArray, IntArray, Rng
from echosight_runtime.data.chip import Sensor
from echosight_runtime.detection.cutting import cut_chip
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.files import read_chips
from echosight_runtime.files.readers.folders import image_files, labelled_files
from echosight_runtime.files.review import Review
from echosight_runtime.recognition.enrolment import as_example
from echosight_runtime.recognition.framing import choose_framing
from echosight_runtime.recognition.window import Framing
from echosight_train.ftl.simulated import View


@dataclass(frozen=True)
class Pool:
    amplitudes: list[FloatArray]
    classes: IntArray
    names: list[str]


def read_amplitudes(paths: list[Path], sensor: Sensor) -> list[FloatArray]:
    chips = [chip for path in image_files(paths) for chip in read_chips(path)]
    if not chips:
        raise InputError(f"{paths[0] if paths else 'a class folder'}: holds no chips")
    if not sensor.range_direction and not all(chip.range_direction for chip in chips):
        raise InputError(f"{paths[0]}: does not say where range points; give --range-direction")
    return [as_example(chip, sensor, index).amplitude for index, chip in enumerate(chips)]


def read_pool(folder: Path, sensor: Sensor) -> Pool:
    """From one subfolder a class, or from a report's labels file."""
    if folder.is_file():
        classes = _reviewed_classes(folder, sensor)
    else:
        classes = {
            name: read_amplitudes(files or [folder / name], sensor)
            for name, files in labelled_files(folder).items()
        }
    numbers = np.repeat(np.arange(len(classes)), [len(members) for members in classes.values()])
    return Pool([each for members in classes.values() for each in members], numbers, list(classes))


def _reviewed_classes(path: Path, sensor: Sensor) -> dict[str, list[FloatArray]]:
    """A boxed object is cut close, so that none of its neighbours is taken for it."""

    def refuse(problem: str) -> None:
        raise InputError(problem)

    review, classes = Review.read(path, sensor, refuse), defaultdict(list)
    boxed = (
        (cut_chip(marked.scene, mark.box), mark.label)
        for marked in review.scenes()
        for mark in marked.marks
        if mark.kind == "object" and mark.label
    )
    for index, (chip, label) in enumerate(chain(review.chips(), boxed)):
        example = as_example(chip, sensor, index)
        classes[label].append(example.field(Framing(None, 1.0)))
    if not classes:
        raise InputError(f"{path}: names no object")
    return dict(sorted(classes.items()))


class ChipEngine:
    def __init__(self, pool: Pool) -> None:
        self.pool, self.framing = pool, choose_framing(pool.amplitudes)
        self.members = [np.flatnonzero(pool.classes == n) for n in range(len(pool.names))]
        self.classes = len(self.members)

    def view(self, label: int, rng: Rng) -> View:
        amplitude = self.pool.amplitudes[rng.choice(self.members[label])]
        (top, left), (bottom, right) = (rng.uniform(0, 0.06, (2, 2)) * amplitude.shape).astype(int)
        amplitude = amplitude[top : len(amplitude) - bottom, left : amplitude.shape[1] - right]
        grain = np.exp(rng.standard_normal(amplitude.shape, np.float32) * rng.uniform(0, 0.15))
        field, zoom = self.framing.field_px, rng.lognormal(0, 0.03)
        field = field and (field[0] * zoom, field[1] * zoom)
        return amplitude * grain, Framing(field, self.framing.ceiling ** rng.uniform(0.9, 1.1))

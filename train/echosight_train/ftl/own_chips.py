"""A user's own chips: as a data engine, as styles, or as a pool to evaluate on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from echosight_runtime.arrays import FloatArray, IntArray, Rng
from echosight_runtime.data.chip import Sensor
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.files import read_chips
from echosight_runtime.files.readers.folders import image_files, labelled_files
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
    """From one subfolder a class."""
    classes = {
        name: read_amplitudes(files or [folder / name], sensor)
        for name, files in labelled_files(folder).items()
    }
    numbers = np.repeat(np.arange(len(classes)), [len(members) for members in classes.values()])
    return Pool([each for members in classes.values() for each in members], numbers, list(classes))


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

"""A simulated survey through the whole chain, by way of the files that a real one would have."""

import math
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np

from echosight.batch.inputs import Reading
from echosight.batch.run import Run
from echosight.pipeline import Pipeline
from echosight.warm_up import compiling_in_background
from echosight_runtime.arrays import ComplexArray
from echosight_runtime.data.chip import Metadata
from echosight_runtime.data.geometry import Navigation, SideLooking
from echosight_runtime.data.records import Record
from echosight_runtime.detection.scene import Detector
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.files import read_chips, sidecar_path
from echosight_simulation.survey import CLASSES, SENSOR, STRANGER, Fleet, Planted

SHOTS = 8
STRETCHES = 6
MARKER = ".demo"
FLIGHT = SideLooking(
    side="port",
    range_m=1500,
    navigation=Navigation(latitude=51.2, longitude=-1.9, heading_deg=70, altitude_m=413),
)


def run_demo(out: Path, seed: int, say: Callable[[str], None]) -> None:
    if out.exists() and not (out / MARKER).exists() and any(out.iterdir()):
        raise InputError(f"{out}: holds files that are not the demo's; choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).touch()
    rng, fleet = np.random.default_rng(seed), Fleet()
    with Pipeline() as pipeline:
        with compiling_in_background(say):
            strip, planted = fleet.strip(STRETCHES, rng)
            _save(out / "survey.npy", strip, FLIGHT)
            say(f"simulated a blurred radar strip with {len(planted)} vehicles")
            images, labels = fleet.examples(SHOTS, rng)
            paths = [
                out / "examples" / label / f"{index % SHOTS}.npy"
                for index, label in enumerate(labels)
            ]
            for path, image in zip(paths, images, strict=True):
                _save(path, image, None)
            chips = [read_chips(path)[0] for path in paths]
            gallery = pipeline.enroll(chips, labels)
            gallery.save(out / "vehicles.gallery")
            say(f"enrolled {', '.join(CLASSES)} from {SHOTS} examples each")
            pipeline.classify(pipeline.detect(chips[0]), gallery)
        records = list(
            Run(pipeline.chain, gallery, Reading(), Detector()).records([out / "survey.npy"], out)
        )
    say(_summary(records, planted))


def _save(path: Path, image: ComplexArray, geometry: SideLooking | None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, image)
    stated = Metadata(range_direction="up", pixel_spacing=SENSOR.pixel_m, geometry=geometry)
    sidecar_path(path).write_bytes(msgspec.json.encode(stated))


def _summary(records: list[Record], planted: list[Planted]) -> str:
    found = {
        each: record
        for each in planted
        for record in records
        if record.detection
        and math.dist((record.detection.row, record.detection.column), (each.row, each.column)) < 25
    }
    strangers = [record for each, record in found.items() if each.name == STRANGER]
    right = sum(record.label == each.name for each, record in found.items())
    refocused = sum(bool(record.focus and record.focus.rounds) for record in records)
    return (
        f"found {len(found)} of {len(planted)} with {len(records) - len(found)} false alarms, "
        f"and refocused {refocused}\n"
        f"named {right} of {len(found) - len(strangers)} rightly, and called "
        f"{sum(record.label is None for record in strangers)} of {len(strangers)} strangers unknown"
    )

"""A simulated survey through the whole chain, by way of the files that a real one would have."""

import math
from collections.abc import Callable
from itertools import cycle, product
from pathlib import Path

import msgspec
import numpy as np

from echosight.batch.inputs import Reading
from echosight.batch.run import Run
from echosight.pipeline import Pipeline
from echosight.warm_up import compiling_in_background
from echosight_runtime.arrays import ComplexArray, Rng
from echosight_runtime.data.chip import Chip, Metadata
from echosight_runtime.data.geometry import Navigation, Position, SideLooking
from echosight_runtime.data.records import Record
from echosight_runtime.detection.scene import Detector
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.files import read_chips, sidecar_path
from echosight_simulation.sidescan import KINDS, Body, Dive, scatter_bodies, simulate_pings
from echosight_simulation.survey import CLASSES, SENSOR, STRANGER, Fleet, Planted
from echosight_simulation.xtf_writer import write_xtf

SHOTS = 8
STRETCHES = 6
GROSS_BLUR_RAD = 5.0
MARKER = ".demo"
FLIGHT = SideLooking(
    side="port",
    range_m=1500,
    navigation=Navigation(latitude=51.2, longitude=-1.9, heading_deg=70, altitude_m=413),
)
DIVE = Dive(duration_s=70, weave_s=120)
SEABED_OBJECTS = 9
SAME_OBJECT_M = 2.0


def run_demo(out: Path, seed: int, say: Callable[[str], None]) -> None:
    if out.exists() and not (out / MARKER).exists() and any(out.iterdir()):
        raise InputError(f"{out}: holds files that are not the demo's; choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).touch()
    rng, fleet = np.random.default_rng(seed), Fleet()
    with Pipeline() as pipeline:
        with compiling_in_background():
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
            bodies = _record(out / "line.xtf", DIVE, SEABED_OBJECTS, rng)
            say(f"simulated a side-scan line, turning and crabbing, over {len(bodies)} objects")
            gallery = pipeline.enroll(*_seabed_examples(pipeline, out, rng), gallery=gallery)
            gallery.save(out / "survey.gallery")
            say(f"added {', '.join(KINDS)} from a practice line")
            _save(out / "blurred.npy", _blurred_scene(fleet, rng), None)
            pipeline.classify(chips[:1], gallery)
        run = Run(pipeline.chain, gallery, Reading(), Detector())
        records = list(run.records([out / "survey.npy", out / "line.xtf"], out))
    say(_radar_summary([each for each in records if each.source.endswith(".npy")], planted))
    say(_sonar_summary([each for each in records if each.source.endswith(".xtf")], bodies))


def _blurred_scene(fleet: Fleet, rng: Rng) -> ComplexArray:
    """Two rows of vehicles, under one motion error that is large enough to hide them."""
    places = product((80, 190), range(100, 600, 110))
    planted = [Planted(name, *place) for name, place in zip(cycle(CLASSES), places)]
    return fleet.image((256, 640), planted, GROSS_BLUR_RAD, rng)


def _record(path: Path, dive: Dive, objects: int, rng: Rng) -> list[Body]:
    bodies = scatter_bodies(dive, objects, rng)
    write_xtf(path, simulate_pings(dive, bodies, rng))
    return bodies


def _seabed_examples(pipeline: Pipeline, out: Path, rng: Rng) -> tuple[list[Chip], list[str]]:
    """The contacts of another line, each with the name of what lay there."""
    dive, path = Dive(duration_s=100), out / "practice.xtf"
    bodies = _record(path, dive, SHOTS * len(KINDS), rng)
    chips = pipeline.detect(path)
    found = [(chip, _at(chip.detection.position, bodies, dive)) for chip in chips if chip.detection]
    return [chip for chip, body in found if body], [body.name for _, body in found if body]


def _at(place: Position | None, bodies: list[Body], dive: Dive) -> Body | None:
    near = (b for b in bodies if place and place.distance_m(dive.position(b.place)) < SAME_OBJECT_M)
    return next(near, None)


def _save(path: Path, image: ComplexArray, geometry: SideLooking | None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, image)
    stated = Metadata(range_direction="up", pixel_spacing=SENSOR.pixel_m, geometry=geometry)
    sidecar_path(path).write_bytes(msgspec.json.encode(stated))


def _radar_summary(records: list[Record], planted: list[Planted]) -> str:
    found = {
        each: record
        for each in planted
        for record in records
        if record.detection
        and math.dist((record.detection.row, record.detection.column), (each.row, each.column)) < 25
    }
    strangers = [record for each, record in found.items() if each.name == STRANGER]
    right = sum(record.label == each.name for each, record in found.items())
    refocused = sum(
        bool((r.focus and r.focus.rounds) or (r.detection and r.detection.scene_correction_rad))
        for r in records
    )
    return (
        f"radar: found {len(found)} of {len(planted)} with {len(records) - len(found)} false "
        f"alarms, and refocused {refocused}\n"
        f"radar: named {right} of {len(found) - len(strangers)} rightly, and called "
        f"{sum(record.label is None for record in strangers)} of {len(strangers)} strangers unknown"
    )


def _sonar_summary(records: list[Record], bodies: list[Body]) -> str:
    found = {body: each for each in records if (body := _at(each.position, bodies, DIVE))}
    off_m = [r.position.distance_m(DIVE.position(b.place)) for b, r in found.items() if r.position]
    right = sum(record.label == body.name for body, record in found.items())
    return (
        f"sonar: found {len(found)} of {len(bodies)} with {len(records) - len(found)} false "
        f"alarms, at most {max(off_m, default=0):.1f} m from their places\n"
        f"sonar: named {right} of {len(found)} rightly"
    )

"""Side-scan recordings: where contacts are put, and how much faster than real time they go."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import echosight
from benchmarks.meters import Row, cold
from echosight_runtime.files.readers.files import open_chips
from echosight_simulation.sidescan import Dive, scatter_bodies, simulate_pings
from echosight_simulation.xtf_writer import write_xtf

DIVES = {
    "30 m, 1,024 samples, 12 Hz": Dive(duration_s=600),
    "75 m, 4,096 samples, 9 Hz": Dive(
        duration_s=600, range_m=75, samples=4096, rate_hz=9, altitude_m=10, speed_m_s=2, weave_s=400
    ),
}
WRECK = echosight.Position(48.445717, -68.828055)
"""Model-labelled, from the picture and the navigation of the recording."""
SAME_OBJECT_M = 3.0


def write_recording(path: Path, hours: float) -> None:
    """With an object for each minute."""
    dive, rng = Dive(duration_s=3600 * hours, weave_s=600), np.random.default_rng(0)
    write_xtf(path, simulate_pings(dive, scatter_bodies(dive, int(60 * hours), rng), rng))


def measure(data: Path | None) -> Iterator[Row]:
    with TemporaryDirectory() as folder, echosight.Pipeline(threads=1) as pipeline:
        path = Path(folder, "line.xtf")
        for name, dive in DIVES.items():
            yield {"line": name} | _simulated(pipeline, dive, path)
        for hours in (0.25, 2):
            write_recording(path, hours)
            row = cold("run", path, "--detect", "--threads", 1, "--out", Path(folder, str(hours)))
            yield {"hours_with_out": hours, "times_real_time": 3600 * hours / row["s"]} | row
        if data:
            yield _wreck(pipeline, data / "recordings/scotsman-iver2.xtf")


def _timed(pipeline: echosight.Pipeline, path: Path) -> tuple[list[echosight.Chip], Row]:
    """In processor time, on the second of two runs."""
    pipeline.detect(path)
    began = time.process_time()
    [scene] = open_chips(path)
    for top in range(0, scene.shape[0], 1024):
        scene.image[top : top + 1024, :]
    imaged = time.process_time()
    chips = pipeline.detect(path)
    poses, ended = scene.geometry.poses, time.process_time()
    duration_s = poses[-1].time - poses[0].time
    return chips, {
        "times_real_time_to_scene": duration_s / (imaged - began),
        "times_real_time_to_contacts": duration_s / (ended - imaged),
    }


def _simulated(pipeline: echosight.Pipeline, dive: Dive, path: Path) -> Row:
    rng = np.random.default_rng(1)
    bodies = scatter_bodies(dive, 60, rng)
    write_xtf(path, simulate_pings(dive, bodies, rng))
    chips, speeds = _timed(pipeline, path)
    errors = []
    for body in bodies:
        truth = dive.position(body.place)
        found = min((chip.detection for chip in chips), key=lambda d: d.position.distance_m(truth))
        if (off_m := found.position.distance_m(truth)) < SAME_OBJECT_M:
            height, length = (found.height_m or 0) / body.height_m, found.length_m / body.length_m
            errors.append((off_m, abs(height - 1), abs(length - 1)))
    row = {"objects": len(bodies), "found": len(errors), "others": len(chips) - len(errors)}
    for name, column in zip(
        ("off_m", "height_error", "length_error"), np.transpose(errors), strict=True
    ):
        row |= {f"median_{name}": float(np.median(column)), f"worst_{name}": float(column.max())}
    return row | speeds


def _wreck(pipeline: echosight.Pipeline, path: Path) -> Row:
    chips, speeds = _timed(pipeline, path)
    best = max((chip.detection for chip in chips), key=lambda found: found.score)
    return {
        "line": path.name,
        "contacts": len(chips),
        "best_off_m": best.position.distance_m(WRECK),
        "best_length_m": best.length_m,
    } | speeds

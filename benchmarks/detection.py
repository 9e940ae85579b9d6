"""The detector: its accuracy on real scenes, its false alarms on bare ground, speed and memory."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import echosight
from benchmarks.meters import Row, cold
from benchmarks.recognition import draw
from echosight_runtime.arrays import Array, Rng
from echosight_runtime.data.chip import Chip, Sensor
from echosight_runtime.detection.scene import Detector
from echosight_simulation.ground import speckle
from echosight_simulation.imaging import Sensor as Aperture
from echosight_simulation.imaging import through_aperture
from echosight_simulation.landscapes.kinds import random_landscape
from echosight_train.detector.boxed import read_boxed
from echosight_train.detector.evaluation import SETTINGS, Evaluation
from echosight_train.ftl.own_chips import read_pool

SHAPE = (1000, 1000)
LARGE_PX = 20_000


def real_scenes(pipeline: echosight.Pipeline, folder: Path) -> Row:
    scenes = [
        each._replace(scene=each.scene.loaded()) for each in read_boxed(folder, echoes="bright")
    ]
    evaluation = Evaluation.of(pipeline.chain, scenes)
    default, began = evaluation.at(Detector().false_alarms), time.process_time()
    for each in scenes:
        pipeline.detect(each.scene)
    megapixels = sum(each.scene.image.size for each in scenes) / 1e6
    return {
        "set": folder.parent.name,
        "ap": evaluation.loose.average_precision,
        "ap50": evaluation.tight.average_precision,
        "found": default.recall,
        "false_per_scene": default.false_per_scene,
        "megapixels_per_s": megapixels / (time.process_time() - began),
    }


def bare_ground(pipeline: echosight.Pipeline, name: str, make: Callable[[], Array]) -> Row:
    """The alarms in 100 megapixels, at each setting of `false_alarms`."""
    search, lowest = pipeline.chain.search(None), Detector(max(SETTINGS)).least_logit
    logits = np.concatenate([search.objects(Chip(make()), lowest).logits for _ in range(100)])
    counts = {
        f"at_{each:g}": int((logits >= Detector(each).least_logit).sum()) for each in SETTINGS
    }
    return {"ground": name} | counts


def vehicle_mosaic(pipeline: echosight.Pipeline, data: Path, rng: Rng) -> Row:
    """MSTAR vehicles in their own clutter, with the bare ground of other chips between them."""
    query = read_pool(data / "labelled/mstar/query", Sensor(range_direction="up"))
    chips = [chip / np.median(chip) for chip in draw(query, 20, rng)[0]]
    vehicles = [
        chip[(len(chip) - 128) // 2 :, (chip.shape[1] - 128) // 2 :][:128, :128] for chip in chips
    ]
    ground = [np.vstack([vehicles[i][-32:] for i in rng.choice(200, 4)]) for _ in range(600)]
    order = rng.permutation(800)
    scene = np.block([[(vehicles + ground)[i] for i in row] for row in order.reshape(25, 32)])
    detections = (chip.detection for chip in pipeline.detect(scene, range_direction="up"))
    places = np.array([(each.row, each.column) for each in detections if each])
    cells = order.reshape(25, 32)[tuple((places // 128).astype(int).T)]
    hits = cells[(cells < 200) & (np.abs(places % 128 - 64).max(axis=1) < 32)]
    found = len(set(hits))
    return {
        "found": found,
        "of": 200,
        "doubled": len(hits) - found,
        "false": len(cells) - len(hits),
        "megapixels": scene.size / 1e6,
    }


def large_scene(rng: Rng) -> Row:
    """`run --detect` on one file of speckle, with a ship in every 2,000 x 2,000 pixels."""
    patch = (300 * np.abs(speckle((2000, 2000), rng))).astype(np.uint16)
    patch[1000:1010, 700:740] *= 8
    band, repeats = np.tile(patch, LARGE_PX // len(patch)), LARGE_PX // len(patch)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "large.npy"
        stored = np.lib.format.open_memmap(path, "w+", np.uint16, (LARGE_PX, LARGE_PX))
        stored.reshape(repeats, *band.shape)[:] = band
        del stored
        return {"megapixels": LARGE_PX**2 / 1e6} | cold("run", path, "--detect")


def measure(data: Path | None) -> Iterator[Row]:
    rng = np.random.default_rng(7)

    def bare_speckle() -> Array:
        band = rng.uniform(0.3, 1)
        return through_aperture(
            speckle(SHAPE, rng), Aperture(band=(band, band), taper=rng.random())
        )

    with echosight.Pipeline(threads=1) as pipeline:
        if data:
            yield from (vehicle_mosaic(pipeline, data, rng) for _ in range(4))
            yield from (real_scenes(pipeline, each) for each in sorted(data.glob("scenes/*/test")))
            seabed = pipeline.detect(data / "formats/sassed-slc13.png", scale="decibels")
            yield {"seabed_alarms": len(seabed)}
        yield bare_ground(pipeline, "speckle", bare_speckle)
        yield bare_ground(pipeline, "sea", lambda: random_landscape("sea", SHAPE, rng).amplitude)
        yield bare_ground(
            pipeline, "seabed", lambda: random_landscape("seabed", SHAPE, rng).amplitude
        )
    yield large_scene(rng)

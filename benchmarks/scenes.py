"""Refocusing strips whose error varies along them, and detecting objects."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import echosight
from benchmarks.meters import Row
from benchmarks.recognition import UP, draw
from echosight_runtime.arrays import Rng
from echosight_runtime.data.chip import Sensor
from echosight_runtime.focus.refocus import refocus_chip
from echosight_simulation.stripmap import strehl_ratio, wandering_strip
from echosight_train.ftl.own_chips import read_pool


def strips(pipeline: echosight.Pipeline, rng: Rng) -> Iterator[Row]:
    for sway_m in (0.01, 0.025):
        ratios = []
        for truth, image in (wandering_strip((96, 800), sway_m, rng) for _ in range(4)):
            one = refocus_chip(image, pipeline.chain.loop)
            versions = (image, one.image if one else image, pipeline.focus([image], **UP)[0].image)
            ratios.append([strehl_ratio(version, truth) for version in versions])
        names = ("untouched", "one_phase", "local")
        yield {
            "strehl_at_sway_m": sway_m,
            **dict(zip(names, np.mean(ratios, 0).tolist(), strict=True)),
        }


def detection(pipeline: echosight.Pipeline, data: Path, rng: Rng) -> Row:
    """MSTAR vehicles in their own clutter, with the bare ground of other chips between them."""
    query = read_pool(data / "labelled/mstar/query", Sensor(**UP))
    chips = [chip / np.median(chip) for chip in draw(query, 20, rng)[0]]
    vehicles = [
        chip[(len(chip) - 128) // 2 :, (chip.shape[1] - 128) // 2 :][:128, :128] for chip in chips
    ]
    ground = [np.vstack([vehicles[i][-32:] for i in rng.choice(200, 4)]) for _ in range(600)]
    order = rng.permutation(800)
    scene = np.block([[(vehicles + ground)[i] for i in row] for row in order.reshape(25, 32)])
    places = np.array([(c.detection.row, c.detection.column) for c in pipeline.detect(scene, **UP)])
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


def measure(data: Path | None) -> Iterator[Row]:
    rng = np.random.default_rng(7)
    with echosight.Pipeline() as pipeline:
        yield from strips(pipeline, rng)
        if data:
            yield from (detection(pipeline, data, rng) for _ in range(4))
            seabed = pipeline.detect(data / "formats/sassed-slc13.png", scale="decibels")
            yield {"seabed_alarms": len(seabed)}

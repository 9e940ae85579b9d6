"""What `echosight evaluate` does not cover: strips, detection, archives, unknowns and controls."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage

import echosight
from benchmarks.meters import Row
from echosight_runtime.arrays import FloatArray, Rng
from echosight_runtime.chip import Sensor
from echosight_runtime.focus.refocus import refocus_image
from echosight_simulation.stripmap import strehl_ratio, wandering_strip
from echosight_train.dafi.roc import area_under_curve
from echosight_train.ftl.own_chips import Pool, read_pool

UP = {"range_direction": "up"}
Sample = tuple[list[FloatArray], np.ndarray]


def draw(pool: Pool, counts: int | np.ndarray, rng: Rng) -> Sample:
    """So many chips of each class."""
    wanted = enumerate(np.broadcast_to(counts, len(pool.names)))
    chosen = np.concatenate(
        [rng.permutation(np.flatnonzero(pool.classes == c))[:n] for c, n in wanted]
    )
    return [pool.amplitudes[index] for index in chosen], pool.classes[chosen].astype(str)


def accuracy(
    pipeline: echosight.Pipeline, shown: Sample, asked: Sample, archive: list | None = None
) -> float:
    answers = pipeline.classify(asked[0], pipeline.enroll(*shown, archive, **UP))
    return 100 * float(np.mean([answer.nearest for answer in answers] == asked[1]))


def strips(pipeline: echosight.Pipeline, rng: Rng) -> Iterator[Row]:
    for sway_m in (0.01, 0.025):
        ratios = []
        for truth, image in (wandering_strip((96, 800), sway_m, rng) for _ in range(4)):
            one = refocus_image(image, pipeline.chain.loop, local=False)
            versions = (image, one.image if one else image, pipeline.focus([image], **UP)[0].image)
            ratios.append([strehl_ratio(version, truth) for version in versions])
        names = ("untouched", "one_phase", "local")
        yield {
            "strehl_at_sway_m": sway_m,
            **dict(zip(names, np.mean(ratios, 0).tolist(), strict=True)),
        }


def detection(pipeline: echosight.Pipeline, query: Pool, data: Path, rng: Rng) -> Iterator[Row]:
    """MSTAR vehicles in their own clutter, with the bare ground of other chips between them."""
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
    yield {
        "found": found,
        "of": 200,
        "doubled": len(hits) - found,
        "false": len(cells) - len(hits),
        "megapixels": scene.size / 1e6,
    }
    yield {
        "seabed_alarms": len(pipeline.detect(data / "formats/sassed-slc13.png", scale="decibels"))
    }


def archives(pipeline: echosight.Pipeline, support: Pool, query: Pool, rng: Rng) -> Iterator[Row]:
    five = np.arange(10) < 5
    ground = [np.tile(chip[-32:], (4, 1)) for chip in support.amplitudes[::3]]
    cases = {
        "whole, 1 shot": (1, 20, lambda: support.amplitudes),
        "whole, 5 shots": (5, 20, lambda: support.amplitudes),
        "unbalanced 30 to 1, 3 shots": (
            3,
            20,
            lambda: draw(support, rng.permutation(np.geomspace(8, 240, 10, dtype=int)), rng)[0],
        ),
        "75% clutter and strangers, 3 shots": (
            3 * five,
            20 * five,
            lambda: draw(support, np.where(five, 100, 120), rng)[0] + ground,
        ),
    }
    for name, (shots, asked_each, archive) in cases.items():
        episodes = [(draw(support, shots, rng), draw(query, asked_each, rng)) for _ in range(4)]
        scores = [
            [accuracy(pipeline, *episode, pool) for pool in (None, archive())]
            for episode in episodes
        ]
        yield {
            "archive": name,
            **dict(zip(("without", "with"), np.mean(scores, 0).tolist(), strict=True)),
        }


def unknowns(pipeline: echosight.Pipeline, support: Pool, query: Pool, rng: Rng) -> Row:
    """Enrol 70% of the classes from ten chips each, and then show all of them."""
    rows = []
    for _ in range(10):
        enrolled = rng.permutation(len(support.names)) < round(0.7 * len(support.names))
        chips, labels = draw(query, 15, rng)
        answers = pipeline.classify(
            chips, pipeline.enroll(*draw(support, 10 * enrolled, rng), **UP)
        )
        known, named = (
            enrolled[labels.astype(int)],
            np.array([a.label is not None for a in answers]),
        )
        confidence = np.array([answer.confidence for answer in answers])
        right = np.mean([answer.nearest for answer in answers] == labels)
        rows.append(
            [
                area_under_curve(confidence, known),
                named[known].mean(),
                1 - named[~known].mean(),
                confidence.mean(),
                right,
            ]
        )
    names = ("auc", "known_kept", "unknown_refused", "mean_confidence", "right")
    return dict(zip(names, np.mean(rows, 0).tolist(), strict=True))


def controls(pipeline: echosight.Pipeline, support: Pool, query: Pool, rng: Rng) -> Iterator[Row]:
    """Is it the vehicle that is recognised, or the field that it stands in?"""

    def altered(sample: Sample, keep: Callable[[np.ndarray], np.ndarray]) -> Sample:
        chips = []
        for chip in sample[0]:
            chip = chip[(len(chip) - 128) // 2 :, (chip.shape[1] - 128) // 2 :][:128, :128]
            chip = chip / np.median(chip)
            other = np.vstack(
                [
                    rng.permutation(c[-16:, :128]) / np.median(c)
                    for c in (support.amplitudes[i] for i in rng.choice(len(support.classes), 8))
                ]
            )
            chips.append(np.where(keep(_object_and_shadow(chip)), chip, other).astype(np.float32))
        return chips, sample[1]

    keeps = {
        "as they are": np.ones_like,
        "clutter replaced": np.asarray,
        "object masked out": lambda mask: ~_box(mask),
    }
    episodes = [(draw(support, 10, rng), draw(query, 15, rng)) for _ in range(6)]
    for name, keep in keeps.items():
        scores = [
            accuracy(pipeline, altered(shown, keep), altered(asked, keep))
            for shown, asked in episodes
        ]
        yield {"control": name, "10-shot": float(np.mean(scores))}


def _object_and_shadow(chip: FloatArray) -> np.ndarray:
    smooth = ndimage.gaussian_filter(chip, 2)
    return ndimage.binary_dilation(_box(chip) & ((smooth > 1.8) | (smooth < 0.62)), iterations=3)


def _box(like: np.ndarray) -> np.ndarray:
    """The same for every chip, so that its outline tells nothing."""
    box = np.zeros(like.shape, bool)
    box[8:92, 34:94] = True
    return box


def measure(data: Path | None) -> Iterator[Row]:
    rng = np.random.default_rng(7)
    with echosight.Pipeline() as pipeline:
        yield from strips(pipeline, rng)
        for folder in sorted((data / "labelled").glob("*/")) if data else ():
            pools = [read_pool(folder / split, Sensor(**UP)) for split in ("support", "query")]
            yield {"unknowns": folder.name, **unknowns(pipeline, *pools, rng)}
            if folder.name == "mstar":
                yield from detection(pipeline, pools[1], data, rng)
                yield from controls(pipeline, *pools, rng)
                yield from archives(pipeline, *pools, rng)

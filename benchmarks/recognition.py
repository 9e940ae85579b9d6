"""Accuracy through `enroll` and `classify`: few shots, archives, unknowns and controls."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage

import echosight
from benchmarks.meters import Row
from echosight_runtime.arrays import FloatArray, Rng
from echosight_runtime.data.chip import Sensor
from echosight_train.dafi.roc import area_under_curve
from echosight_train.ftl.evaluation import SHOTS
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


def few_shots(pipeline: echosight.Pipeline, support: Pool, query: Pool, rng: Rng) -> Iterator[Row]:
    """From the examples alone, and then with the whole support split as an archive."""
    for archive, episodes in ((None, 60), (support.amplitudes, 10)):
        row: Row = {"archive": "whole" if archive else "none"}
        for shots in SHOTS:
            drawn = [(draw(support, shots, rng), draw(query, 15, rng)) for _ in range(episodes)]
            row[f"{shots}-shot"] = float(np.mean([accuracy(pipeline, *e, archive) for e in drawn]))
        yield row


def awkward_archives(
    pipeline: echosight.Pipeline, support: Pool, query: Pool, rng: Rng
) -> Iterator[Row]:
    five = np.arange(10) < 5
    ground = [np.tile(chip[-32:], (4, 1)) for chip in support.amplitudes[::3]]
    cases = {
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
        episodes = [(draw(support, shots, rng), draw(query, asked_each, rng)) for _ in range(8)]
        scores = [
            [accuracy(pipeline, *episode, pool) for pool in (None, archive())]
            for episode in episodes
        ]
        yield {
            "archive": name,
            **dict(zip(("without", "with"), np.mean(scores, 0).tolist(), strict=True)),
        }


def strangers_learned(pipeline: echosight.Pipeline, support: Pool, rng: Rng) -> Row:
    """Of what is learned when half the archive's classes are not enrolled, the share of those."""
    row: Row = {"archive": "percent of learned chips that are strangers"}
    for shots in (1, 3, 10):
        shares = []
        for _ in range(8):
            enrolled = rng.permutation(len(support.names)) < len(support.names) // 2
            chips, labels = draw(support, 100, rng)
            archive = [echosight.Chip(chip, id=c) for chip, c in zip(chips, labels, strict=True)]
            gallery = pipeline.enroll(*draw(support, shots * enrolled, rng), archive, **UP)
            shares.append(np.mean([each.id not in gallery.classes for each in gallery.learned]))
        row[f"{shots}-shot"] = 100 * float(np.mean(shares))
    return row


def unknowns(pipeline: echosight.Pipeline, support: Pool, query: Pool, rng: Rng) -> Row:
    """Enrol 70% of the classes from ten chips each, and then show all of them."""
    rows = []
    for _ in range(40):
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


def stated_angles(
    pipeline: echosight.Pipeline, support: Pool, query: Pool, rng: Rng
) -> Iterator[Row]:
    """Enrolled at 17 degrees and asked at 30, with and without saying so."""
    for shots in (1, 2, 5, 10):
        scores = []
        for _ in range(30):
            gallery = pipeline.enroll(*draw(support, shots, rng), **UP, grazing_deg=17)
            chips, labels = draw(query, 15, rng)
            answers = [pipeline.classify(chips, gallery, grazing_deg=angle) for angle in (None, 30)]
            scores.append([np.mean([a.nearest for a in each] == labels) for each in answers])
        unstated, stated = 100 * np.mean(scores, axis=0)
        yield {"shots": shots, "angle_unstated": float(unstated), "angle_stated": float(stated)}


def tight_crops(
    pipeline: echosight.Pipeline, support: Pool, query: Pool, rng: Rng
) -> Iterator[Row]:
    """Examples that are cropped to their vehicles, and queries that are whole chips."""

    def cropped(chip: FloatArray, side: int) -> FloatArray:
        return chip[(len(chip) - side) // 2 :, (chip.shape[1] - side) // 2 :][:side, :side]

    episodes = [(draw(support, 10, rng), draw(query, 15, rng)) for _ in range(6)]
    cases = {
        "48": [48],
        "48, and one of 54": [54] + [48] * 99,
        "40 to 64": rng.integers(40, 65, 100),
    }
    for name, sides in cases.items():
        scores = [
            accuracy(pipeline, (list(map(cropped, chips, np.resize(sides, 100))), labels), asked)
            for (chips, labels), asked in episodes
        ]
        yield {"crops_px": name, "10-shot": float(np.mean(scores))}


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
        for folder in sorted((data / "labelled").glob("*/")) if data else ():
            pools = [read_pool(folder / split, Sensor(**UP)) for split in ("support", "query")]
            for row in (*few_shots(pipeline, *pools, rng), unknowns(pipeline, *pools, rng)):
                yield {"set": folder.name, **row}
            if folder.name == "mstar30":
                yield from stated_angles(pipeline, *pools, rng)
            if folder.name == "mstar":
                yield from controls(pipeline, *pools, rng)
                yield from tight_crops(pipeline, *pools, rng)
                yield from awkward_archives(pipeline, *pools, rng)
                yield strangers_learned(pipeline, pools[0], rng)

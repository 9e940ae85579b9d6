"""Fixed tasks on which a graph's decisions are set against torch's."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from echosight_export.trained import Trained
from echosight_runtime.arrays import Array, FloatArray
from echosight_runtime.data.chip import Sensor
from echosight_runtime.detection.search import LinearHead, Search
from echosight_runtime.files.readers.files import read_chips
from echosight_runtime.files.readers.folders import image_files, is_litter
from echosight_runtime.focus.judge import Judge, head_layers
from echosight_runtime.models.bundle import NetworkName
from echosight_train.dafi.proposals import ProposalCases
from echosight_train.dafi.regions import complex_image
from echosight_train.dafi.roc import area_under_curve
from echosight_train.dafi.truths import Truths
from echosight_train.detector.samples import calibration_tiles, every_kind
from echosight_train.detector.scoring import LEAST_LOGIT, ranked
from echosight_train.few_shot import (
    EPISODES,
    SHOTS,
    Quiz,
    answers,
    framed_windows,
    simulated_quizzes,
)
from echosight_train.ftl.own_chips import read_amplitudes, read_pool

CALIBRATION_WINDOWS = 256

Run = Callable[[FloatArray], FloatArray]
"""From windows to features, by torch or by a graph."""


class Outcome(NamedTuple):
    score: float
    decisions: Array


@dataclass(frozen=True)
class Trial:
    calibration: FloatArray
    """Windows from which to set int8's ranges."""
    windows: FloatArray
    score: Callable[[Run, Trained], Outcome]
    """Given a way to run a network, and the network, for its head."""
    measure: str
    tolerance: float
    """How much of the score a graph may lose."""
    simulated: bool = True


def extractor_trial(trained: Trained, chips: Path | None, sensor: Sensor, size: int) -> Trial:
    """Five-shot episodes: on the user's chips if they are labelled, else simulated."""
    rng, side = np.random.default_rng(0), trained.window_px[0]
    pool = read_pool(chips, sensor) if chips and _is_labelled(chips) else None
    enough = pool is not None and len(pool.names) > 1 and np.bincount(pool.classes).min() > SHOTS
    if pool and enough:
        members = [
            rng.permutation(np.flatnonzero(pool.classes == c)) for c in range(len(pool.names))
        ]
        chosen = np.concatenate([each[: max(8, size // len(members))] for each in members])
        amplitudes = [pool.amplitudes[index] for index in chosen]
        quizzes = [Quiz.within(amplitudes, pool.classes[chosen], side, EPISODES, rng)]
    else:
        quizzes = simulated_quizzes(max(1, size // 220), side, rng)
    calibration = windows = np.concatenate([quiz.windows for quiz in quizzes])
    if chips:
        given = pool.amplitudes if pool else read_amplitudes([chips], sensor)
        calibration = framed_windows(given, side)

    def score(run: Run, _: Trained) -> Outcome:
        return Outcome(*answers(quizzes, run))

    sample = rng.permutation(calibration)[:CALIBRATION_WINDOWS]
    return Trial(sample, windows, score, "accuracy", 0.5, simulated=not enough)


def judge_trial(trained: Trained, chips: Path | None, sensor: Sensor, size: int) -> Trial:
    """Is each proposal better than its input? On the user's complex chips, else simulated."""
    files = image_files([chips]) if chips and not _is_labels_file(chips) else []
    given = [chip for path in files for chip in read_chips(path)]
    real = [complex_image(chip, sensor.range_direction) for chip in given if chip.is_complex]
    cases = ProposalCases(Truths(real, 0.0), trained.window_px)
    windows, evidence, quality = cases(max(8, size // 4), 1, np.random.default_rng(0))
    gain = (quality - quality[:, :1])[:, 1:]
    clear = np.abs(gain) > 0.05
    flat = windows.reshape(-1, *windows.shape[2:])

    def score(run: Run, network: Trained) -> Outcome:
        layers = head_layers(network.head)
        judge = Judge(run, network.window_px, layers, network.settings["antisymmetric_judge"])
        parts = zip(run(flat).reshape(*windows.shape[:2], -1), evidence, strict=True)
        approval = np.array([judge.weigh(*part).probability[0, 1:] for part in parts])
        return Outcome(area_under_curve(approval[clear], gain[clear] > 0), approval.ravel() > 0.5)

    sample = flat[:: -(-len(flat) // CALIBRATION_WINDOWS)]
    return Trial(sample, flat, score, "AUC", 0.005, simulated=not real)


def detector_trial(trained: Trained, chips: Path | None, sensor: Sensor, size: int) -> Trial:
    """Average precision on simulated scenes of every kind. Chips are too small to serve."""
    rng, count = np.random.default_rng(0), max(4, size // 5)
    scenes, tiles = every_kind(count, rng), calibration_tiles(count, rng)
    # Not square, so that known answers show whether rows and columns are told apart.
    windows = np.ascontiguousarray(tiles[..., 48:144, 32:160])

    def logits(run: Run, head: LinearHead) -> FloatArray:
        return head(np.moveaxis(run(windows), 1, -1), 0)[..., 0]

    in_doubt = logits(trained, LinearHead(**trained.head)) > LEAST_LOGIT
    in_doubt.flat[0] = True  # so that a detector which finds nothing still has a decision

    def score(run: Run, network: Trained) -> Outcome:
        head = LinearHead(**network.head)
        precision = ranked(Search(run, head), scenes).average_precision
        return Outcome(precision, logits(run, head)[in_doubt] > 0)

    return Trial(tiles, windows, score, "average precision", 0.01)


def _is_labels_file(chips: Path) -> bool:
    return chips.suffix.lower() == ".json"


def _is_labelled(chips: Path) -> bool:
    if chips.is_dir():
        return sum(each.is_dir() and not is_litter(each.name) for each in chips.iterdir()) > 1
    return _is_labels_file(chips)


TRIALS: dict[NetworkName, Callable[[Trained, Path | None, Sensor, int], Trial]] = {
    "extractor": extractor_trial,
    "judge": judge_trial,
    "detector": detector_trial,
}

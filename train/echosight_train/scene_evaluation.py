"""How well the autofocus takes each kind of motion error out of scenes known to be sharp."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from echosight_runtime.arrays import ComplexArray, Rng
from echosight_runtime.chain import Chain
from echosight_runtime.data.chip import Chip
from echosight_runtime.errors import InputError
from echosight_runtime.focus.carrier import measure_carrier
from echosight_simulation.motion import SCENE_BLURS_RAD, scene_blurred
from echosight_train.focus_evaluation import HARM, Case, random_part
from echosight_train.plots import figure, save_json
from echosight_train.progress import progress

SHARP = "sharp"
KINDS = (SHARP, *SCENE_BLURS_RAD)
LARGEST_PX = (512, 1024)  # in range and in azimuth
SHORTEST_PX = 256


class SceneScore(msgspec.Struct):
    """A loss is the mean of 1 - coherence squared."""

    loss_before: float
    loss: float
    worst_loss: float
    harmed: float
    ms: float
    winners: dict[str, int]


def scene_cases(scenes: Sequence[Chip], kind: str, count: int, rng: Rng) -> Iterator[Case]:
    """Parts of the scenes under one kind of error, cut short after blurring, which wraps round."""
    for chosen in np.resize(rng.permutation(len(scenes)), count).tolist():
        truth = random_part(scenes[chosen], LARGEST_PX, rng)
        if (width := truth.shape[1]) < SHORTEST_PX:
            raise InputError(
                f"{scenes[chosen].id}: has {width} pixels in azimuth, and these blurs need "
                f"{SHORTEST_PX}; leave out --blur to evaluate on chips"
            )
        phasors, image = measure_carrier(truth).phasors, truth
        if kind != SHARP:
            image = scene_blurred(truth * phasors, kind, rng) * phasors.conj()
        truth, image, phasors = (_middle(each, 1 / 16) for each in (truth, image, phasors))
        yield Case(truth, image, phasors, SCENE_BLURS_RAD.get(kind, 0))


def score_scenes(chain: Chain, scenes: Sequence[Chip], kind: str, count: int) -> SceneScore:
    """The ends are not scored, because a blur throws some of their energy out of the scene."""
    coherences, seconds, winners = [], [], Counter[str]()
    for case in progress(scene_cases(scenes, kind, count, np.random.default_rng(0)), kind, count):
        began = time.perf_counter()
        [result] = chain.process([Chip(case.image, range_direction="up")], None)
        seconds.append(time.perf_counter() - began)
        winners[result.focused.method] += 1
        truth, phasors, *images = (
            _middle(each, 1 / 8)
            for each in (case.truth, case.phasors, case.image, result.focused.image)
        )
        scored = replace(case, truth=truth, phasors=phasors)
        coherences.append([min(scored.agreement(image)[0], 1) for image in images])
    before, after = np.transpose(coherences)
    return SceneScore(
        loss_before=float(np.mean(1 - before**2)),
        loss=float(np.mean(1 - after**2)),
        worst_loss=float(np.max(1 - after**2)),
        harmed=float(np.mean(after < before - HARM)),
        ms=1e3 * float(np.median(seconds)),
        winners=dict(winners.most_common()),
    )


def save_scene_scores(scores: dict[str, SceneScore], folder: Path) -> None:
    save_json(folder / "scene-focus.json", {"blurs": scores})
    with figure(folder / "scene-focus.png") as [bars]:
        bars.barh(list(scores), [each.loss_before for each in scores.values()], label="before")
        bars.barh(list(scores), [each.loss for each in scores.values()], label="after")
        bars.set(xlabel="loss: 1 - coherence squared")
        bars.legend()


def _middle(lines: ComplexArray, share: float) -> ComplexArray:
    """Less this share of the azimuth at each end."""
    margin = round(share * lines.shape[-1])
    return np.ascontiguousarray(lines[..., margin:-margin], np.complex64)

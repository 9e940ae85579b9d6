"""Training a detector from a recipe."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import torch
from scipy import optimize
from torch import nn

from echosight_runtime.detection.search import Search
from echosight_runtime.errors import InputError
from echosight_train.checkpoint import MODEL_FILE, Checkpoint
from echosight_train.detector.batches import Batches, RealScenes, SimulatedScenes, Source
from echosight_train.detector.boxed import BoxedScene, read_boxed
from echosight_train.detector.loss import detection_loss
from echosight_train.detector.network import DetectorNetwork, load_detector
from echosight_train.detector.recipe import DetectorRecipe
from echosight_train.detector.samples import every_kind
from echosight_train.detector.scoring import LOOSE, ranked
from echosight_train.loop import Task, fit, is_chief
from echosight_train.muon import Muon
from echosight_train.runs import claim_folder, starting_point
from echosight_train.schedule import Schedule

RUN_OF_SCENES = 4
"""Scenes are held out in runs, because neighbours by name often show the same place."""
MAX_TRAINING_PIXELS = 2**31

Scenes = Sequence[BoxedScene]


def train_detector(recipe: DetectorRecipe, data: Path, folder: Path) -> Path:
    """Train, or go on training, in `folder`. Returns the checkpoint."""
    if not recipe.folders and (recipe.start_from == "shipped" or not recipe.simulated):
        raise InputError("this recipe needs scenes with boxes; name their folder with --scenes")
    sets = [read_boxed(data / each.path, recipe.sensor, recipe.echoes) for each in recipe.folders]
    if sum(np.prod(each.scene.shape) for scenes in sets for each in scenes) > MAX_TRAINING_PIXELS:
        raise InputError(f"the scenes are past the limit of {MAX_TRAINING_PIXELS:,} pixels in all")
    splits = [split(scenes, recipe.validation_share) for scenes in sets]
    held_out = [scenes for _, scenes in splits if any(len(each.boxes) for each in scenes)]
    held_out.append(every_kind(recipe.validation_scenes, np.random.default_rng([recipe.seed, 1])))
    torch.manual_seed(recipe.seed)
    network = DetectorNetwork()
    if recipe.start_from:
        network = load_detector(starting_point(recipe.start_from, "detector"))
    claim_folder(folder, recipe)
    loss = partial(detection_loss, background_weight=recipe.background_weight)
    seconds = 0.0
    for stage, name in enumerate(("schedule", "settling")):
        if schedule := getattr(recipe, name):
            is_last = name == "settling" or not recipe.settling
            earlier = deepcopy(network).search() if is_last and recipe.decoy_share else None
            network.calibration.copy_(torch.tensor([1.0, 0.0]))
            seed, network.fixed_statistics = 2 * recipe.seed + stage, name == "settling"
            batches = _batches(recipe, [part for part, _ in splits], schedule, seed, earlier)
            # Weights that have yet to settle score too low to be compared with settled ones.
            validate = partial(shortfall, held_out) if is_last else None
            task = Task(network, batches, loss, validate, Muon)
            seconds += fit(task, schedule, seed, folder / name)
    if recipe.start_from and recipe.schedule and recipe.settling and recipe.must_improve:
        start = load_detector(starting_point(recipe.start_from, "detector"))
        start.calibration.copy_(network.calibration)
        network = min(network, start, key=partial(shortfall, held_out))
    calibrate(network, [each for scenes in held_out for each in scenes], recipe.prior_odds)
    if is_chief():
        facts = {"recipe": msgspec.to_builtins(recipe), "seconds": round(seconds)}
        Checkpoint("detector", network.state_dict(), facts).save(folder / MODEL_FILE)
    return folder / MODEL_FILE


def _batches(
    recipe: DetectorRecipe,
    sets: list[Scenes],
    schedule: Schedule,
    seed: int,
    earlier: Search | None,
) -> Batches:
    sources: list[tuple[Source, float]] = [
        (RealScenes(scenes, recipe.retouching, earlier, each.negatives), each.share)
        for scenes, each in zip(sets, recipe.folders, strict=True)
    ]
    if simulated := sum(recipe.simulated.values()):
        share = simulated / (simulated + sum(each.share for each in recipe.folders))
        count = int(schedule.steps * schedule.batch * share / recipe.crops_a_scene) + 1
        sources.append((SimulatedScenes(recipe, count, schedule.steps, seed, earlier), simulated))
    return Batches(sources, recipe.decoy_share if earlier else 0.0)


def split(scenes: Scenes, share: float) -> tuple[Scenes, Scenes]:
    """Those to train on, and those held out. Of a handful of scenes, none are held out."""
    runs = np.arange(len(scenes)) // RUN_OF_SCENES
    held = (np.floor((runs + 1) * share) > np.floor(runs * share)).tolist()
    pairs = list(zip(scenes, held, strict=True))
    return [each for each, out in pairs if not out], [each for each, out in pairs if out]


def shortfall(sets: Sequence[Scenes], network: nn.Module) -> float:
    """1 less the average precision. A set counts by the root of its size, as its noise suggests."""
    assert isinstance(network, DetectorNetwork)
    rankings = [ranked(network.search(), scenes) for scenes in sets]
    weights = [each.objects**0.5 + 1e-9 for each in rankings]
    return 1 - float(np.average([each.average_precision for each in rankings], weights=weights))


def calibrate(network: DetectorNetwork, scenes: Scenes, prior_odds: float) -> None:
    """Platt scaling, drawn weakly toward no change so that a few detections cannot upset it."""
    ranking = ranked(network.search(), scenes, LOOSE)
    signs = np.where(ranking.hits, 1, -1)

    def surprise(line: Sequence[float]) -> float:
        margins = signs * (line[0] * ranking.logits + line[1])
        return float(np.logaddexp(0, -margins).sum() + (line[0] - 1) ** 2 + line[1] ** 2)

    gain, offset = optimize.minimize(surprise, [1.0, 0.0]).x
    network.calibration.copy_(torch.tensor([gain, offset + np.log(prior_odds)]))

"""Training an extractor from a recipe."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from echosight_runtime.arrays import FloatArray
from echosight_runtime.errors import InputError
from echosight_train.checkpoint import MODEL_FILE, Checkpoint
from echosight_train.ftl import simulated
from echosight_train.ftl.augmentation import augmented
from echosight_train.ftl.calibration import fit_calibration
from echosight_train.ftl.enrolment_loss import survey_loss
from echosight_train.ftl.glyphs import GlyphEngine, read_glyphs
from echosight_train.ftl.mixture import DataEngine, Mixture
from echosight_train.ftl.network import Extractor, Pupil, distillation_loss
from echosight_train.ftl.own_chips import ChipEngine, Pool, read_amplitudes, read_pool
from echosight_train.ftl.patches import patches, read_scenes
from echosight_train.ftl.readout import Embedder
from echosight_train.ftl.recipe import Engine, FtlRecipe, Network
from echosight_train.ftl.restyled import RestyledEngine
from echosight_train.ftl.sketches import sketches
from echosight_train.ftl.surveys import Surveys
from echosight_train.ftl.teaching import Lesson
from echosight_train.loop import Task, fit, is_chief, start_accelerator
from echosight_train.muon import Muon
from echosight_train.runs import claim_folder, starting_point
from echosight_train.safeguards import hold_out, naming_checks

SIMULATED: dict[str, Callable[[int, int], DataEngine]] = {
    "vehicles": simulated.vehicles,
    "seabed": simulated.seabed_objects,
    "ships": simulated.ships,
    "sketches": sketches,
}
REPLAYED_RUN = 16


class _HoldingOut(ChipEngine):
    """Trains on only a part of the user's chips, so that the rest can show whether that helps."""

    def __init__(self, whole: Pool) -> None:
        super().__init__(hold_out(whole)[0])
        self.whole = whole


def train_ftl(recipe: FtlRecipe, data: Path, folder: Path) -> Path:
    """Train, or go on training, in `folder`. Returns the finished checkpoint."""
    claim_folder(folder, recipe)
    mixture = build_mixture(recipe, data, folder)
    generations, seconds = train_generations(recipe, mixture, folder)
    if is_chief():
        embedder = Embedder(generations[-1])
        rng = np.random.default_rng([recipe.seed, 4])
        torch.manual_seed(recipe.seed)
        embedder.fit_readout(torch.from_numpy(mixture.sample(recipe.finishing_windows, rng)))
        calibration = fit_calibration(
            partial(embed, embedder), mixture.side, recipe.finishing_windows, recipe.seed
        )
        facts = {
            "recipe": msgspec.to_builtins(recipe),
            "seconds": round(seconds),
            "calibration": calibration,
        }
        Checkpoint("ftl", embedder.state_dict(), facts).save(folder / MODEL_FILE)
    return folder / MODEL_FILE


def build_mixture(recipe: FtlRecipe, data: Path, folder: Path) -> Mixture:
    engines = [
        _engine(each, recipe, index, data, folder) for index, each in enumerate(recipe.engines)
    ]
    run = REPLAYED_RUN if recipe.schedule.reuse > 1 else 1  # reuse shuffles the runs apart
    return Mixture(engines, [each.share for each in recipe.engines], recipe.network.window_px, run)


def train_generations(
    recipe: FtlRecipe, mixture: Mixture, folder: Path
) -> tuple[list[Extractor], float]:
    """Each generation learns afresh, from the labels and from the generation before it."""
    pupils: list[Pupil] = []
    seconds = 0.0
    for generation in range(recipe.generations + 1):
        seed = recipe.seed + generation
        torch.manual_seed(seed)
        pupil = Pupil(recipe.network, mixture.classes)
        if recipe.start_from:
            start = load_embedder(starting_point(recipe.start_from, "extractor"))[0].extractor
            if start.settings != recipe.network:
                raise InputError(f"{recipe.start_from}: its network is not the one in this recipe")
            pupil.extractor.load_state_dict(start.state_dict())
        elif recipe.network.pretrained:
            pupil.extractor.backbone.load_imagenet(recipe.network.pretrained)
        task = Task(pupil, mixture, partial(_loss, pupils[-1] if pupils else None))
        if recipe.teachers:
            task = Task(
                pupil.extractor, mixture, _lesson(recipe, mixture, pupil.extractor.size).loss
            )
        if recipe.objective == "enrolment":
            task = Task(pupil.extractor, Surveys(mixture), survey_loss, optimiser=Muon)
        if recipe.augment:
            task = replace(task, loss=partial(_on_augmented, task.loss))
        if recipe.start_from:
            pools = [each.whole for each in mixture.engines if isinstance(each, _HoldingOut)]
            validate, safeguards = naming_checks(pools, mixture.side)
            task = replace(task, validate=validate, safeguards=safeguards)
        seconds += fit(task, recipe.schedule, seed, folder / f"generation-{generation}")
        if recipe.start_share:
            _blend(pupil.extractor, start, recipe.start_share)
        pupils.append(pupil)
    return [pupil.extractor for pupil in pupils], seconds


def load_embedder(path: Path) -> tuple[Embedder, Checkpoint]:
    checkpoint = Checkpoint.load(path, "ftl")
    embedder = Embedder(Extractor(msgspec.convert(checkpoint.facts["recipe"]["network"], Network)))
    embedder.load_state_dict(checkpoint.tensors)
    return embedder, checkpoint


@torch.no_grad()
def embed(network: nn.Module, windows: FloatArray) -> FloatArray:
    """Run a network on (windows, side, side)."""
    batches = torch.from_numpy(windows.copy())[:, None].split(32)
    device = next(network.parameters()).device
    return torch.cat([network(batch.to(device)).cpu() for batch in batches]).numpy()


def _blend(tuned: nn.Module, start: nn.Module, start_share: float) -> None:
    """Weight-space ensembling (Wortsman et al. 2022), in place."""
    for name, weight in tuned.state_dict().items():
        if weight.is_floating_point():
            weight.lerp_(start.state_dict()[name], start_share)


def _lesson(recipe: FtlRecipe, mixture: Mixture, length: int) -> Lesson:
    teachers = [
        (each, load_embedder(starting_point(each.source, "extractor"))[0])
        for each in recipe.teachers
    ]
    for teacher, embedder in teachers:
        if embedder.extractor.settings.window_px != mixture.side:
            raise InputError(f"{teacher.source}: its window_px is not the one in this recipe")
    windows = mixture.sample(recipe.finishing_windows, np.random.default_rng([recipe.seed, 5]))
    return Lesson(teachers, torch.from_numpy(windows).to(start_accelerator().device), length)


def _loss(teacher: Pupil | None, pupil: nn.Module, windows: Tensor, labels: Tensor) -> Tensor:
    with torch.no_grad():
        taught = teacher.to(windows.device)(windows) if teacher else None
    return distillation_loss(pupil(windows), labels, taught)


def _on_augmented(
    loss: Callable[..., Tensor], pupil: nn.Module, windows: Tensor, *labels: Tensor
) -> Tensor:
    return loss(pupil, augmented(windows.flatten(0, -4)).view_as(windows), *labels)


def _engine(engine: Engine, recipe: FtlRecipe, index: int, data: Path, folder: Path) -> DataEngine:
    if engine.kind in SIMULATED:
        return SIMULATED[engine.kind](engine.classes, recipe.seed + index)
    if not engine.source:
        raise InputError(f"the {engine.kind} engine needs a source; for chips, give --chips FOLDER")
    if engine.kind == "patches":
        return patches(read_scenes(data / engine.source), engine.classes, recipe.seed + index)
    if engine.kind == "chips":
        pool = read_pool(data / engine.source, recipe.sensor)
        return _HoldingOut(pool) if recipe.start_from else ChipEngine(pool)
    glyphs = read_glyphs(data / engine.source)
    if engine.kind != "restyled-glyphs":
        return GlyphEngine(glyphs, speckled=engine.kind == "speckled-glyphs")
    if recipe.artflow is None:
        raise InputError("the restyled-glyphs engine needs an [artflow] table in the recipe")
    styles = read_amplitudes([data / recipe.artflow.styles], recipe.sensor)
    side = recipe.network.window_px
    return RestyledEngine(glyphs, styles, recipe.artflow, side, recipe.seed, folder / "artflow")

"""Training an extractor from a recipe."""

from functools import partial
from pathlib import Path

import msgspec
import torch
from torch import Tensor, nn

from echosight_train.checkpoint import MODEL_FILE, Checkpoint
from echosight_train.ftl import simulated
from echosight_train.ftl.glyphs import GlyphEngine, read_glyphs
from echosight_train.ftl.mixture import DataEngine, Mixture
from echosight_train.ftl.network import Pupil, distillation_loss
from echosight_train.ftl.recipe import Engine, FtlRecipe
from echosight_train.loop import Task, fit, start_accelerator
from echosight_train.runs import claim_folder

SIMULATED = {
    "vehicles": simulated.vehicles,
    "seabed": simulated.seabed_objects,
    "ships": simulated.ships,
}


def train_ftl(recipe: FtlRecipe, data: Path, folder: Path) -> None:
    claim_folder(folder, recipe)
    engines = [_engine(each, recipe.seed + i, data) for i, each in enumerate(recipe.engines)]
    mixture = Mixture(engines, [each.share for each in recipe.engines], recipe.network.window_px)
    torch.manual_seed(recipe.seed)
    pupil = Pupil(recipe.network, mixture.classes)
    pupil.extractor.backbone.load_imagenet(recipe.network.pretrained)
    fit(Task(pupil, mixture, partial(_loss, None)), recipe.schedule, recipe.seed, folder / "generation-0")


def _loss(teacher: Pupil | None, pupil: nn.Module, windows: Tensor, labels: Tensor) -> Tensor:
    return distillation_loss(pupil(windows), labels, None)


def _engine(engine: Engine, seed: int, data: Path) -> DataEngine:
    if engine.kind in SIMULATED:
        return SIMULATED[engine.kind](engine.classes, seed)
    return GlyphEngine(read_glyphs(data / engine.source), speckled=engine.kind != "glyphs")

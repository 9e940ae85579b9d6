"""Each kind of checkpoint, taken apart into its graph, its numpy head and its settings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import nn

from echosight_runtime.arrays import FloatArray
from echosight_runtime.detection.pyramid import MULTIPLE_PX, TILE_PX
from echosight_runtime.models.bundle import NetworkName
from echosight_train.checkpoint import Checkpoint
from echosight_train.dafi.run import load_judge
from echosight_train.detector.network import load_detector
from echosight_train.ftl.run import embed, load_embedder

SETTINGS: dict[NetworkName, tuple[str, ...]] = {
    "extractor": ("calibration",),
    "judge": ("antisymmetric_judge", "gates"),
    "detector": (),
}
"""The fields of a manifest that belong to each network, and go wherever it goes."""


@dataclass(frozen=True)
class Trained:
    module: nn.Module
    prefix: str
    """Leads the names of the module's tensors in the checkpoint."""
    checkpoint: Checkpoint
    window_px: tuple[int, int]
    multiple_px: int = 0
    """Only a dense network has one."""
    head: dict[str, FloatArray] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    def __call__(self, windows: FloatArray) -> FloatArray:
        """The features that torch gives for (batch, 1, rows, columns)."""
        return embed(self.module, windows[:, 0])


def _extractor(path: Path) -> Trained:
    embedder, checkpoint = load_embedder(path)
    side, settings = embedder.extractor.settings.window_px, checkpoint.facts
    return Trained(
        embedder, "", checkpoint, (side, side), settings={"calibration": settings["calibration"]}
    )


def _judge(path: Path) -> Trained:
    judge, recipe = load_judge(path)
    head = {}
    for index, (weight, bias) in enumerate(judge.head()):
        head[f"weight{index}"] = weight.detach().numpy().T.copy()
        head[f"bias{index}"] = bias.detach().numpy()
    settings = {"antisymmetric_judge": judge.antisymmetric, "gates": recipe.gates}
    checkpoint, window_px = Checkpoint.load(path, "dafi"), recipe.network.window_px
    return Trained(judge.embed, "embed.", checkpoint, window_px, head=head, settings=settings)


def _detector(path: Path) -> Trained:
    network, checkpoint = load_detector(path), Checkpoint.load(path, "detector")
    return Trained(
        network.features,
        "features.",
        checkpoint,
        (TILE_PX, TILE_PX),
        MULTIPLE_PX,
        network.head_arrays(),
    )


LOADERS: dict[NetworkName, Callable[[Path], Trained]] = {
    "extractor": _extractor,
    "judge": _judge,
    "detector": _detector,
}

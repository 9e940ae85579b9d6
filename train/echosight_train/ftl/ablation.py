"""The FTL paper's ablation: every row trained alike, and scored on the same episodes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace
from torch import Tensor, nn
from torch.nn import functional

from echosight_runtime.errors import InputError
from echosight_train.ftl.evaluation import SHOTS, Benchmark, Score
from echosight_train.ftl.mixture import Mixture
from echosight_train.ftl.network import Extractor
from echosight_train.ftl.recipe import FtlRecipe
from echosight_train.ftl.run import build_mixture, train_generations
from echosight_train.loop import is_chief, start_accelerator
from echosight_train.plots import save_json
from echosight_train.runs import claim_folder


@dataclass(frozen=True)
class Variant:
    name: str
    backbone: str
    pooling: str
    engine: str
    distilled: bool
    paper: tuple[float | None, ...]
    """At 1, 2, 5 and 10 shots."""


# The paper's first table repeats a 2-shot figure as 5-shot; these are from its second and third.
VARIANTS = (
    Variant("Baseline", "resnet18", "average", "glyphs", False, (20.13, None, 27.72, 31.62)),
    Variant("BDC", "resnet18", "bdc", "glyphs", False, (32.57, None, 52.24, 56.04)),
    Variant("Engine", "resnet18", "average", "restyled-glyphs", False, (28.90, None, 42.47, 49.65)),
    Variant("Both", "resnet18", "bdc", "restyled-glyphs", False, (51.62, 59.47, 69.38, 77.92)),
    Variant("Both, distilled", "resnet18", "bdc", "restyled-glyphs", True, (None,) * 4),
    Variant("BDC, speckled glyphs", "resnet18", "bdc", "speckled-glyphs", False, (None,) * 4),
    Variant("Both", "resnet10", "bdc", "restyled-glyphs", False, (49.93, 58.64, 70.53, 79.46)),
    Variant(
        "Both, distilled", "resnet10", "bdc", "restyled-glyphs", True, (51.91, 60.76, 72.13, 81.21)
    ),
)


class Row(msgspec.Struct):
    variant: Variant
    seconds: int
    scores: list[Score]


class UnitFeatures(nn.Module):
    """The frozen extractor as the paper uses it, without the readout that bundles add."""

    def __init__(self, extractor: Extractor) -> None:
        super().__init__()
        self.extractor = extractor

    def forward(self, windows: Tensor) -> Tensor:
        return functional.normalize(self.extractor(windows)[0])


def run_ablation(
    recipe: FtlRecipe, data: Path, support: Path, query: Path | None, episodes: int, folder: Path
) -> list[Row]:
    if recipe.artflow is None or "glyphs" not in recipe.engines[0].kind:
        raise InputError("the ablation needs a recipe with a glyph engine and an [artflow] table")
    # Styles come from the support split only, whatever the recipe says.
    recipe = replace(recipe, artflow=replace(recipe.artflow, styles=str(support.resolve())))
    benchmark = Benchmark.read(support, query, recipe.sensor)
    claim_folder(folder, recipe)
    mixtures: dict[str, Mixture] = {}
    rows = []
    for variant in VARIANTS:
        plan = _plan(recipe, variant)
        if variant.engine not in mixtures:
            mixtures[variant.engine] = build_mixture(plan, data, folder)
        run = folder / f"{variant.backbone}-{variant.pooling}-{variant.engine}"
        extractors, seconds = train_generations(plan, mixtures[variant.engine], run)
        if is_chief():
            network = UnitFeatures(extractors[-1]).to(start_accelerator().device)
            side = plan.network.window_px
            scores = benchmark.score(network, side, ("softmax", "prototype"), SHOTS, None, episodes)
            rows.append(Row(variant, round(seconds), scores))
            save_json(folder / "ablation.json", rows)
    return rows


def table(rows: list[Row]) -> str:
    """Markdown: our softmax head's accuracy, with the paper's in brackets."""
    header = ["Row", "Backbone", *(f"{k}-shot" for k in SHOTS), "10-shot, prototypes", "Minutes"]
    lines = [header, ["---"] * len(header)]
    for row in rows:
        cells = [
            f"{ours.mean:.1f} ± {ours.interval:.1f}" + (f" ({theirs:.1f})" if theirs else "")
            for ours, theirs in zip(row.scores, row.variant.paper, strict=False)
        ]
        lines.append(
            [
                row.variant.name,
                row.variant.backbone,
                *cells,
                f"{row.scores[-1].mean:.1f}",
                f"{row.seconds / 60:.1f}",
            ]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def _plan(recipe: FtlRecipe, variant: Variant) -> FtlRecipe:
    changes: dict[str, Any] = {"backbone": variant.backbone, "pooling": variant.pooling}
    if variant.pooling == "average":
        changes["last_stride"] = 2  # only BDC needs the positions
    return replace(
        recipe,
        network=replace(recipe.network, **changes),
        engines=[replace(recipe.engines[0], kind=variant.engine)],
        generations=max(1, recipe.generations) if variant.distilled else 0,
    )

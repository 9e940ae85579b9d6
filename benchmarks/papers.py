"""Where our reproduction of the FTL paper departs from it, one departure at a time, on MSTAR.

It takes about ten minutes of one core.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from torch import Tensor, nn
from torch.nn import functional

import echosight_configs
from benchmarks.meters import Row
from echosight_runtime.recognition.framing import choose_framing
from echosight_runtime.settings import load_settings, overridden
from echosight_train.ftl.ablation import UnitFeatures
from echosight_train.ftl.evaluation import SHOTS, Benchmark
from echosight_train.ftl.recipe import FtlRecipe
from echosight_train.ftl.run import build_mixture, train_generations

EPISODES = 400
MAP_CELLS = 4


class LastMap(UnitFeatures):
    """What BDC pools, left where it is in the window."""

    def forward(self, windows: Tensor) -> Tensor:
        maps = self.extractor.backbone(windows)[-1]
        return functional.normalize(functional.adaptive_avg_pool2d(maps, MAP_CELLS).flatten(1))


def measure(data: Path | None) -> Iterator[Row]:
    if data is None:
        return
    path = echosight_configs.find("recipes", "ftl-cpu")
    recipe = load_settings(path, FtlRecipe, ["network.backbone=resnet10"])
    mstar = Benchmark.read(
        *(data / "labelled/mstar" / n for n in ("support", "query")), recipe.sensor
    )
    whole_chips = replace(mstar, framing=choose_framing(mstar.support.amplitudes).with_field(None))

    def rows(name: str, network: nn.Module, chips: Benchmark, *heads: str) -> Iterator[Row]:
        scores = chips.score(network, recipe.network.window_px, heads, SHOTS, None, EPISODES)
        for head in heads:
            shots = {f"{s.shots}-shot": s.mean for s in scores if s.classifier == head}
            yield {"row": name, "head": head, **shots}

    with TemporaryDirectory() as folder:
        mixture = build_mixture(recipe, data, Path(folder))
        for stages in (4, 2):
            plan = overridden(recipe, [f"network.stages={stages}"])
            extractor = train_generations(plan, mixture, Path(folder, str(stages)))[0][-1]
            pooled = UnitFeatures(extractor)
            yield from rows(f"{stages} stages, BDC", pooled, mstar, "softmax", "gallery")
            if stages == 4:
                yield from rows("4 stages, BDC, whole chips", pooled, whole_chips, "softmax")
            yield from rows(
                f"{stages} stages, map", LastMap(extractor), mstar, "softmax", "gallery"
            )

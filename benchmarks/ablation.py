"""What each part of the recipes behind `ftl-base` is worth, from short runs without it.

Each row takes about three minutes of one core. Rows are scored on the `support` splits alone.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

import echosight_configs
from benchmarks.meters import Row
from echosight_runtime.data.chip import Sensor
from echosight_runtime.settings import load_settings
from echosight_train.ftl.evaluation import Benchmark
from echosight_train.ftl.recipe import FtlRecipe
from echosight_train.ftl.run import load_embedder, train_ftl

SHORT = (
    *("schedule.steps=600", "schedule.batch=64", "schedule.reuse=1", "finishing_windows=500"),
    *("artflow.glyphs=1000", "artflow.schedule.steps=60"),
)
WHOLE = "whole"


def shortened(name: str, *changes: str, without: str | None = None) -> FtlRecipe:
    """With a twentieth of the objects, so that each is still seen from many sides."""
    recipe = load_settings(echosight_configs.find("recipes", name), FtlRecipe, SHORT + changes)
    kept = [each for each in recipe.engines if not (without and each.kind.endswith(without))]
    return replace(recipe, engines=[replace(each, classes=each.classes // 20) for each in kept])


def trained_and_scored(data: Path, folder: Path, name: str, recipe: FtlRecipe) -> Row:
    embedder, row = load_embedder(train_ftl(recipe, data, folder / name))[0], {"row": name}
    for support in sorted(data.glob("labelled/*/support")):
        benchmark = Benchmark.read(support, None, Sensor(range_direction="up"))
        scores = benchmark.score(embedder, recipe.network.window_px, ["gallery"], (1, 5), None, 400)
        row |= {f"{support.parent.name} {each.shots}": each.mean for each in scores}
    return row


def measure(data: Path | None) -> Iterator[Row]:
    if data is None:
        return
    teacher, pupil = (partial(shortened, name) for name in ("ftl-specialist", "ftl-base"))
    engines = ("vehicles", "seabed", "ships", "sketches", "restyled-glyphs", "glyphs")
    with TemporaryDirectory() as folder:
        recipes = {
            WHOLE: teacher(),
            "whole, another seed": teacher("seed=1"),
            **{f"no {kind}": teacher(without=kind) for kind in engines},
            "no ImageNet start": teacher("network.pretrained=''"),
            "no augmentation": teacher("augment=false"),
            "each view used 16 times": teacher("schedule.reuse=16"),
            "the paper's BDC and softmax": teacher(
                "network.pooling=bdc", "network.classifier=softmax"
            ),
            "small, from labels": pupil("teachers=[]"),
            "small, distilled": pupil(f"teachers=[{{source='{Path(folder, WHOLE)}'}}]"),
        }
        for name, recipe in recipes.items():
            yield trained_and_scored(data, Path(folder), name, recipe)

"""Runs that earlier releases wrote still open, and no run or evaluation replaces a user's file."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from support import ROOT
from typer.testing import CliRunner

import echosight
from echosight.cli import app
from echosight_export.bundling import ExportOptions, export_bundle
from echosight_export.trained import LOADERS
from echosight_runtime.models.bundle import Bundle
from echosight_runtime.models.known_answers import relative_errors
from echosight_runtime.settings import load_settings
from echosight_train.dafi.recipe import DafiRecipe
from echosight_train.ftl.recipe import FtlRecipe
from echosight_train.loop import Task, fit
from echosight_train.plots import figure, save_json
from echosight_train.runs import claim_folder, starting_point
from echosight_train.schedule import Schedule

RUNS, BUNDLE = ROOT / "tests/frozen/runs-1", ROOT / "tests/frozen/bundle-1"
RECIPE = load_settings(RUNS / "dafi/recipe.toml", DafiRecipe)
LONGER = load_settings(RUNS / "dafi/recipe.toml", DafiRecipe, ["schedule.steps=500"])


@pytest.mark.parametrize(
    ("name", "run", "kind"), [("extractor", "ftl", FtlRecipe), ("judge", "dafi", DafiRecipe)]
)
def test_a_version_1_checkpoint_gives_the_answers_that_it_gave(tmp_path, name, run, kind):
    known = Bundle.load(BUNDLE).known_answers(name)
    for source in (RUNS / run, BUNDLE):
        trained = LOADERS[name](starting_point(str(source), name))
        assert relative_errors(trained(known.windows), known.features).max() < 0.01
    folder = shutil.copytree(RUNS / run, tmp_path / run)
    claim_folder(folder, load_settings(folder / "recipe.toml", kind))
    assert (folder / "recipe.toml").read_bytes() == (RUNS / run / "recipe.toml").read_bytes()


def test_version_1_checkpoints_export_and_are_set_beside_the_shipped_models(tmp_path):
    options = ExportOptions(compact=True, trial_windows=64)
    runs = {"extractor": RUNS / "ftl", "judge": RUNS / "dafi"}
    extractor, judge = export_bundle(runs, tmp_path, options).comparisons
    assert (extractor.worse, extractor.shipped > extractor.score + 20) == (True, True)
    assert 0.5 < judge.shipped != judge.score  # so few cases do not say which is better
    assert Bundle.load(tmp_path).manifest.calibration == Bundle.load(BUNDLE).manifest.calibration


def test_a_version_1_run_that_was_stopped_goes_on_to_the_same_weights(tmp_path):
    model, steps = torch.nn.Linear(1, 1), []

    def loss(model, values):
        steps.append(1)
        return (model(values) - 2 * values).square().mean()

    def batch(size, done, rng):
        return [rng.random((size, 1), "f4")]

    task = Task(model, batch, loss, lambda model: abs(model.weight.item() - 2))
    schedule = Schedule(steps=40, batch=8, rate=0.1, checkpoint_every=10, precision="float32")
    fit(task, schedule, 0, shutil.copytree(RUNS / "stopped", tmp_path / "run"))
    assert (len(steps), model.weight.item()) == (20, pytest.approx(0.834856, abs=1e-5))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("model.safetensors", b"downloaded weights"),
        ("recipe.toml", b"flour = 500\n"),
        ("recipe.toml", b"# tuned all week\n" + (RUNS / "dafi/recipe.toml").read_bytes()),
    ],
    ids=["weights", "other-toml", "own-recipe"],
)
def test_a_run_never_replaces_a_file_that_no_run_wrote(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(echosight.InputError, match="left alone"):
        claim_folder(tmp_path, LONGER)
    with pytest.raises(echosight.InputError, match="needs a folder"):
        claim_folder(tmp_path / name, LONGER)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]


def test_a_run_that_never_trained_may_start_again_with_another_recipe(tmp_path):
    claim_folder(tmp_path, RECIPE)
    claim_folder(tmp_path, LONGER)
    assert load_settings(tmp_path / "recipe.toml", DafiRecipe) == LONGER


def test_an_evaluation_replaces_its_own_earlier_figures_and_nothing_else(tmp_path):
    def save(stem):
        save_json(tmp_path / f"{stem}.json", {"classes": ["drum"]})

    def plot(stem):
        with figure(tmp_path / f"{stem}.png", size_in=1):
            pass

    (tmp_path / "theirs.json").write_text('{"home": 2, "away": 1}')
    Image.fromarray(np.zeros((8, 8), "u1")).save(tmp_path / "theirs.png")
    for write in (save, plot):
        write("ours")
        write("ours")
        with pytest.raises(echosight.InputError, match="left alone"):
            write("theirs")
    assert Image.open(tmp_path / "theirs.png").size == (8, 8)
    assert "away" in (tmp_path / "theirs.json").read_text()


def test_a_run_never_replaces_the_recipe_that_it_was_given(tmp_path):
    given = shutil.copy(RUNS / "dafi/recipe.toml", tmp_path)
    done = CliRunner().invoke(app, ["train", "dafi", given, "--set=seed=1", f"--out={tmp_path}"])
    assert "is an input" in str(done.exception)
    assert load_settings(tmp_path / "recipe.toml", DafiRecipe) == RECIPE

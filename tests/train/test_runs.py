import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import UP, coherence, command, defocused, eventually, points
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import echosight
import echosight_configs
from echosight_export.bundling import ExportOptions, export_bundle
from echosight_runtime.settings import load_settings
from echosight_train.checkpoint import Checkpoint
from echosight_train.dafi import borrowed_phase
from echosight_train.dafi.borrowed_phase import BorrowedPhaseCases
from echosight_train.dafi.cross_validation import cross_validate
from echosight_train.dafi.labelled_pairs import read_pairs
from echosight_train.dafi.recipe import DafiRecipe
from echosight_train.dafi.regions import split_by_region
from echosight_train.dafi.run import train_dafi
from echosight_train.dafi.truths import Truths
from echosight_train.ftl.ablation import VARIANTS, run_ablation, table
from echosight_train.ftl.recipe import FtlRecipe
from echosight_train.ftl.run import train_ftl

FEW = ["schedule.steps=2", "schedule.batch=4"]
TEACHERS = "teachers=[{source='shipped'}, {source='shipped', features=32, share=0.2}]"
FEW_FTL = [*FEW, "finishing_windows=16", "network.window_px=32", "network.bdc_channels=16"]
FEW_FLOWS = ["artflow.schedule.steps=2", "artflow.glyphs=48", "artflow.perception=''"]
SMALL_PAPER = ["network.window_px=[32, 32]", "validation_cases=24", "schedule.batch=12"]


def recipe(name, *overrides):
    kind = FtlRecipe if name.startswith("ftl") else DafiRecipe
    return load_settings(echosight_configs.find("recipes", name), kind, overrides)


def logged(folder, name):
    return [event.value for event in EventAccumulator(str(folder / "logs")).Reload().Scalars(name)]


@pytest.mark.parametrize(
    "name", [n for n in echosight_configs.names("recipes") if n.startswith(("ftl", "dafi"))]
)
def test_a_few_steps_of_every_extractor_and_judge_recipe(toy_data, tmp_path, name):
    own = {
        "ftl-generalist": [*FEW_FTL, "network.pretrained=''"],
        "ftl-specialist": [*FEW_FTL, *FEW_FLOWS, "network.pretrained=''"],
        "ftl-base": [*FEW, *FEW_FLOWS, "finishing_windows=16", TEACHERS],
        "ftl-shipped": [
            "schedule.steps=1",
            "finishing_windows=16",
            "start_from=shipped",
            "engines=[{kind='vehicles'}, {kind='patches', source='complex/land', share=9}]",
        ],
        "ftl-finetune": [
            *FEW,
            "finishing_windows=16",
            "engines.0.source=labelled/mstar/support",
            "sensor.range_direction=up",
        ],
        "ftl-paper": [*FEW_FTL, *FEW_FLOWS, "artflow.width=16", "generations=1"],
        "ftl-cpu": [*FEW_FTL, *FEW_FLOWS],
        "dafi-shipped": [*FEW, "validation_cases=4", "start_from=shipped"],
        "dafi-finetune": [
            *FEW,
            "validation_cases=4",
            "chips=['complex/land']",
            "range_direction=right",
        ],
    }
    plan = recipe(name, *own.get(name, [*FEW, "validation_cases=4"]))
    path = (train_ftl if name.startswith("ftl") else train_dafi)(plan, toy_data, tmp_path)
    assert all(
        tensor.isfinite().all()
        for tensor in Checkpoint.load(path, name.split("-")[0]).tensors.values()
    )
    assert load_settings(tmp_path / "recipe.toml", type(plan)) == plan
    assert (tmp_path / "artflow/contact-sheet.png").exists() == bool(getattr(plan, "artflow", None))


def test_a_small_extractor_really_learns(toy_data, tmp_path):
    small = [
        "network.backbone=resnet10",
        "network.stages=2",
        "engines.0.kind=glyphs",
        "generations=0",
    ]
    steps = [
        "schedule.steps=60",
        "schedule.batch=24",
        "schedule.checkpoint_every=10",
        "schedule.rate=4e-3",
    ]
    train_ftl(recipe("ftl-cpu", *FEW_FTL, *small, *steps), toy_data, tmp_path)
    assert logged(tmp_path / "generation-0", "loss")[-1] < 0.5 * np.log(4)
    with pytest.raises(echosight.InputError, match="different recipe"):
        train_ftl(recipe("ftl-cpu"), toy_data, tmp_path)


def test_a_pupil_comes_to_give_its_teachers_features(toy_data, tmp_path):
    steps = ["schedule.steps=60", "schedule.batch=32", "schedule.checkpoint_every=10"]
    lessons = [TEACHERS, "engines=[{kind='sketches'}]", "schedule.reuse=2"]
    small = ["network.channels=8", "network.joined_features=16", "finishing_windows=64"]
    train_ftl(recipe("ftl-base", *steps, *lessons, *small), toy_data, tmp_path / "run")
    # Unrelated unit vectors are 2 apart, in squared distance.
    assert logged(tmp_path / "run/generation-0", "loss")[-1] < 0.8
    with pytest.raises(echosight.InputError, match="window_px"):
        train_ftl(recipe("ftl-base", *lessons, "network.window_px=32"), toy_data, tmp_path / "b")
    with pytest.raises(echosight.InputError, match="not both"):
        recipe("ftl-base", "generations=1")


def test_the_papers_judge_learns_is_cross_validated_and_gates_the_same_loop(
    toy_data, tmp_path, rng, monkeypatch
):
    # PGA finds no phase to borrow in chips as sharp as these, so lend them a plain defocus.
    monkeypatch.setattr(borrowed_phase, "pga_phase", lambda _, bins: 70 * np.fft.fftfreq(bins) ** 2)
    monkeypatch.setattr(Truths, "draw", lambda _, rng: points((32, 64), rng, 20, 30))
    monkeypatch.setattr(borrowed_phase, "blur_scale", lambda done: 1)
    plan = recipe("dafi-cpu", *SMALL_PAPER, "schedule.steps=50", "schedule.checkpoint_every=50")
    judge = train_dafi(plan, toy_data, tmp_path / "run")
    quick = ["fine_tuning.steps=1", "fine_tuning.batch=4"]
    outcome = cross_validate(judge, None, toy_data, 48, None, quick, tmp_path / "folds")
    assert min(logged(tmp_path / "run", "validation")) < 0.6 * np.log(2)
    assert (outcome.pairs, [len(folds) for folds in outcome.auc.values()]) == (48, [4, 4, 4])
    assert np.mean(outcome.auc["fine-tuned"]) > 0.5
    assert (tmp_path / "folds/roc.png").exists()
    export_bundle(
        {"judge": judge},
        tmp_path / "b",
        ExportOptions(compact=True, trial_windows=32),
    )
    sharp = points((64, 64), rng)
    with echosight.Pipeline(bundle=tmp_path / "b") as papers:
        assert coherence(papers.focus([defocused(sharp)], **UP)[0].image, sharp) > 0.9


def test_borrowed_phase_pairs_call_the_sharper_image_better_in_either_order(rng):
    stock = [defocused(points((32, 64), rng), 15) for _ in range(3)]
    scenes = [points((32, 64), rng), *stock]
    draws = iter([scenes[index] for lender in (1, 2, 3) * 4 for index in (0, lender)])
    cases = BorrowedPhaseCases(SimpleNamespace(draw=lambda _: next(draws)), (32, 48))
    windows, _, quality = cases(12, 0, rng)
    assert list(windows.max(axis=(2, 3, 4)).argmax(axis=1)) == list(quality.argmax(axis=1))
    assert 0 < quality[:, 0].sum() < 12


def judge_arguments(data, out):
    settings = [
        "schedule.steps=24",
        "schedule.batch=4",
        "schedule.checkpoint_every=4",
        "validation_cases=8",
    ]
    return [
        "train",
        "dafi",
        "--chips",
        data / "complex/land",
        "--range-direction",
        "right",
        "--out",
        out,
        *(f"--set={s}" for s in settings),
    ]


def test_a_killed_run_resumes_to_the_same_weights(toy_data, tmp_path):
    command(*judge_arguments(toy_data, tmp_path / "whole"))
    with subprocess.Popen(
        [sys.executable, "-m", "echosight", *judge_arguments(toy_data, tmp_path / "cut")]
    ) as run:
        eventually((tmp_path / "cut/state.safetensors").exists, 200)
        run.kill()
    assert not (tmp_path / "cut/model.safetensors").exists()
    assert "step 4 of" not in command(*judge_arguments(toy_data, tmp_path / "cut")).stderr
    whole, cut = (
        Checkpoint.load(tmp_path / name / "state.safetensors", "state") for name in ("whole", "cut")
    )
    torch.testing.assert_close(dict(cut.tensors), dict(whole.tensors), atol=0, rtol=0)
    candidates = [
        float(whole.facts["first"]["validation"]),
        *logged(tmp_path / "whole", "validation"),
    ]
    assert any(float(whole.facts["best_loss"]) == pytest.approx(each) for each in candidates)
    assert float(whole.facts["best_loss"]) <= candidates[0]


def test_two_processes_train_one_model_under_torchrun(toy_data, tmp_path):
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    done = subprocess.run(
        [*launch, "-m", "echosight", *judge_arguments(toy_data, tmp_path)],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("step 24 of 24") == 1
    assert Checkpoint.load(tmp_path / "state.safetensors", "state").facts["processes"] == 2


def test_validation_holds_out_whole_regions(tmp_path, rng):
    rows = ["File;Region"]
    for index in range(12):
        np.save(tmp_path / f"{index}.npy", points((40 + index % 4, 48), rng))
        rows.append(f"{index}.npy;bay {index % 4}")
    (tmp_path / "chips.csv").write_text("\r\n".join(rows), "utf-8-sig")
    training, validation = split_by_region(
        recipe("dafi-finetune", "chips=['chips.csv']", "range_direction=up"), tmp_path
    )
    assert (len(training), len(validation)) == (9, 3)
    assert not {len(image) for image in training} & {len(image) for image in validation}


def test_chips_of_bare_speckle_can_be_left_out(tmp_path, rng):
    speckle = rng.normal(size=(10, 48, 48, 2)).astype("f4").view("c8")[..., 0]
    speckle[::2, 20, 20] = 30
    np.save(tmp_path / "chips.npy", speckle)
    settings = ["chips=['chips.npy']", "range_direction=up", "validation_share=0.4"]
    kept = split_by_region(recipe("dafi-finetune", *settings, "min_peak_db=17"), tmp_path)
    assert sum(map(len, kept)) == 5
    with pytest.raises(echosight.InputError, match="lower min_peak_db"):
        split_by_region(recipe("dafi-finetune", *settings, "min_peak_db=60"), tmp_path)


def test_labelled_pairs_come_from_a_table_and_its_mistakes_are_named(tmp_path, rng):
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", points((32, 48), rng))
    table = tmp_path / "pairs.csv"
    table.write_text("first,second,better\na.npy,b.npy,Second\n\nb.npy,a.npy,b.npy\n")
    assert [pair[2:] for pair in read_pairs(table, "up")] == [(True, 2), (False, 2)]
    table.write_text("first,second,better\na.npy,b.npy,0\n")
    with pytest.raises(echosight.InputError, match="line 2: `better` is '0'"):
        list(read_pairs(table, "up"))


def test_the_ablation_prints_every_row_beside_the_papers(toy_data, tmp_path):
    plan = recipe("ftl-cpu", *FEW_FTL, *FEW_FLOWS, "network.stages=2")
    printed = table(
        run_ablation(plan, toy_data, toy_data / "labelled/mstar/support", None, 4, tmp_path)
    )
    assert len(printed.splitlines()) == 2 + len(VARIANTS)
    assert "(81.2)" in printed


def test_evaluating_the_shipped_models_from_the_command_line(toy_data, tmp_path):
    support = toy_data / "labelled/mstar/support"
    command(
        "evaluate",
        "ftl",
        "--support",
        support,
        "--range-direction",
        "up",
        "--shots",
        5,
        "--episodes",
        50,
        "--out",
        tmp_path,
    )
    softmax, prototype = json.loads((tmp_path / "scores.json").read_text())["scores"]
    assert softmax["mean"] == pytest.approx(
        100 * np.trace(softmax["confusion"]) / np.sum(softmax["confusion"])
    )
    assert min(softmax["mean"], prototype["mean"]) > 85
    command(
        "evaluate",
        "focus",
        toy_data / "complex/land",
        "--range-direction",
        "right",
        "--cases",
        40,
        "--out",
        tmp_path,
    )
    score = json.loads((tmp_path / "focus.json").read_text())["default"]
    assert score["loss"] < score["loss_before"] / 2
    assert {"confusion.png", "focus.png"} <= {path.name for path in tmp_path.iterdir()}

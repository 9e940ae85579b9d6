import json

import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from echosight import Chip, InputError
from echosight.cli import app
from echosight_runtime.detection.contrast import NO_DATA
from echosight_runtime.detection.grid import decoded
from echosight_runtime.detection.merging import Boxes
from echosight_runtime.detection.pyramid import SIGHT_PX
from echosight_train.detector.batches import SimulatedScenes
from echosight_train.detector.boxed import BoxedScene, read_boxed
from echosight_train.detector.crops import Picture, _tilted, example
from echosight_train.detector.network import DenseFeatures, load_detector
from echosight_train.detector.recipe import DetectorRecipe
from echosight_train.detector.scoring import Ranking
from echosight_train.muon import orthogonalised
from echosight_train.schedule import Schedule


def write_scenes(folder, rng, count=3):
    """Each with one ship, boxed in a YOLO file."""
    folder.mkdir(parents=True)
    for number in range(count):
        sea = 30 * np.sqrt(rng.gamma(4, 1 / 4, (120, 160)))
        sea[55:65, 60:100] *= 6
        Image.fromarray(sea.clip(0, 255).astype("u1")).save(folder / f"{number}.png")
        (folder / f"{number}.txt").write_text(f"0 0.5 0.5 0.25 {10 / 120}\n")
    return folder


def succeed(*words):
    outcome = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.output


def test_a_crop_s_box_stays_on_its_object_however_it_is_turned_and_scaled(rng):
    image = np.ones((300, 400), np.float32)
    image[100:130, 220:290] = 100
    picture = Picture.of(BoxedScene(Chip(image), np.array([[220.0, 100, 290, 130]])))
    checked = 0
    for _ in range(60):
        contrast, wanted = example(picture, (128, 160), 0, rng)
        rows, columns = np.nonzero(wanted.centrality == 1)
        if len(rows):
            ys, xs = np.nonzero(contrast > 0.5 * contrast.max())
            bright = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
            assert decoded(wanted.codes[rows, columns], rows, columns)[0] == pytest.approx(
                bright, abs=2
            )
            checked += 1
    assert checked > 30


def test_what_a_network_found_outside_the_boxes_becomes_a_decoy(pipeline, rng):
    sea = np.sqrt(rng.gamma(4, 1 / 4, (200, 200)))
    sea[40:50, 60:100] *= 6
    sea[140:150, 60:100] *= 6
    boxed = BoxedScene(Chip(sea), np.array([[60.0, 40, 100, 50]]))
    [decoy] = Picture.of(boxed, pipeline.chain.search(None)).decoys
    assert decoy == pytest.approx([60, 140, 100, 150], abs=6)


def test_the_network_sees_no_farther_than_tiles_overlap():
    network = DenseFeatures().eval()
    contrast = torch.rand(1, 1, 32, 512, requires_grad=True)
    network(contrast)[..., 28:32].sum().backward()
    seen = np.flatnonzero(contrast.grad.abs().sum((0, 1, 2)))
    assert 224 - SIGHT_PX <= seen[0] < 160
    assert 320 < seen[-1] < 256 + SIGHT_PX


def test_precision_counts_an_object_once_and_a_crowd_not_at_all():
    truth = BoxedScene(
        None, np.array([[0, 0, 10, 10], [20, 0, 30, 10.0]]), np.array([[50, 0, 90, 40]])
    )
    edges = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [60, 5, 70, 15], [20, 0, 30, 11.0]])
    ranking = Ranking.of([Boxes(edges, np.array([4.0, 3, 2, 1]))], [truth], 0.5)
    assert ranking.hits.tolist() == [True, False, True]
    assert ranking.average_precision == pytest.approx((1 + 2 / 3) / 2)
    assert ranking.counts(2) == (1, 1)


def test_an_orthogonalised_matrix_has_singular_values_near_one():
    values = torch.linalg.svdvals(orthogonalised(torch.randn(90, 30) * torch.logspace(-1, 0, 30)))
    assert 0.6 < values.min() <= values.max() < 1.3


@pytest.mark.parametrize("recipe", ["base", "hardened", "strips", "shipped", "finetune"])
def test_a_recipe_trains_and_a_finished_run_is_kept(recipe, tmp_path, rng):
    words = ["train", "detector", recipe, "--scenes", write_scenes(tmp_path / "scenes", rng)]
    stages = {"base": ["schedule"], "shipped": ["schedule", "settling"]}.get(recipe, ["settling"])
    settings = [f"{stage}.{each}" for stage in stages for each in ("steps=2", "batch=3")]
    settings += ["validation_scenes=6"]
    settings += ["start_from=shipped"] * (recipe != "base")
    words += ["--out", tmp_path / "run", *(f"--set={each}" for each in settings)]
    heads = []
    for _ in range(2):
        succeed(*words)
        heads.append(load_detector(tmp_path / "run").head_arrays()["weight"])
    assert np.isfinite(heads[0]).all()
    assert heads[1] == pytest.approx(heads[0], abs=1e-5)


def test_evaluation_reports_and_plots_precision_and_recall(tmp_path, rng):
    scenes = write_scenes(tmp_path / "scenes", rng, count=4)
    (scenes / "3.txt").unlink()
    assert "3 objects in 4 scenes" in succeed(
        "evaluate", "detect", scenes, "--out", tmp_path / "out"
    )
    figures = json.loads((tmp_path / "out/detection.json").read_text())
    [default] = (each for each in figures["working_points"] if each["false_alarms"] == 0.05)
    assert (default["recall"], default["precision"], default["false_per_scene"]) == (1, 0.75, 0.25)
    assert Image.open(tmp_path / "out/precision-recall.png").width > 500


def test_pictures_whose_echoes_are_dark_are_evaluated_when_that_is_said(tmp_path, rng):
    scenes = write_scenes(tmp_path / "scenes", rng, count=1)
    Image.fromarray(255 - np.asarray(Image.open(scenes / "0.png"))).save(scenes / "0.png")
    assert "average precision 1.000" in succeed("evaluate", "detect", scenes, "--echoes", "dark")


def test_a_folder_without_annotations_is_refused(tmp_path):
    Image.new("L", (40, 40)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="no picture has annotations"):
        read_boxed(tmp_path)


def test_a_tilted_crop_s_box_stays_on_its_oval(rng):
    rows, columns = np.mgrid[:120, :160] + 0.5
    oval = np.hypot((rows - 35) / 10, (columns - 110) / 30) < 1
    roots, [box] = _tilted(np.where(oval, 9.0, 1.0), np.array([[80.0, 25, 140, 45]]), -0.35)
    ys, xs = np.nonzero(roots > 5)
    assert box == pytest.approx([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], abs=1.5)
    assert roots[0, 0] == NO_DATA


def test_loaders_that_take_turns_never_make_the_same_scene(rng):
    recipe = DetectorRecipe(settling=Schedule(48, 4, 0.1), simulated={"sea": 1})
    scenes = SimulatedScenes(recipe, 100, 48, 0, None)
    scenes._picture = int
    made = [
        {scenes.draw(step / 48, rng) for step in range(loader, 48, 4) for _ in range(20)}
        for loader in range(4)
    ]
    assert sum(map(len, made)) == len(set().union(*made)) > 80

import json

import numpy as np
import pytest
import typer
from support import points

from echosight.cli.evaluate_focus import evaluate_autofocus
from echosight_runtime.errors import InputError


def test_each_kind_of_blur_is_scored_on_the_users_own_scene(tmp_path, rng, capsys):
    np.save(tmp_path / "scene.npy", points((96, 1400), rng, count=500).astype("c8").T)
    options = {"cases": 4, "range_direction": "left", "out": tmp_path / "figures"}
    evaluate_autofocus([tmp_path], blur=["Vibration,sharp", "range_varying"], **options)
    scores = json.loads((tmp_path / "figures/scene-focus.json").read_text())["blurs"]
    assert list(scores) == ["sharp", "vibration", "range-varying"]
    assert scores["sharp"]["winners"] == {"none": 4}
    for kind in ("vibration", "range-varying"):
        assert scores[kind]["loss"] < 0.05 < 0.2 < scores[kind]["loss_before"]
    assert "range-model" in capsys.readouterr().out


def test_what_cannot_be_evaluated_is_named(tmp_path, rng):
    np.save(tmp_path / "chip.npy", points((64, 64), rng))
    with pytest.raises(InputError, match=r"typo\.npy"):
        evaluate_autofocus([tmp_path / "typo.npy"])
    with pytest.raises(InputError, match=r"chip\.npy: has 64 pixels in azimuth"):
        evaluate_autofocus([tmp_path], blur=["all"], range_direction="up")
    with pytest.raises(typer.BadParameter, match="'wobble'; expected sharp"):
        evaluate_autofocus([tmp_path], blur=["wobble"])


def test_no_loss_is_below_zero(tmp_path, rng, capsys):
    np.save(tmp_path / "chips.npy", [points((64, 96), rng) for _ in range(8)])
    evaluate_autofocus([tmp_path], cases=32, range_direction="up", out=tmp_path / "figures")
    assert "-0.0" not in capsys.readouterr().out
    assert (
        json.loads((tmp_path / "figures/focus.json").read_text())["default"]["loss_when_in_focus"]
        >= 0
    )

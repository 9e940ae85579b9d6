import json
import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from support import ROOT, blocks, documented_commands

import echosight
from echosight.demo import SEABED_OBJECTS
from echosight_simulation.sidescan import KINDS
from echosight_simulation.survey import CLASSES

ONBOARD = """
import importlib, pkgutil, sys
class Absent:
    def find_spec(name, path, target=None):
        if name in ("torch", "onnx", "matplotlib", "safetensors"):
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Absent)
for part in ("", "_runtime", "_simulation", "_firmware_bridge"):
    package = "echosight" + part
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        importlib.import_module(module.name)
from echosight.cli import main
main()
"""


def test_everything_on_board_imports_without_torch_and_training_asks_for_its_extra():
    call = [sys.executable, "-c", ONBOARD, "train", "dafi", "--out", "never"]
    done = subprocess.run(call, capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    assert "`train` extra" in done.stderr


def test_every_public_name_exists():
    assert [name for name in echosight.__all__ if getattr(echosight, name).__name__ != name] == []


@pytest.fixture
def installed(tmp_path):
    """The variables of a shell that has only the built wheel, and what that asks pip for."""

    def python(*arguments):
        subprocess.run([sys.executable, "-m", *arguments], cwd=tmp_path, env=env, check=True)

    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    python("build", "--wheel", "--no-isolation", "--outdir", "dist", ROOT)
    [wheel] = (tmp_path / "dist").iterdir()
    with zipfile.ZipFile(wheel) as built:
        assert all(name.startswith("echosight") for name in built.namelist())
    python("venv", "--without-pip", "venv")
    python("pip", "--python", "venv", "install", "--quiet", "--no-compile", wheel)
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # so that only what is used is compiled, and once
    yield env | {"PATH": f"{tmp_path / 'venv/bin'}{os.pathsep}{os.defpath}"}
    shutil.rmtree(tmp_path / "venv")  # pytest would keep three of them, of 600 MB each


def test_the_installed_wheel_runs_the_walkthroughs_and_the_readme(installed, state):
    def run(*call):
        subprocess.run(call, cwd=state, env=installed, check=True, timeout=600)

    def contacts(folder):
        features = json.loads((state / folder / "results.geojson").read_text())["features"]
        return [each["properties"] for each in features if each["geometry"]]

    script = "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n"
    run("bash", "-ec", script + "".join(blocks("docs/walkthroughs.md", "sh")))
    run("python", "-c", *blocks("docs/walkthroughs.md", "python"))

    assert len(contacts("survey")) == SEABED_OBJECTS
    assert (state / "survey/lines/line.tif").exists()
    blurred, sharp = (np.load(state / each / "blurred.npy") for each in ("echosight-demo", "sharp"))
    assert np.mean(np.abs(sharp) ** 4) > 1.3 * np.mean(np.abs(blurred) ** 4)
    assert (state / "before-and-after.png").exists()
    assert {each["label"] for each in contacts("dive")} >= {*CLASSES, *KINDS}

    for words in documented_commands("README.md"):
        run("echosight", *words)
    assert {each["label"] for each in contacts("results")} >= set(CLASSES)

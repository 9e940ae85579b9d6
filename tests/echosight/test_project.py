import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, blocks, command, documented_commands

import echosight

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


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """An environment in which `echosight` runs the built wheel, and not the checkout."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT],
        check=True,
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as built:
        built.extractall(folder / "site")
        assert all(name.startswith("echosight") for name in built.namelist())
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PYTHONPATH": str(folder / "site"), "PATH": path}
    where = "import echosight_runtime; print(echosight_runtime.__file__)"
    ran = subprocess.check_output([sys.executable, "-c", where], cwd=folder, env=env, text=True)
    assert ran.startswith(str(folder / "site"))
    return env


def test_the_wheel_runs_the_readmes_commands(wheel, tmp_path):
    typed = documented_commands("README.md")
    for words in typed:
        command(*words, cwd=tmp_path, env=wheel)
    assert len(typed) >= 3


def test_the_wheel_runs_the_walkthroughs(wheel, state):
    script = "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n"
    script += "".join(blocks("docs/walkthroughs.md", "sh"))
    subprocess.run(["bash", "-ec", script], cwd=state, env=wheel, check=True, timeout=600)

    def places(folder):
        features = json.loads((state / folder / "results.geojson").read_text())["features"]
        return [each["geometry"]["coordinates"] for each in features]

    assert (state / "survey/lines/line.tif").exists()
    assert 0 < len(places("survey")) < len(places("dive"))
    blurred, sharp = (np.load(state / each / "survey.npy") for each in ("echosight-demo", "sharp"))
    assert np.mean(np.abs(sharp) ** 4) > 1.1 * np.mean(np.abs(blurred) ** 4)

import os
import subprocess
import sys
import zipfile

from support import ROOT, command, documented_commands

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


def test_the_wheel_runs_the_readmes_commands_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT],
        check=True,
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        assert all(name.startswith("echosight") for name in wheel.namelist())
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    typed = documented_commands("README.md")
    for words in typed:
        command(*words, cwd=tmp_path, env=env)
    assert len(typed) >= 3
    where = "import echosight_runtime; print(echosight_runtime.__file__)"
    ran = subprocess.check_output([sys.executable, "-c", where], cwd=tmp_path, env=env, text=True)
    assert ran.startswith(str(tmp_path / "site")), "the checkout ran, and not the wheel"

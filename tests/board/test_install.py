"""The install script, in a scratch root that has what JetPack has: an old numpy and a TensorRT."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import ROOT

SCRIPT = ROOT / "scripts/install-jetson.sh"
WHEELS = Path(sys.prefix, "wheels")
STAND_IN = """from .fake_gpu import OnMockDriver
globals().update(vars(OnMockDriver().modules["tensorrt"]))
"""

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not WHEELS.is_dir(), reason="needs root, and `make test-board`"
)


@pytest.fixture
def root(mock_driver):
    """pytest's own folders are closed to other users, such as the service's."""
    folder = Path(tempfile.mkdtemp(prefix="es-root-", dir="/tmp"))
    folder.chmod(0o755)
    shutil.copytree(mock_driver, folder / "driver").chmod(0o755)
    create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
    subprocess.run([*create, "--prefix", folder / "usr", "python=3.10"], check=True)
    yield folder
    shutil.rmtree(folder)


def install(root):
    settings = {
        "PIP_FIND_LINKS": str(WHEELS),
        "PIP_ONLY_BINARY": "pycuda",
        "LD_LIBRARY_PATH": str(root / "driver"),
    }
    call = [SCRIPT, "--root", root, "--python", root / "usr/bin/python3"]
    return subprocess.run(call, env=os.environ | settings, capture_output=True, text=True)


def test_it_installs_tests_as_the_service_and_keeps_everything_when_run_again(root):
    refused = install(root)
    assert (refused.returncode, "has no TensorRT" in refused.stderr) == (2, True)
    assert not (root / "opt").exists()

    system = root / "usr/lib/python3.10/site-packages"
    (system / "tensorrt").mkdir()
    (system / "tensorrt/__init__.py").write_text(STAND_IN)
    shutil.copy(ROOT / "tests/fake_gpu.py", system / "tensorrt")
    (system / "numpy.py").write_text("raise SystemError('the system numpy was used')")
    first = install(root)
    assert first.returncode == 0, first.stdout + first.stderr
    assert "on tensorrt" in first.stdout
    [user] = [line.split(":") for line in (root / "etc/passwd").read_text().splitlines()]
    engines = list((root / "var/cache/echosight/engines").glob("*.engine"))
    assert {path.stat().st_uid for path in engines} == {int(user[2])} != {0}
    members = [line for line in (root / "etc/group").read_text().split() if ":echosight" in line]
    assert {line.partition(":")[0] for line in members} == {"video", "render", "dialout"}
    assert (root / "etc/systemd/system/multi-user.target.wants/echosight.service").is_symlink()
    subprocess.run([root / "usr/local/bin/echosight", "--version"], check=True)

    kept = [root / "etc/echosight.toml", root / "opt/echosight/my.gallery"]
    for path in kept:
        path.write_text("# mine")
    second = install(root)
    assert second.returncode == 0, second.stdout + second.stderr
    assert "building" not in second.stderr
    assert [path.read_text() for path in kept] == ["# mine"] * 2

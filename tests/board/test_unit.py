import shutil
import subprocess
import sys

import pytest
from support import ROOT

UNIT = (ROOT / "configs/echosight_configs/daemon/echosight.service").read_text()


def test_the_service_may_reach_the_gpu_and_serial_ports():
    [groups] = [line for line in UNIT.splitlines() if line.startswith("SupplementaryGroups=")]
    assert {"video", "render", "dialout"} <= set(groups.partition("=")[2].split())
    assert "\nPrivateDevices" not in UNIT


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    path = tmp_path / "echosight.service"
    path.write_text(UNIT.replace("/opt/echosight/bin/echosight", sys.executable))
    done = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
    assert (done.returncode, [s for s in done.stderr.splitlines() if "echosight" in s]) == (0, [])

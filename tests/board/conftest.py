"""These tests need the real pycuda, which `make test-board` builds and installs."""

import importlib.util
import re
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def mock_driver(tmp_path_factory):
    """A folder with a libcuda in which each call that mock_cuda.c lacks fails."""
    if not (pycuda := importlib.util.find_spec("pycuda")):
        pytest.skip("`make test-board` installs pycuda")
    [extension] = Path(pycuda.origin).parent.glob("_driver*.so")
    wanted = re.findall(r" (cu[A-Z]\w+)\n", subprocess.getoutput(f"nm -Du '{extension}'") + "\n")
    stubs = "".join(f"__attribute__((weak)) int {name}(void) {{ return 801; }}" for name in wanted)
    folder, mock = tmp_path_factory.mktemp("driver"), Path(__file__).with_name("mock_cuda.c")
    build = ["cc", "-shared", "-fPIC", "-o", folder / "libcuda.so.1", mock, "-x", "c", "-"]
    subprocess.run(build, input=stubs, text=True, check=True)
    return folder

"""The real pycuda on a mock driver. Each case is a process, since pycuda objects by aborting."""

import os
import subprocess
import sys

import pytest
from support import ROOT

PRELUDE = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from fake_gpu import OnMockDriver
gpu = OnMockDriver()
sys.modules.update(tensorrt=gpu.modules["tensorrt"], onnxruntime=None)
import echosight
from echosight_runtime.models.known_answers import check_answers

def used():
    pipeline = echosight.Pipeline()
    backend, bundle = pipeline.chain.backend, pipeline.chain.bundle
    def passes(name):
        return check_answers(backend.runner(name), bundle.known_answers(name)).passed
    with ThreadPoolExecutor(3) as callers:
        assert all(callers.map(passes, bundle.networks * 2))
    assert (pipeline.backend, backend.fallbacks) == ("tensorrt", []), pipeline.backend_reason
    assert gpu.driver.mock_depth() == 0 and gpu.driver.mock_live() > 0
    return pipeline

def in_a_thread(action):
    thread = threading.Thread(target=action)
    thread.start(), thread.join()
"""
ALL_FREED = "; assert (gpu.driver.mock_live(), gpu.driver.mock_refused()) == (0, 0)"


@pytest.fixture
def run(mock_driver, tmp_path):
    def ran(script):
        settings = {
            "LD_LIBRARY_PATH": str(mock_driver),
            "PYTHONPATH": str(ROOT / "tests"),
            "ECHOSIGHT_ENGINES": str(tmp_path),
        }
        call = [sys.executable, "-c", PRELUDE + script]
        return subprocess.run(call, env=os.environ | settings, capture_output=True, text=True)

    return ran


@pytest.mark.parametrize(
    "script",
    [
        "pipeline = used()",
        "used().close()" + ALL_FREED,
        "in_a_thread(used().close)" + ALL_FREED,
        "in_a_thread(used); import gc; gc.collect()" + ALL_FREED,
        "gpu.wrong_precisions.add('int8'); echosight.Pipeline().close()" + ALL_FREED,
    ],
    ids=["never-closed", "closed", "closed-elsewhere", "dropped", "after-a-fallback"],
)
def test_a_process_ends_cleanly_however_its_pipeline_is_left(run, script):
    done = run(script)
    assert done.returncode == 0, done.stderr
    assert not any(word in done.stderr for word in ("PyCUDA", "Warning", "Traceback")), done.stderr


def test_a_context_that_is_left_pushed_would_abort(run):
    done = run("import pycuda.driver as d; d.init(); d.Device(0).retain_primary_context().push()")
    assert done.returncode < 0
    assert "context stack was not empty" in done.stderr

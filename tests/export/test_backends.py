import importlib.util
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from fake_gpu import FakeGpu

import echosight
from echosight import BackendError
from echosight_runtime.models.bundle import ANSWERS_FILE, NETWORKS, Bundle
from echosight_runtime.selftest import known_answers

NO_GPU = importlib.util.find_spec("pycuda") is None
WINDOWS = {
    name: Bundle.load().arrays(ANSWERS_FILE)[f"{name}-windows"].astype("f4") for name in NETWORKS
}


@pytest.fixture
def install(monkeypatch, tmp_path):
    monkeypatch.setenv("ECHOSIGHT_ENGINES", str(tmp_path))

    def installed(gpu):
        for name, module in gpu.modules.items():
            monkeypatch.setitem(sys.modules, name, module)
        return gpu

    return installed


@pytest.fixture(
    params=[
        "onnxruntime",
        "10.3.0",
        "11.0.0",
        pytest.param("real", marks=[pytest.mark.gpu, pytest.mark.skipif(NO_GPU, reason="no GPU")]),
    ]
)
def any_backend(request, install):
    if request.param[0].isdigit():
        install(FakeGpu(request.param))
    with echosight.Pipeline(
        backend="onnxruntime" if request.param == "onnxruntime" else "tensorrt"
    ) as opened:
        yield opened


def test_the_runner_contract(any_backend, gallery, fleet, rng):
    assert all(check.passed for check in known_answers(any_backend.chain, every_batch=True))
    runner, windows = any_backend.chain.backend.judge, WINDOWS["judge"]
    first = runner(windows[:5])
    with ThreadPoolExecutor(4) as callers:
        singles = list(callers.map(runner, windows[:5, None]))
    np.testing.assert_allclose(np.concatenate(singles), first, atol=1e-3)
    assert runner(windows[:0]).shape == (0, first.shape[1])
    for wrong in (windows.astype(float), windows[..., 1:]):
        with pytest.raises(BackendError, match="expected float32"):
            runner(wrong)
    [result] = any_backend.process([fleet.chip("dozer", rng, 2.0)], gallery)
    assert (result.focused.rounds > 0, result.prediction.nearest) == (True, "dozer")
    any_backend.close()
    with pytest.raises(BackendError, match="closed"):
        runner(windows)


def test_buffers_are_made_once_and_all_is_freed_on_close(install):
    gpu = install(FakeGpu())
    with echosight.Pipeline() as opened:
        assert (opened.backend, opened.backend_reason) == ("tensorrt", "a GPU is ready")
        known_answers(opened.chain, every_batch=False)
    assert (gpu.allocations, len(gpu.pinned)) == (4, 4)
    assert (dict(gpu.memory), gpu.current, gpu.faults) == ({}, set(), [])


@pytest.mark.parametrize(
    "call",
    [
        "create_network",
        "parse",
        "create_builder_config",
        "set_timing_cache",
        "build_serialized_network",
        "deserialize_cuda_engine",
        "create_execution_context",
        "set_tensor_address",
        "set_input_shape",
        "execute_async_v3",
    ],
)
def test_every_failed_call_is_an_error_and_leaks_nothing(install, call):
    gpu = install(FakeGpu())
    gpu.failing.add(call)
    with pytest.raises(BackendError), echosight.Pipeline(backend="tensorrt") as opened:
        opened.chain.backend.judge(WINDOWS["judge"])
    assert gpu.current == set()


def test_wrong_answers_at_one_batch_size_and_infinities_are_caught(install):
    gpu = install(FakeGpu())
    with echosight.Pipeline() as opened:
        gpu.wrong_at_batch = 11
        assert all(
            "batch sizes [11]" in check.detail for check in known_answers(opened.chain, True)
        )
        gpu.poison = np.inf
        with pytest.raises(BackendError, match="NaN or infinite"):
            opened.chain.backend.judge(WINDOWS["judge"])


def test_an_engine_is_reused_only_if_whole_and_built_for_this_version_and_device(install, tmp_path):
    def builds(gpu):
        install(gpu)
        echosight.Pipeline(backend="tensorrt").close()
        return gpu.builds

    assert [builds(FakeGpu()), builds(FakeGpu())] == [2, 0]
    [ours] = tmp_path.glob("judge*.engine")
    assert [builds(FakeGpu("10.7.0")), builds(FakeGpu(device="Thor"))] == [2, 2]
    ours.write_bytes(
        next(path for path in tmp_path.glob("judge*.engine") if path != ours).read_bytes()
    )
    for cache in tmp_path.glob("*.cache"):
        cache.write_bytes(b"garbage")
    assert builds(FakeGpu()) == 1


@pytest.mark.skipif(not NO_GPU, reason="there is a GPU")
def test_without_tensorrt_asking_for_it_is_an_error_and_auto_says_why_not():
    with pytest.raises(BackendError, match="pycuda"):
        echosight.Pipeline(backend="tensorrt")
    with echosight.Pipeline() as opened:
        assert opened.backend == "onnxruntime"
        assert "pycuda" in opened.backend_reason


DESCRIBE = """
import json, sys, tensorrt_bindings as trt
trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED, trt.MemoryPoolType.WORKSPACE, trt.DataType.FLOAT
trt.Logger.ERROR, trt.OnnxParser.num_errors, trt.OnnxParser.get_error
calls = json.load(sys.stdin)
print(json.dumps([getattr(getattr(trt, kind), name).__doc__ for kind, name, _ in calls]))
"""


@pytest.mark.parametrize("major", [10, 11])
def test_every_call_exists_in_nvidias_bindings_with_that_many_arguments(install, tmp_path, major):
    bindings = Path(sys.prefix, f"tensorrt-{major}")
    if not bindings.is_dir():
        pytest.skip("`make test` installs NVIDIA's bindings on x86-64 Linux")
    gpu = install(FakeGpu())
    with echosight.Pipeline() as opened:
        known_answers(opened.chain, every_batch=False)
    # Libraries that do nothing are enough to import the bindings and read their signatures.
    wanted = subprocess.check_output(
        ["nm", "-Du", bindings / "tensorrt_bindings/tensorrt.so"], text=True
    )
    stubs = "".join(
        f"int {name}(void) {{ return 0; }}"
        for name in re.findall(r" ((?:get|create|init)[A-Z]\w+)\n", wanted)
    )
    for library in ("nvinfer", "nvonnxparser", "nvinfer_plugin"):
        target = tmp_path / f"lib{library}.so.{major}"
        subprocess.run(
            ["cc", "-shared", "-x", "c", "-", "-o", target], input=stubs, text=True, check=True
        )
    calls = sorted(gpu.calls)
    described = subprocess.run(
        [sys.executable, "-c", DESCRIBE],
        input=json.dumps(calls),
        env=os.environ | {"PYTHONPATH": str(bindings), "LD_LIBRARY_PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert described.returncode == 0, described.stderr
    assert len(calls) > 20
    for (kind, name, count), text in zip(calls, json.loads(described.stdout), strict=True):
        signatures = [
            re.findall(r", \w+: (?:(?!, \w+: ).)*", s)
            for s in re.findall(rf"{name}\((self.*)\) ->", text)
        ]
        assert any(
            sum(" = " not in p for p in each) <= count <= len(each) for each in signatures
        ), (kind, name)

import gc
import importlib.util
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from fake_gpu import FakeGpu
from typer.testing import CliRunner

import echosight
from echosight import BackendError
from echosight.cli import app
from echosight_export.engines import cached_engine
from echosight_runtime.models.backends.choice import open_backend
from echosight_runtime.models.bundle import Bundle
from echosight_runtime.models.known_answers import check_answers

NO_GPU = importlib.util.find_spec("pycuda") is None
BUNDLE = Bundle.load()
CHIP_NETWORKS = ("extractor", "judge")


def agreements(backend, names=BUNDLE.networks):
    return [check_answers(backend.runner(n), BUNDLE.known_answers(n)).passed for n in names]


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
    assert all(agreements(any_backend.chain.backend))
    assert any_backend.chain.backend.fallbacks == []
    runner, windows = any_backend.chain.backend.judge, BUNDLE.known_answers("judge").windows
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
        agreements(opened.chain.backend, CHIP_NETWORKS)
    assert (gpu.allocations, len(gpu.pinned)) == (4, 4)
    assert (dict(gpu.memory), gpu.current, gpu.faults) == ({}, set(), [])


@pytest.mark.parametrize(
    "call",
    [
        "Builder",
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
    with pytest.raises(BackendError, match="extractor cannot be run"):
        open_backend(BUNDLE, "tensorrt", cached_engine)
    assert (dict(gpu.memory), gpu.current, gpu.faults) == ({}, set(), [])


def test_auto_takes_the_cpu_when_no_engine_can_be_built(install):
    install(FakeGpu()).failing.add("Builder")
    with echosight.Pipeline() as opened:
        assert opened.backend == "onnxruntime"
        assert "returned nullptr" in opened.backend_reason


@pytest.mark.parametrize(
    ("wrong", "taken"),
    [
        (["int8"], "tensorrt float16"),
        (["int8", "float16"], "tensorrt float32"),
        (["int8", "float16", "float32"], "onnxruntime int8"),
    ],
)
def test_an_engine_that_gives_wrong_answers_is_never_used(install, caplog, wrong, taken):
    gpu = install(FakeGpu())
    gpu.wrong_precisions.update(wrong)
    with echosight.Pipeline(backend="tensorrt") as opened:
        assert opened.chain.backend.extractor.description == taken
        assert all(agreements(opened.chain.backend, CHIP_NETWORKS))
        for said in (opened.backend_reason, caplog.text):
            assert f"the extractor fell back to {taken} (tensorrt int8" in said
    assert (dict(gpu.memory), gpu.faults) == ({}, [])


@pytest.mark.parametrize(
    ("fault", "value", "said"),
    [("wrong_at_batch", 11, "batch sizes [11]"), ("poison", np.inf, "NaN or infinite")],
)
def test_wrong_answers_at_one_batch_size_and_infinities_are_caught(install, fault, value, said):
    setattr(install(FakeGpu()), fault, value)
    with echosight.Pipeline(backend="tensorrt") as opened:
        assert opened.backend == "onnxruntime"
        assert said in opened.backend_reason


@pytest.mark.parametrize(
    ("wanted", "precision", "taken"),
    [
        ("tensorrt", "float16", "tensorrt float16"),
        ("tensorrt", "float32", "tensorrt float32"),
        ("onnxruntime", "auto", "onnxruntime int8"),
        ("onnxruntime", "float16", "onnxruntime float32"),
    ],
)
def test_precision_is_a_setting(install, wanted, precision, taken):
    install(FakeGpu())
    with closing(open_backend(BUNDLE, wanted, cached_engine, precision)) as backend:
        assert (backend.extractor.description, backend.fallbacks) == (taken, [])
    with pytest.raises(echosight.InputError, match="precision is 'fp16'"):
        open_backend(BUNDLE, wanted, cached_engine, "fp16")


def test_a_pycuda_built_against_another_numpy_is_a_reason_and_no_crash(monkeypatch, tmp_path):
    (tmp_path / "pycuda.py").write_text("raise SystemError('initialization of _driver raised')")
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("pycuda", "pycuda.driver"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    with echosight.Pipeline() as opened:
        assert opened.backend == "onnxruntime"
        assert "pycuda.driver cannot be loaded: initialization" in opened.backend_reason


def test_a_backend_that_nobody_closes_leaves_no_context_pushed_and_is_freed(install):
    gpu = install(FakeGpu())
    backend = open_backend(BUNDLE, "tensorrt", cached_engine)
    assert (len(gpu.memory), gpu.current) == (4, set())
    del backend
    gc.collect()
    assert (dict(gpu.memory), gpu.current, gpu.faults) == ({}, set(), [])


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
trt.BuilderFlag.TF32, trt.Logger.ERROR, trt.OnnxParser.num_errors, trt.OnnxParser.get_error
calls = json.load(sys.stdin)
print(json.dumps([getattr(getattr(trt, kind), name).__doc__ for kind, name, _ in calls]))
"""


@pytest.mark.parametrize("major", [10, 11])
def test_every_call_exists_in_nvidias_bindings_with_that_many_arguments(install, tmp_path, major):
    bindings = Path(sys.prefix, f"tensorrt-{major}")
    if not bindings.is_dir():
        pytest.skip("`make test` installs NVIDIA's bindings on x86-64 Linux")
    gpu = install(FakeGpu())
    echosight.Pipeline().close()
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


def test_the_detector_is_opened_only_when_it_is_first_used(install):
    gpu = install(FakeGpu())
    with closing(open_backend(BUNDLE, "auto", cached_engine)) as backend:
        assert gpu.builds == 2
        with ThreadPoolExecutor(4) as callers:
            runners = set(callers.map(lambda _: backend.detector, range(4)))
        assert (len(runners), gpu.builds) == (1, 3)
    assert (dict(gpu.memory), gpu.faults) == ({}, [])
    with closing(open_backend(BUNDLE, "onnxruntime", None)) as backend:
        pass
    with pytest.raises(BackendError, match="closed"):
        backend.runner("detector")


def test_a_dense_network_takes_tiles_of_any_allowed_size(any_backend, rng):
    runner = any_backend.chain.backend.detector
    network, longest = runner.network, runner.network.window_px[0]
    for rows, columns in ((32, 32), (longest, 32), (64, longest)):
        features = runner(rng.uniform(-1, 1, (1, 1, rows, columns)).astype("f4"))
        assert features.shape == (1, network.features, rows // 8, columns // 8)
    for rows, columns in ((40, 32), (longest + 32, 32), (0, 32)):
        with pytest.raises(BackendError, match="multiples of 32"):
            runner(np.zeros((1, 1, rows, columns), "f4"))


def test_the_self_test_fails_if_tensorrt_was_asked_for_and_a_network_fell_to_the_cpu(install):
    install(FakeGpu()).wrong_at_batch = 11
    done = CliRunner().invoke(app, ["selftest", "--backend", "tensorrt", "--precision", "float32"])
    assert done.exit_code == 1
    assert "FAIL  tensorrt: on the CPU: extractor, judge\n" in done.stdout
    assert "pass  detector: tensorrt float32" in done.stdout


def test_old_engines_make_room_but_no_other_file_does(install, tmp_path):
    install(FakeGpu())
    for name in (f"judge-int8-{16 * 'a'}.engine", "theirs.engine"):
        (tmp_path / name).touch()
        os.truncate(tmp_path / name, 2**30 + 1)
    open_backend(BUNDLE, "tensorrt", cached_engine).close()
    assert [path.name for path in tmp_path.iterdir() if path.stat().st_size > 2**30] == [
        "theirs.engine"
    ]


def test_a_cache_that_cannot_be_written_is_a_reason_to_use_the_cpu(install, monkeypatch, tmp_path):
    gpu = install(FakeGpu())
    (tmp_path / "file").touch()
    monkeypatch.setenv("ECHOSIGHT_ENGINES", str(tmp_path / "file"))
    with closing(open_backend(BUNDLE, "auto", cached_engine)) as backend:
        assert (backend.name, gpu.builds) == ("onnxruntime", 0)
        assert "ECHOSIGHT_ENGINES" in backend.reason

"""An Orin in its usual power modes has cores offline. `make test-arm` runs the real thing."""

import platform
import sys
from contextlib import closing
from importlib import metadata

import pytest

import echosight
from echosight_runtime.models.backends import onnx_runtime
from echosight_runtime.models.backends.choice import open_backend
from echosight_runtime.models.bundle import Bundle
from echosight_runtime.models.known_answers import relative_errors


@pytest.fixture
def board(monkeypatch, tmp_path):
    def imitate(online="0-7", version="1.23.2", machine="aarch64"):
        (tmp_path / "present").write_text("0-11\n")
        (tmp_path / "online").write_text(f"{online}\n")
        monkeypatch.setattr(onnx_runtime, "CPUS", tmp_path)
        monkeypatch.setattr(platform, "machine", lambda: machine)
        monkeypatch.setattr(metadata, "version", lambda _: version)

    return imitate


def test_numpy_runs_every_network_where_importing_onnxruntime_would_abort(board, monkeypatch):
    pytest.importorskip("onnx")
    board()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    bundle = Bundle.load()
    with closing(open_backend(bundle, "onnxruntime", None)) as backend:
        for name in bundle.networks:
            known = bundle.known_answers(name)
            assert relative_errors(backend.runner(name)(known.windows), known.features).max() < 0.01
        assert backend.name == "numpy"
        assert "only cores 0-7 of 0-11 are online" in backend.reason


def test_without_onnx_either_the_error_says_what_to_do(board, monkeypatch):
    board()
    for name in ("onnxruntime", "onnx.reference"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(echosight.BackendError, match=r"nvpmodel.*`tensorrt` extra"):
        echosight.Pipeline(backend="onnxruntime")


@pytest.mark.parametrize(
    "sound", [{"online": "0-11"}, {"version": "1.27.0"}, {"machine": "x86_64"}]
)
def test_onnxruntime_is_used_wherever_it_is_safe(board, sound):
    board(**sound)
    with closing(open_backend(Bundle.load(), "onnxruntime", None)) as backend:
        assert (backend.name, backend.fallbacks) == ("onnxruntime", [])

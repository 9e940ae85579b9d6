"""Engines, cached by graph, TensorRT version and device. No torch."""

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path

from echosight_export.builder import build_engine
from echosight_runtime.errors import BackendError
from echosight_runtime.files.atomic import whole_file
from echosight_runtime.files.pruning import mark_used, prune
from echosight_runtime.models.backends.runner import BATCH_SIZES
from echosight_runtime.models.backends.tensorrt import EngineSource, import_cuda, import_tensorrt
from echosight_runtime.models.bundle import Bundle, NetworkName, Precision, tensorrt_file

MAX_CACHE_BYTES = 2**30
_OUR_FILES = r"(extractor|judge|detector)-\w+-[0-9a-f]{16}\.(engine|stamp)"
log = logging.getLogger("echosight.engines")


def default_folder() -> Path:
    if chosen := os.environ.get("ECHOSIGHT_ENGINES"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "echosight", "engines")


def cached_engine(bundle: Bundle, name: NetworkName, precision: Precision) -> EngineSource:
    """What the TensorRT back end is handed."""
    return lambda rebuild: EngineCache(default_folder()).engine(bundle, name, precision, rebuild)


@dataclass(frozen=True)
class EngineCache:
    folder: Path

    def path(self, bundle: Bundle, name: NetworkName, precision: Precision) -> Path:
        digest = _digest(_identity(bundle, name, precision))[:16]
        return self.folder / f"{name}-{precision}-{digest}.engine"

    def engine(
        self, bundle: Bundle, name: NetworkName, precision: Precision, rebuild: bool = False
    ) -> bytes:
        """Load the engine if its stamp proves it whole and built for this case; else build it."""
        path, identity = self.path(bundle, name, precision), _identity(bundle, name, precision)
        stamp = path.with_suffix(".stamp")
        try:
            if not rebuild and path.exists() and stamp.exists():
                engine = path.read_bytes()
                if stamp.read_bytes() == identity + _digest(engine).encode():
                    mark_used(path, stamp)
                    return engine
            prune(self.folder, _OUR_FILES, MAX_CACHE_BYTES)
            engine = self._build(bundle, name, precision)
            for target, content in ((path, engine), (stamp, identity + _digest(engine).encode())):
                with whole_file(target) as draft:
                    draft.write_bytes(content)
        except OSError as error:
            raise BackendError(
                f"{self.folder}: {error.strerror}; name another folder with ECHOSIGHT_ENGINES"
            ) from error
        return engine

    def _build(self, bundle: Bundle, name: NetworkName, precision: Precision) -> bytes:
        self.folder.mkdir(parents=True, exist_ok=True)  # to fail before minutes are spent
        log.info("building the %s engine in %s, which may take minutes", name, precision)
        return build_engine(
            import_tensorrt(),
            graph_for_tensorrt(bundle, name, precision),
            bundle.network(name),
            BATCH_SIZES[name],
            self.folder / f"timings-{_digest(_platform())[:16]}.cache",
        )


def graph_for_tensorrt(bundle: Bundle, name: NetworkName, precision: Precision) -> bytes:
    """The bundle's own graph or, from a compact bundle, the same one derived again."""
    bundle, stored = bundle.holder(name), tensorrt_file(name, precision)
    network = bundle.network(name)
    if stored in bundle.manifest.sha256:
        return (bundle.folder / stored).read_bytes()
    try:
        from echosight_export.tensorrt_graphs import tensorrt_graph
    except ImportError as error:
        raise BackendError("building engines needs onnx; install the `tensorrt` extra") from error
    return tensorrt_graph(
        bundle.folder / network.graph, precision, network.ranges
    ).SerializeToString()


def _identity(bundle: Bundle, name: NetworkName, precision: Precision) -> bytes:
    return f"{name} {bundle.network_id(name)} {precision}\n".encode() + _platform()


def _platform() -> bytes:
    trt = import_tensorrt()
    try:
        gpu = import_cuda().Device(0)
        device = f"{gpu.name()} {gpu.compute_capability()}"
    except BackendError:
        device = "none"  # tensorrt-rtx builds without one
    return f"{trt.__name__} {trt.__version__}\ndevice {device}\n".encode()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()

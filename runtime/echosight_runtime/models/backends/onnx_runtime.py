"""The CPU back end."""

import platform
from importlib import metadata
from pathlib import Path

from echosight_runtime.arrays import FloatArray
from echosight_runtime.errors import BackendError
from echosight_runtime.models.backends.runner import INPUT, OUTPUT, Runner
from echosight_runtime.models.bundle import Network, Precision

CPUS = Path("/sys/devices/system/cpu")
FIRST_SAFE_ON_ARM = (1, 27)


def refuse_offline_cores() -> None:
    """On Arm, older releases index past a table of the online cores, and abort when imported."""
    if platform.machine() != "aarch64" or not (CPUS / "online").exists():
        return
    present, online = ((CPUS / name).read_text().strip() for name in ("present", "online"))
    version = metadata.version("onnxruntime")
    if present != online and tuple(map(int, version.split(".")[:2])) < FIRST_SAFE_ON_ARM:
        raise BackendError(
            f"onnxruntime {version} would abort, since only cores {online} of {present} are "
            "online; choose a power mode with every core (nvpmodel), or use onnxruntime "
            "{}.{} or newer".format(*FIRST_SAFE_ON_ARM)
        )


class OnnxRunner(Runner):
    """Each call uses one thread: spreading chips over cores beats splitting a small network."""

    backend = "onnxruntime"

    def __init__(self, graph: Path, network: Network, precision: Precision, max_batch: int) -> None:
        refuse_offline_cores()
        import onnxruntime

        super().__init__(network, precision, max_batch)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        # A small network's few buffers come sooner from malloc, whose code is already in the cache.
        options.enable_cpu_mem_arena = bool(network.stride)
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no base class
            raise BackendError(f"{graph}: onnxruntime cannot load it ({error})") from error

    def _run(self, windows: FloatArray) -> FloatArray:
        return self._session.run([OUTPUT], {INPUT: windows})[0]

    def _release(self) -> None:
        del self._session

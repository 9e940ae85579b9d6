"""The CPU back end."""

from pathlib import Path

from echosight_runtime.arrays import FloatArray
from echosight_runtime.errors import BackendError
from echosight_runtime.models.backends.runner import INPUT, OUTPUT, Runner
from echosight_runtime.models.bundle import Network, Precision


class OnnxRunner(Runner):
    """Each call uses one thread: spreading chips over cores beats splitting a small network."""

    backend = "onnxruntime"

    def __init__(self, graph: Path, network: Network, precision: Precision, max_batch: int) -> None:
        import onnxruntime

        super().__init__(network, precision, max_batch)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no base class
            raise BackendError(f"{graph}: onnxruntime cannot load it ({error})") from error

    def _run(self, windows: FloatArray) -> FloatArray:
        return self._session.run([OUTPUT], {INPUT: windows})[0]

    def _release(self) -> None:
        del self._session

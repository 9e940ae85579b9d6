"""One network's files in a bundle: made from a checkpoint and tried, or copied from a bundle."""

import shutil
import time
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import msgspec
import numpy as np

from echosight_export.cpu_graph import write_int8_graph
from echosight_export.qdq_rules import broken_rules
from echosight_export.ranges import measure_ranges
from echosight_export.tensorrt_graphs import tensorrt_graph
from echosight_export.tracing import write_graph
from echosight_export.trained import SETTINGS, Trained
from echosight_export.trials import Outcome, Trial
from echosight_runtime.arrays import FloatArray
from echosight_runtime.errors import BundleError
from echosight_runtime.models.backends.onnx_runtime import OnnxRunner
from echosight_runtime.models.backends.runner import BATCH_SIZES
from echosight_runtime.models.bundle import (
    Bundle,
    KnownAnswers,
    Network,
    NetworkName,
    Precision,
    head_file,
    tensorrt_file,
    weights_file,
)
from echosight_runtime.models.known_answers import relative_errors
from echosight_train.progress import progress

REPORT_FILE = "report.json"
CLEARLY_FASTER = 0.8  # a smaller gain is within the noise of timing, and not worth any rounding

Target = Literal["cpu", "tensorrt"]


class GraphReport(msgspec.Struct):
    network: NetworkName
    target: Target
    precision: Precision
    megabytes: float
    cpu_ms: float
    """The best call at the usual batch size, by onnxruntime on one thread of this machine."""
    measure: str
    torch_score: float
    score: float
    changed: float
    """The share of decisions that differ from torch's."""
    accurate: bool
    default: bool = False


class Written(NamedTuple):
    """What the files that all networks share must say of one."""

    network: Network
    settings: dict[str, Any]
    known: KnownAnswers
    reports: list[GraphReport]


class _Tried(NamedTuple):
    path: Path
    report: GraphReport
    error: float
    """The largest on any window."""


def copy_network(name: NetworkName, source: Bundle, folder: Path) -> Written:
    network, manifest = source.network(name), source.manifest
    for file in {network.graph, network.cpu_graph, weights_file(name), head_file(name)}:
        if file in manifest.sha256:
            shutil.copyfile(source.folder / file, folder / file)
    reports = msgspec.json.decode(
        (source.folder / REPORT_FILE).read_bytes(), type=list[GraphReport]
    )
    return Written(
        network,
        {key: getattr(manifest, key) for key in SETTINGS[name]},
        source.known_answers(name),
        [each for each in reports if each.network == name],
    )


def export_network(name: NetworkName, trained: Trained, trial: Trial, folder: Path) -> Written:
    """Make and try every graph, and keep those for the CPU that are used."""
    master, quantised = folder / f"{name}.onnx", folder / f"{name}.cpu-int8.onnx"
    write_graph(trained.module, trained.prefix, trial.windows.shape[1:], trained.checkpoint, master)
    write_int8_graph(master, trial.calibration, quantised)
    if trained.head:
        np.savez(folder / head_file(name), **trained.head)  # type: ignore[arg-type]
    expected, reference = trained(trial.windows), trial.score(trained, trained)
    network = Network(
        window_px=trained.window_px,
        features=expected.shape[1],
        stride=trial.windows.shape[-1] // expected.shape[-1] if trained.multiple_px else 0,
        multiple_px=trained.multiple_px,
        graph=master.name,
        cpu_graph=master.name,
        tensorrt_precision="float32",
        ranges=measure_ranges(master, trial.calibration),
    )
    graphs: list[tuple[Target, Precision, Path]] = [
        ("cpu", "float32", master),
        ("cpu", "int8", quantised),
        *(("tensorrt", *each) for each in write_tensorrt_graphs(name, network, folder).items()),
    ]
    exact, narrow, *on_gpu = tried = [
        _try(name, *graph, network, trained, trial, expected, reference)
        for graph in progress(graphs, name, len(graphs))
    ]
    if not (exact.report.accurate and on_gpu[0].report.accurate):
        raise BundleError(f"the float32 {name} does not agree with torch: {exact.report}")
    faster = narrow.report.cpu_ms < CLEARLY_FASTER * exact.report.cpu_ms
    cpu = narrow if narrow.report.accurate and faster else exact
    gpu = [each for each in on_gpu if each.report.accurate][-1]
    cpu.report.default = gpu.report.default = True
    for each in tried:
        if each.path not in (master, cpu.path):
            each.path.unlink()
    # One more than the largest batch, so that a call that is split is checked too.
    rows = np.linspace(0, len(expected) - 1, BATCH_SIZES[name].gpu + 1, dtype=int)
    tolerance = 1.5 * max(cpu.error, gpu.error) + 0.01
    return Written(
        msgspec.structs.replace(
            network, cpu_graph=cpu.path.name, tensorrt_precision=gpu.report.precision
        ),
        trained.settings,
        KnownAnswers(trial.windows[rows], expected[rows], tolerance),
        [each.report for each in tried],
    )


def write_tensorrt_graphs(
    name: NetworkName, network: Network, folder: Path
) -> dict[Precision, Path]:
    """From the widest to the narrowest."""
    paths = {each: folder / tensorrt_file(name, each) for each in get_args(Precision)}
    for precision, path in paths.items():
        model = tensorrt_graph(folder / network.graph, precision, network.ranges)
        if faults := broken_rules(model):
            raise BundleError(f"the {precision} {name} breaks TensorRT's rules: {faults}")
        path.write_bytes(model.SerializeToString())
    return paths


def _try(
    name: NetworkName,
    target: Target,
    precision: Precision,
    path: Path,
    network: Network,
    trained: Trained,
    trial: Trial,
    expected: FloatArray,
    reference: Outcome,
) -> _Tried:
    runner = OnnxRunner(path, network, precision, BATCH_SIZES[name].usual)
    outcome, seconds = trial.score(runner, trained), []
    for _ in range(100):
        began = time.thread_time()
        runner(trial.windows[: runner.max_batch])
        seconds.append(time.thread_time() - began)
    files = [each for each in (path, path.with_suffix(".safetensors")) if each.exists()]
    report = GraphReport(
        name,
        target,
        precision,
        megabytes=round(sum(each.stat().st_size for each in files) / 1e6, 2),
        cpu_ms=round(1e3 * min(seconds), 3),
        measure=trial.measure,
        torch_score=round(reference.score, 4),
        score=round(outcome.score, 4),
        changed=round(float(np.mean(outcome.decisions != reference.decisions)), 4),
        accurate=reference.score - outcome.score <= trial.tolerance,
    )
    return _Tried(path, report, float(relative_errors(runner(trial.windows), expected).max()))

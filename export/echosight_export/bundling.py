"""From checkpoints to a checked bundle."""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import msgspec
import numpy as np
from torch import nn

from echosight_export.cpu_graph import write_int8_graph
from echosight_export.engines import USUAL_BATCH
from echosight_export.qdq_rules import broken_rules
from echosight_export.tensorrt_graphs import measure_ranges, tensorrt_graph
from echosight_export.tracing import write_graph
from echosight_export.trials import Trial, extractor_trial, judge_trial
from echosight_runtime.arrays import Array, FloatArray
from echosight_runtime.data.chip import Sensor
from echosight_runtime.errors import BundleError, InputError
from echosight_runtime.focus.judge import Judge
from echosight_runtime.models.backends.onnx_runtime import OnnxRunner
from echosight_runtime.models.backends.tensorrt import MAX_BATCH
from echosight_runtime.models.bundle import (
    ANSWERS_FILE,
    HEAD_FILE,
    MANIFEST_FILE,
    Manifest,
    Network,
    Precision,
    file_hash,
    write_manifest,
)
from echosight_runtime.selftest import relative_errors
from echosight_train.checkpoint import Checkpoint
from echosight_train.dafi.run import load_judge
from echosight_train.ftl.run import embed, load_embedder
from echosight_train.progress import progress

REPORT_FILE = "report.json"
CLEARLY_FASTER = 0.8  # a smaller gain is within the noise of timing, and not worth any rounding


class GraphReport(msgspec.Struct):
    network: str
    target: str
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


@dataclass(frozen=True)
class ExportOptions:
    chips: Path | None = None
    sensor: Sensor = Sensor()  # frozen
    compact: bool = False
    """Leave out TensorRT's graphs, which `export engine` can derive again."""
    trial_windows: int = 880


def export_bundle(
    extractor: Path, judge: Path, out: Path, options: ExportOptions
) -> list[GraphReport]:
    """Write the bundle whole, or not at all. Only an earlier bundle is ever replaced."""
    if (
        out.exists()
        and not (out / MANIFEST_FILE).exists()
        and (out.is_file() or any(out.iterdir()))
    ):
        raise InputError(f"{out}: exists and is not a bundle; choose another --out")
    earlier = _own_files(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out.parent, prefix=".export-") as scratch:
        draft = Path(scratch)
        reports = _fill(draft, extractor, judge, options)
        out.mkdir(exist_ok=True)
        for name in earlier:
            (out / name).unlink(missing_ok=True)
        for path in sorted(draft.iterdir(), key=lambda path: path.name == MANIFEST_FILE):
            shutil.move(path, out / path.name)
    return reports


def _own_files(folder: Path) -> list[str]:
    patterns = (MANIFEST_FILE, "extractor.*onnx", "judge.*onnx")
    return [path.name for pattern in patterns for path in folder.glob(pattern)]


def _fill(
    folder: Path, extractor_path: Path, judge_path: Path, options: ExportOptions
) -> list[GraphReport]:
    embedder, checkpoint = load_embedder(extractor_path)
    side = embedder.extractor.settings.window_px
    judge, recipe = load_judge(judge_path)
    window_px, setup = (
        recipe.network.window_px,
        (options.chips, options.sensor, options.trial_windows),
    )
    head = [
        (weight.detach().numpy().T.copy(), bias.detach().numpy()) for weight, bias in judge.head()
    ]
    weigher = Judge(lambda windows: windows, window_px, head, judge.antisymmetric)
    write_graph(embedder, "", (side, side), checkpoint, folder / "extractor.onnx")
    write_graph(
        judge.embed, "embed.", window_px, Checkpoint.load(judge_path, "dafi"), folder / "judge.onnx"
    )
    reports: list[GraphReport] = []
    answers: dict[str, Array] = {}
    networks = [
        _export(name, network, trial, folder, options.compact, reports, answers)
        for name, network, trial in (
            ("extractor", embedder, extractor_trial(side, *setup)),
            ("judge", judge.embed, judge_trial(weigher, *setup)),
        )
    ]
    layers = {
        f"{kind}{i}": part
        for i, layer in enumerate(head)
        for kind, part in zip(("weight", "bias"), layer, strict=True)
    }
    np.savez(folder / HEAD_FILE, **layers)  # type: ignore[arg-type]
    np.savez(folder / ANSWERS_FILE, **answers)  # type: ignore[arg-type]
    (folder / REPORT_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(reports), indent=1))
    manifest = Manifest(
        extractor=networks[0],
        judge=networks[1],
        antisymmetric_judge=judge.antisymmetric,
        calibration=checkpoint.facts["calibration"],
        sha256={path.name: file_hash(path) for path in sorted(folder.iterdir())},
    )
    write_manifest(folder, manifest)
    return reports


def _export(
    name: str,
    module: nn.Module,
    trial: Trial,
    folder: Path,
    compact: bool,
    reports: list[GraphReport],
    answers: dict[str, Array],
) -> Network:
    """Make and try every graph of one network, adding to `reports` and `answers`."""
    master, expected = folder / f"{name}.onnx", embed(module, trial.windows[:, 0])
    ranges = measure_ranges(master, trial.calibration)
    network = Network(
        window_px=(trial.windows.shape[2], trial.windows.shape[3]),
        features=expected.shape[1],
        graph=master.name,
        cpu_graph=master.name,
        tensorrt_precision="float32",
        ranges=ranges,
    )
    paths: dict[tuple[str, Precision], Path] = {("cpu", "float32"): master}
    write_int8_graph(
        master,
        trial.calibration,
        paths.setdefault(("cpu", "int8"), folder / f"{name}.cpu-int8.onnx"),
    )
    for precision in get_args(Precision):
        model = tensorrt_graph(master, precision, ranges)
        if faults := broken_rules(model):
            raise BundleError(f"the {precision} {name} breaks TensorRT's rules: {faults}")
        paths["tensorrt", precision] = folder / f"{name}.tensorrt-{precision}.onnx"
        paths["tensorrt", precision].write_bytes(model.SerializeToString())
    tried = {
        key: _try(name, *key, path, network, trial, expected)
        for key, path in progress(paths.items(), name, len(paths))
    }
    accurate = [report for report, _ in tried.values() if report.accurate]
    if not tried["cpu", "float32"][0].accurate:
        raise BundleError(
            f"the float32 {name} does not agree with torch: {tried['cpu', 'float32'][0]}"
        )
    exact, narrow = tried["cpu", "float32"][0], tried["cpu", "int8"][0]
    cpu = narrow if narrow.accurate and narrow.cpu_ms < CLEARLY_FASTER * exact.cpu_ms else exact
    gpu = [each for each in accurate if each.target == "tensorrt"][-1]
    cpu.default = gpu.default = True
    for (target, precision), path in paths.items():
        unwanted = compact if target == "tensorrt" else precision != cpu.precision
        if unwanted and path != master:
            path.unlink()
    reports += [report for report, _ in tried.values()]
    worst = max(tried[each.target, each.precision][1] for each in (cpu, gpu))
    known = np.linspace(0, len(expected) - 1, MAX_BATCH + 1, dtype=int)
    answers[f"{name}-windows"] = trial.windows[known].astype(np.float16)
    answers[f"{name}-features"] = expected[known]
    answers[f"{name}-tolerance"] = np.array(1.5 * worst + 0.01)
    return msgspec.structs.replace(
        network, cpu_graph=paths["cpu", cpu.precision].name, tensorrt_precision=gpu.precision
    )


def _try(
    name: str,
    target: str,
    precision: Precision,
    path: Path,
    network: Network,
    trial: Trial,
    expected: FloatArray,
) -> tuple[GraphReport, float]:
    """A graph's report, and its largest error on any window."""
    runner = OnnxRunner(path, network, USUAL_BATCH[name])
    features, seconds = runner(trial.windows), []
    for _ in range(100):
        began = time.thread_time()
        runner(trial.windows[: runner.max_batch])
        seconds.append(time.thread_time() - began)
    (reference, wanted), (score, decisions) = trial.decide(expected), trial.decide(features)
    weights = path.with_suffix(".safetensors")
    report = GraphReport(
        name,
        target,
        precision,
        megabytes=round(sum(p.stat().st_size for p in (path, weights) if p.exists()) / 1e6, 2),
        cpu_ms=round(1e3 * min(seconds), 3),
        measure=trial.measure,
        torch_score=round(reference, 4),
        score=round(score, 4),
        changed=round(float(np.mean(decisions != wanted)), 4),
        accurate=reference - score <= trial.tolerance,
    )
    return report, float(relative_errors(features, expected).max())

"""From checkpoints to a checked bundle."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from echosight_export.network_files import (
    REPORT_FILE,
    GraphReport,
    Written,
    copy_network,
    export_network,
    write_tensorrt_graphs,
)
from echosight_export.replacing import whole_bundle
from echosight_export.trained import LOADERS, SETTINGS, Trained
from echosight_export.trials import TRIALS, Trial
from echosight_runtime.data.chip import Sensor
from echosight_runtime.models.bundle import (
    ANSWERS_FILE,
    MANIFEST_FILE,
    Bundle,
    Manifest,
    NetworkName,
    file_hash,
    weights_file,
    write_manifest,
)
from echosight_train.runs import starting_point


@dataclass(frozen=True)
class ExportOptions:
    chips: Path | None = None
    sensor: Sensor = Sensor()  # frozen
    compact: bool = False
    """Leave out TensorRT's graphs, which `export engine` can derive again."""
    trial_windows: int = 880


class Comparison(NamedTuple):
    """A network's score beside the shipped one's, on the same trial."""

    network: NetworkName
    measure: str
    simulated: bool
    score: float
    shipped: float
    worse: bool
    """By more than a graph may lose to rounding."""


class Exported(NamedTuple):
    reports: list[GraphReport]
    comparisons: list[Comparison]


def export_bundle(
    checkpoints: Mapping[NetworkName, Path], out: Path, options: ExportOptions
) -> Exported:
    """Write the bundle whole, or not at all. The shipped networks stand for any not given.

    A network that is in a bundle already is copied, unless there are chips to calibrate it on.
    """
    shipped, written, comparisons = Bundle.load(), {}, []
    paths = {name: starting_point("shipped", name) for name in shipped.networks} | dict(checkpoints)
    with whole_bundle(out, paths.values()) as draft:
        for name, path in paths.items():
            source = _bundle_holding(path, name)
            # The detector is calibrated on scenes, and chips are none.
            if source and (not options.chips or name == "detector"):
                written[name] = copy_network(name, source, draft)
                continue
            trained = LOADERS[name](path)
            if source:
                settings = {key: getattr(source.manifest, key) for key in SETTINGS[name]}
                trained = replace(trained, settings=settings)
            trial = _trial(name, trained, options)
            written[name] = export_network(name, trained, trial, draft)
            if name in shipped.networks and not (source and source.id == shipped.id):
                score = written[name].reports[0].torch_score
                comparisons.append(_beside_shipped(name, score, trained, trial, options))
        if not options.compact:
            for name, each in written.items():
                write_tensorrt_graphs(name, each.network, draft)
        write_shared_files(draft, written)
    return Exported([report for each in written.values() for report in each.reports], comparisons)


def write_shared_files(folder: Path, written: Mapping[NetworkName, Written]) -> None:
    """The known answers, the report, and last the manifest, which vouches for the whole folder."""
    answers: dict[str, Any] = {}
    fields: dict[str, Any] = {}
    for name, each in written.items():
        answers[f"{name}-windows"] = each.known.windows.astype(np.float16)
        answers[f"{name}-features"] = each.known.features
        answers[f"{name}-tolerance"] = each.known.tolerance
        fields |= {name: each.network, **each.settings}
    np.savez(folder / ANSWERS_FILE, **answers)
    reports = [report for each in written.values() for report in each.reports]
    (folder / REPORT_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(reports), indent=1))
    hashes = {path.name: file_hash(path) for path in sorted(folder.iterdir())}
    write_manifest(folder, Manifest(**fields, sha256=hashes))


def _bundle_holding(checkpoint: Path, name: NetworkName) -> Bundle | None:
    bundled = checkpoint.name == weights_file(name) and checkpoint.with_name(MANIFEST_FILE).exists()
    return Bundle.load(checkpoint.parent) if bundled else None


def _trial(name: NetworkName, trained: Trained, options: ExportOptions) -> Trial:
    return TRIALS[name](trained, options.chips, options.sensor, options.trial_windows)


def _beside_shipped(
    name: NetworkName, score: float, trained: Trained, trial: Trial, options: ExportOptions
) -> Comparison:
    shipped = LOADERS[name](starting_point("shipped", name))
    if shipped.window_px != trained.window_px:
        trial = _trial(name, shipped, options)  # the same cases, cut to its own window
    to_beat = trial.score(shipped, shipped).score
    worse = to_beat - score > trial.tolerance
    return Comparison(name, trial.measure, trial.simulated, score, to_beat, worse)

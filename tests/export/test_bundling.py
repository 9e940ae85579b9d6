import shutil
from dataclasses import replace
from typing import get_args

import msgspec
import numpy as np
import onnxruntime
import pytest
import torch
from support import UP, coherence, command, defocused, points, write_classes

import echosight
from echosight_export import bundling
from echosight_export.graph import Graph
from echosight_export.qdq_rules import broken_rules
from echosight_export.ranges import measure_ranges
from echosight_export.tensorrt_graphs import tensorrt_graph
from echosight_export.tracing import write_graph
from echosight_export.trials import TRIALS
from echosight_runtime.models.bundle import SHIPPED, Bundle
from echosight_runtime.models.known_answers import relative_errors
from echosight_train.checkpoint import Checkpoint
from echosight_train.ftl.network import Extractor
from echosight_train.ftl.readout import Embedder
from echosight_train.ftl.recipe import Network
from echosight_train.resnet import Backbone

POOLINGS = ("average", "joined", "bdc", "pyramid", "bdc", "average")


@pytest.mark.parametrize(
    ("backbone", "pooling"), list(zip(get_args(Backbone), POOLINGS, strict=True))
)
def test_every_architecture_exports_with_a_dynamic_batch(tmp_path, backbone, pooling):
    torch.manual_seed(0)
    extractor = Extractor(
        Network(backbone=backbone, pooling=pooling, stages=3, window_px=32, bdc_channels=16)
    )
    for name, weight in extractor.named_parameters():
        if ".bn" in name:  # zero at first, which would hide the residual branches
            torch.nn.init.uniform_(weight, 0.1, 0.5)
    embedder, windows, path = Embedder(extractor), torch.randn(3, 1, 32, 32), tmp_path / "net.onnx"
    write_graph(embedder, "", (1, 32, 32), Checkpoint("ftl", embedder.state_dict(), {}), path)
    session = onnxruntime.InferenceSession(Graph.load(path).model().SerializeToString())
    [features] = session.run(None, {"windows": windows.numpy()})
    assert relative_errors(features, embedder(windows).detach().numpy()).max() < 0.01
    assert broken_rules(tensorrt_graph(path, "int8", measure_ranges(path, windows.numpy()))) == {}


def test_a_bundle_calibrated_on_the_users_chips_works_and_refits_old_galleries(
    tmp_path, fleet, gallery_file, rng
):
    chips = write_classes(tmp_path / "chips", fleet, rng, shots=10)
    done = command(
        "export",
        "bundle",
        "--out",
        tmp_path / "b",
        "--chips",
        chips,
        "--range-direction",
        "up",
        "--trial-windows",
        64,
    )
    assert done.stdout.count("default") == 2 * len(Bundle.load().networks)
    assert len(list((tmp_path / "b").glob("*.tensorrt-*.onnx"))) == 3 * len(Bundle.load().networks)
    assert Bundle.load(tmp_path / "b").id != Bundle.load().id
    sharp = points((64, 96), rng)
    with echosight.Pipeline(bundle=tmp_path / "b") as other:
        assert coherence(other.focus([defocused(sharp)], **UP)[0].image, sharp) > 0.95
        assert (
            other.classify([fleet.chip("dozer", rng)], echosight.Gallery.load(gallery_file))[
                0
            ].nearest
            == "dozer"
        )


def test_a_graph_that_loses_accuracy_is_never_the_default(tmp_path, monkeypatch):
    def badly_calibrated(make):
        return lambda *arguments: replace(
            trial := make(*arguments), calibration=trial.calibration * np.float32(0.01)
        )

    monkeypatch.setitem(TRIALS, "extractor", badly_calibrated(TRIALS["extractor"]))
    checkpoint = shutil.copy(SHIPPED / "extractor.safetensors", tmp_path / "model.safetensors")
    options = bundling.ExportOptions(trial_windows=64, compact=True)
    reports, _ = bundling.export_bundle({"extractor": checkpoint}, tmp_path / "b", options)
    assert [
        each.accurate for each in reports if (each.network, each.precision) == ("extractor", "int8")
    ] == [False] * 2
    chosen = msgspec.structs.asdict(Bundle.load(tmp_path / "b").manifest.extractor)
    assert (chosen["cpu_graph"], chosen["tensorrt_precision"]) == ("extractor.onnx", "float16")

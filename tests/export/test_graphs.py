import subprocess
import sys
from typing import get_args

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import command

from echosight import BackendError
from echosight_export.builder import build_engine
from echosight_export.engines import graph_for_tensorrt
from echosight_export.graph import Graph
from echosight_export.qdq_rules import RULES, broken_rules
from echosight_export.stem import fold_stem
from echosight_export.tensorrt_graphs import tensorrt_graph
from echosight_runtime.models.backends.runner import BATCH_SIZES
from echosight_runtime.models.bundle import Bundle, Precision
from echosight_runtime.models.known_answers import relative_errors

BUNDLE = Bundle.load()
EVERY_GRAPH = pytest.mark.parametrize(
    ("name", "precision"),
    [(name, precision) for name in BUNDLE.networks for precision in get_args(Precision)],
)


def derived(name, precision):
    network = BUNDLE.network(name)
    return tensorrt_graph(BUNDLE.folder / network.graph, precision, network.ranges)


@EVERY_GRAPH
def test_each_graph_keeps_the_rules_and_gives_torchs_answers(name, precision):
    model, known = derived(name, precision), BUNDLE.known_answers(name)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    [features] = session.run(None, {"windows": known.windows})
    assert broken_rules(model) == {}
    assert relative_errors(features, known.features).max() < (0.2 if precision == "int8" else 0.01)
    kinds = {tensor.data_type for tensor in model.graph.initializer}
    assert (TensorProto.FLOAT16 in kinds, TensorProto.INT8 in kinds) == (
        precision == "float16",
        precision == "int8",
    )


@EVERY_GRAPH
def test_tensorrt_rtx_builds_a_real_engine_from_each_graph(tmp_path, name, precision):
    trt = pytest.importorskip("tensorrt_rtx")
    graph = graph_for_tensorrt(BUNDLE, name, precision)
    assert (
        len(build_engine(trt, graph, BUNDLE.network(name), BATCH_SIZES[name], tmp_path / "timings"))
        > 10_000
    )


def test_the_parsers_own_error_is_shown(tmp_path):
    trt, model = pytest.importorskip("tensorrt_rtx"), derived("judge", "float32")
    model.graph.node[1].op_type = "Levitate"
    with pytest.raises(BackendError, match="Levitate"):
        build_engine(
            trt,
            model.SerializeToString(),
            BUNDLE.network("judge"),
            BATCH_SIZES["judge"],
            tmp_path / "timings",
        )


def test_the_engine_command_needs_no_torch_reuses_its_work_and_spares_other_files(tmp_path):
    pytest.importorskip("tensorrt_rtx")
    script = (
        "import sys; sys.modules.update(torch=None, onnxruntime=None)\n"
        "from echosight.cli import main; main()"
    )
    theirs = {"manifest.json": "{}", "judge.engine": "mine", "timings.cache": "mine too"}
    for name, text in theirs.items():
        (tmp_path / name).write_text(text)
    subprocess.run(
        [sys.executable, "-c", script, "export", "engine", "--out", tmp_path], check=True
    )
    assert len(list(tmp_path.glob("*-*.engine"))) == len(BUNDLE.networks)
    assert {name: (tmp_path / name).read_text() for name in theirs} == theirs
    assert "building" not in command("export", "engine", "--out", tmp_path).stderr


def set_constant(model, suffix, change):
    tensor = next(each for each in model.graph.initializer if each.name.endswith(suffix))
    tensor.CopyFrom(
        numpy_helper.from_array(np.asarray(change(numpy_helper.to_array(tensor))), tensor.name)
    )


def first(model, operator):
    return next(node for node in model.graph.node if node.op_type == operator)


def quantise_input(model, node, position):
    restored = helper.make_node(
        "DequantizeLinear", [node.input[position], "windows.scale", "windows.zero"], ["x"]
    )
    node.input[position] = "x"
    model.graph.node.insert(0, restored)


def weights_on_the_wrong_axis(model):
    next(
        node for node in model.graph.node if node.op_type == "QuantizeLinear" and node.attribute
    ).attribute[0].i = 1


def bare_skip(model):
    first(model, "Add").input[1] = first(model, "Add").input[1].removesuffix(".dq")


VIOLATIONS = {
    "types_are_int8": lambda model: set_constant(model, "windows.zero", np.uint8),
    "zero_points_are_zero": lambda model: set_constant(
        model, "windows.zero", lambda zero: zero + np.int8(3)
    ),
    "scales_are_positive": lambda model: set_constant(model, "windows.scale", np.negative),
    "activations_are_per_tensor": lambda model: set_constant(
        model, "windows.scale", lambda scale: [scale] * 4
    ),
    "weights_are_per_output_channel": weights_on_the_wrong_axis,
    "biases_are_float": lambda model: quantise_input(model, first(model, "Conv"), 2),
    "residual_skips_are_quantised": bare_skip,
    "bdc_is_float32": lambda model: quantise_input(model, first(model, "MatMul"), 0),
}


@pytest.mark.parametrize("rule", [rule.__name__ for rule in RULES])
def test_each_rule_catches_its_own_violation_and_no_other(rule):
    model = derived("extractor", "int8")
    VIOLATIONS[rule](model)
    assert list(broken_rules(model)) == [rule]


def test_the_whole_detector_runs_in_int8_on_the_cpu(tmp_path):
    """One layer that is left in float32 takes the layers after it along, at half the speed."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(BUNDLE.folder / BUNDLE.network("detector").cpu_graph, options)
    operators = [node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node]
    assert not {"Conv", "FusedConv", "Add"} & set(operators)
    assert operators.count("DequantizeLinear") == 1


@pytest.mark.parametrize("name", BUNDLE.networks)
def test_a_folded_stem_reads_four_channels_and_gives_the_same_answers(name):
    graph, known = Graph.load(BUNDLE.folder / f"{name}.onnx"), BUNDLE.known_answers(name)
    stem = graph.trunk()[0]
    assert fold_stem(graph, known.windows.shape[-1])
    assert graph.constants[stem.input[1]].shape[1] == 4
    session = onnxruntime.InferenceSession(graph.model().SerializeToString())
    [features] = session.run(None, {"windows": known.windows})
    assert relative_errors(features, known.features).max() < 0.01


def test_a_stem_is_left_alone_if_its_windows_columns_do_not_come_in_fours():
    graph = Graph.load(BUNDLE.folder / "extractor.onnx")
    before = graph.model()
    assert fold_stem(graph, 66) == []
    assert graph.model() == before

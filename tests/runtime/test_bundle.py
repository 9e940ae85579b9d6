import json
import shutil

import numpy as np
import pytest

import echosight
from echosight_runtime.models.bundle import SHIPPED, Bundle
from echosight_runtime.selftest import self_test


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "bundle")


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda folder: (folder / "judge.onnx").write_bytes(b"x"), "judge.onnx is damaged"),
        (lambda folder: (folder / "extractor.safetensors").unlink(), "not a whole bundle"),
        (lambda folder: (folder / "manifest.json").write_text("{"), "manifest.json is damaged"),
        (lambda folder: edit_manifest(folder, antisymmetric_judge=False), "was altered"),
        (lambda folder: edit_manifest(folder, version=99, extractor=None), "newer"),
    ],
)
def test_a_bad_bundle_is_refused_with_the_reason(copy, damage, reason):
    damage(copy)
    with pytest.raises(echosight.BundleError, match=reason):
        echosight.Pipeline(bundle=copy)


def test_a_manifest_saved_again_by_an_editor_is_the_same_bundle(copy):
    edit_manifest(copy)
    assert Bundle.load(copy).id == Bundle.load().id


def test_hard_linked_files_as_installers_make_them_still_load(copy, tmp_path):
    for path in copy.iterdir():
        (tmp_path / path.name).hardlink_to(path)
    with echosight.Pipeline(bundle=copy) as linked:
        assert linked.chain.backend.fallbacks == []


def test_the_shipped_models_are_small_and_pass_the_self_test(pipeline):
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 25e6
    outcome = self_test(pipeline.chain)
    assert [str(check) for check in outcome.checks if not check.passed] == []
    assert {check.name for check in outcome.checks} > set(pipeline.chain.bundle.networks)


def test_a_closed_pipeline_says_so():
    with echosight.Pipeline() as closed:
        pass
    with pytest.raises(echosight.BackendError, match="closed"):
        closed.focus([np.ones((20, 20), "c8")])

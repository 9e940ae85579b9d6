"""`export bundle` loses nothing that was in its folder."""

import shutil
from pathlib import Path

import pytest
from support import ROOT

import echosight
from echosight_export.bundling import ExportOptions, export_bundle
from echosight_export.replacing import whole_bundle
from echosight_runtime.models.bundle import SHIPPED, Bundle

COMPACT = ExportOptions(compact=True)


@pytest.fixture
def earlier(tmp_path):
    return shutil.copytree(ROOT / "tests/frozen/bundle-1", tmp_path / "bundle")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json"])
def test_a_folder_that_is_no_bundle_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text('{"name": "my web app", "version": 1}')
    before = contents(tmp_path)
    for out in (tmp_path, tmp_path / name):
        with pytest.raises(echosight.InputError, match="not a bundle"):
            export_bundle({}, out, COMPACT)
    assert contents(tmp_path) == before


def test_networks_that_did_not_change_are_copied_byte_for_byte(tmp_path):
    export_bundle({}, tmp_path, COMPACT)
    made, shipped = contents(tmp_path), contents(SHIPPED)
    assert made.keys() == shipped.keys()
    assert {name for name in made if made[name] != shipped[name]} <= {"manifest.json"}


def test_only_the_earlier_bundles_own_files_are_replaced_or_removed(earlier):
    theirs = {"notes.txt": b"dive 4", "extractor.pruned.onnx": b"mine"}
    for name, content in theirs.items():
        (earlier / name).write_bytes(content)
    (earlier / "judge.safetensors").chmod(0o600)
    export_bundle({}, earlier, ExportOptions())
    assert (earlier / "judge.tensorrt-int8.onnx").exists()
    export_bundle({}, earlier, COMPACT)
    listed = {"manifest.json", *Bundle.load(earlier).manifest.sha256}
    assert {name: each for name, each in contents(earlier).items() if name not in listed} == theirs
    assert (earlier / "judge.safetensors").stat().st_mode & 0o777 == 0o600


def test_a_users_file_with_a_name_that_the_new_bundle_needs_stops_the_export(earlier):
    (earlier / "extractor.cpu-int8.onnx").write_text("quantised by another tool")
    before = contents(earlier)
    with pytest.raises(echosight.InputError, match=r"cpu-int8\.onnx: is not a file that this"):
        export_bundle({}, earlier, COMPACT)
    assert contents(earlier) == before


def test_an_input_is_never_replaced_but_a_bundle_may_keep_its_own_network(earlier):
    weights, before = earlier / "judge.safetensors", contents(earlier)
    with (
        pytest.raises(echosight.InputError, match="is an input"),
        whole_bundle(earlier, [weights]) as draft,
    ):
        (draft / weights.name).write_text("other weights")
    assert contents(earlier) == before
    export_bundle({"judge": weights}, earlier, COMPACT)
    assert weights.read_bytes() == before[weights.name]
    assert Bundle.load(earlier).network_id("extractor") == Bundle.load().network_id("extractor")


@pytest.mark.parametrize("moves", [0, 2, 5])
def test_a_failure_while_moving_leaves_the_earlier_bundle_whole(earlier, monkeypatch, moves):
    before, real, done = contents(earlier), Path.replace, []

    def failing_once(source, target):
        done.append(target)
        if len(done) == moves + 1:
            [kept] = earlier.glob(".export-*/previous")
            assert contents(kept) == before, "a power cut now would lose the bundle"
            raise OSError(28, "No space left on device")
        return real(source, target)

    monkeypatch.setattr(Path, "replace", failing_once)
    with pytest.raises(OSError, match="No space"):
        export_bundle({}, earlier, COMPACT)
    assert contents(earlier) == before


def test_a_failed_export_leaves_no_folder(tmp_path):
    with pytest.raises(echosight.InputError, match="not an EchoSight checkpoint"):
        export_bundle({"judge": tmp_path / "typo"}, tmp_path / "bundle", COMPACT)
    assert list(tmp_path.iterdir()) == []

import json
import os
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image
from support import ROOT, as_bytes, write_classes
from typer.testing import CliRunner

from echosight import Gallery, InputError
from echosight.cli.enroll import app
from echosight_runtime.daemon.mission_log import MissionLog
from echosight_runtime.data.chip import Sensor
from echosight_runtime.data.records import printable
from echosight_runtime.files.readers import npy
from echosight_runtime.files.review import Review

FROZEN = ROOT / "tests/frozen"


def enroll(*arguments, status=0):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


def review(folder, *entries, **rest):
    """A labels file on the frozen strip, whose three vehicles have these boxes."""
    shutil.copy(FROZEN / "labels-1/strip.png", folder)
    shutil.copy(FROZEN / "gallery-1.gallery", folder / "g")
    boxes = [(40, 60, 80, 100), (100, 220, 140, 260), (70, 370, 110, 410)]
    where = {"source": "strip.png", "origin": {"chip": "strip.png"}}
    labels = [
        {"id": f"strip.png@{n}", "verdict": verdict, "label": label, "box": boxes[n], **where}
        for n, (verdict, label) in enumerate(entries)
    ]
    (folder / "labels.json").write_text(json.dumps({"version": 2, "labels": labels, **rest}))
    return folder / "labels.json", "--add", "--out", folder / "g"


def test_annotated_scenes_are_enrolled_and_a_bad_one_costs_only_itself(tmp_path, fleet, rng):
    (scenes := tmp_path / "site/set").mkdir(parents=True)
    for name in "abcd":
        strip, planted = fleet.strip(1, rng)
        Image.fromarray(as_bytes(strip)).save(scenes / f"{name}.png")
        rows = [f"{n % 2} {p.column / 200} {p.row / 448} 0.2 0.09" for n, p in enumerate(planted)]
        (scenes / f"{name}.txt").write_text("\n".join(rows))
    (scenes / "classes.txt").write_text("lorry\nunknown\n")
    (scenes / "c.txt").write_text("0 .5 .5 .1 .1\n0 .99 .5 .3 .1")
    (scenes / "d.txt").unlink()
    said = enroll(scenes, "--boxes", "--out", tmp_path / "g", status=1)
    assert "c.txt, line 2: the box" in said
    assert "no annotations are left out (1," in said
    gallery = Gallery.load(tmp_path / "g")
    assert gallery.classes == {"lorry": 4}
    assert [len(scene.marks) for scene in gallery.scenes] == [3, 3]
    for path in scenes.glob("?.txt"):
        path.unlink()
    with pytest.raises(InputError, match="has no annotations"):
        enroll(scenes, "--boxes", "--out", tmp_path / "g")
    assert Gallery.load(tmp_path / "g").id == gallery.id


def test_each_verdict_teaches_what_it_says(tmp_path):
    said = enroll(
        *review(tmp_path, ("added", "mine"), ("rejected", "dozer"), ("renamed", "Unknown "))
    )
    assert "'mine' is a new class" in said
    gallery = Gallery.load(tmp_path / "g")
    assert gallery.classes == {"carrier": 3, "dozer": 3, "lorry": 3, "mine": 1}
    [scene] = gallery.scenes
    assert [(mark.kind, mark.label) for mark in scene.marks] == [
        *[("object", "mine"), ("background", None), ("object", None)]
    ]
    assert not scene.reviewed
    enroll(tmp_path / "labels.json", "--add", "--out", tmp_path / "g")
    assert Gallery.load(tmp_path / "g").id == gallery.id


@pytest.mark.parametrize("slip", ["Lorry", "lory", "dozre", "carriers"])
def test_a_slip_becomes_a_class_only_when_it_is_declared(tmp_path, slip):
    arguments = review(tmp_path, ("renamed", slip))
    with pytest.raises(InputError, match=f"'{slip}' would be a new class, but looks like"):
        enroll(*arguments)
    assert (tmp_path / "g").read_bytes() == (FROZEN / "gallery-1.gallery").read_bytes()
    if slip == "lory":
        assert "is a new class" in enroll(*arguments, "--new-class", slip)
        assert "is a new class" in enroll(*review(tmp_path, ("renamed", slip), new_classes=[slip]))


def test_a_scene_that_is_plainly_in_decibels_teaches_without_being_told(tmp_path):
    labels, *options = review(tmp_path, ("added", "mine"))
    grey = np.asarray(Image.open(tmp_path / "strip.png"), np.float32)
    with (tmp_path / "strip.png").open("wb") as stream:
        np.save(stream, 20 * np.log10(grey + 0.01) - 50)
    enroll(labels, *options)
    [example] = [each for each in Gallery.load(tmp_path / "g").examples if each.label == "mine"]
    top, left, rows, columns = example.box
    boxed = example.amplitude[top : top + rows, left : left + columns]
    assert boxed / boxed.max() == pytest.approx(
        grey[60:100, 40:80] / grey[60:100, 40:80].max(), abs=0.01
    )


def test_a_reviewed_file_is_found_though_its_name_is_not_utf8(tmp_path):
    labels, *options = review(tmp_path, ("added", "mine"))
    name = (tmp_path / "strip.png").rename(tmp_path / os.fsdecode(b"caf\xe9.png")).name
    labels.write_text(labels.read_text().replace("strip.png", json.dumps(printable(name))[1:-1]))
    enroll(labels, *options)
    assert Gallery.load(tmp_path / "g").classes["mine"] == 1


def test_a_review_of_a_mission_log_teaches_from_its_stored_strip(tmp_path):
    shutil.copy(FROZEN / "mission-1/mission.sqlite", tmp_path)
    with MissionLog.open(tmp_path / "mission.sqlite") as log:
        contact = next(record for record in log.all_results() if record.detection)
    row, column = contact.detection.row, contact.detection.column
    origin = {"chip": contact.scene_id, "sequence": contact.sequence}
    where = {"source": "mission.sqlite", "origin": origin}
    box = (column - 18, row - 18, column + 18, row + 18)
    entry = {"id": contact.id, "verdict": "renamed", "label": "mine", "box": box, **where}
    lost = entry | {"origin": {"chip": "gone", "sequence": 999}}
    stale = entry | {"origin": {"chip": "of an earlier dive", "sequence": contact.sequence}}
    saved = {"version": 2, "labels": [entry, lost, stale], "reviewed": [where]}
    (tmp_path / "labels.json").write_text(json.dumps(saved))
    said = enroll(tmp_path / "labels.json", "--out", tmp_path / "g", status=1)
    assert "no longer holds the pixels of result 999" in said
    assert "is not the log that was reviewed" in said
    gallery = Gallery.load(tmp_path / "g")
    assert (gallery.classes, [each.reviewed for each in gallery.scenes]) == ({"mine": 1}, [True])
    amplitude, (top, left, rows, columns) = gallery.examples[0].amplitude, gallery.examples[0].box
    assert amplitude[top : top + rows, left : left + columns].max() == 1


def test_a_stack_is_opened_once_for_all_its_verdicts(tmp_path, rng, monkeypatch):
    np.save(tmp_path / "a.npy", stack := rng.random((5, 32, 32)))
    labels = [
        {"id": str(n), "source": "a.npy", "origin": {"chip": f"a.npy#{n}"}, "label": "drum"}
        for n in range(5)
    ]
    (tmp_path / "labels.json").write_text(json.dumps({"version": 2, "labels": labels}))
    monkeypatch.setattr(npy, "read", read := Mock(wraps=npy.read))
    chips = Review.read(tmp_path / "labels.json", Sensor(), pytest.fail).chips()
    assert np.allclose([each.chip.image[:, :] for each in chips], stack)
    assert read.call_count == 1


def test_nothing_but_a_gallery_is_replaced_and_that_is_set_aside(tmp_path, fleet, rng):
    examples = write_classes(tmp_path / "examples", fleet, rng, shots=1, names={"lorry": "unknown"})
    np.savez(tmp_path / "data.npz", pixels=np.ones(3))
    labels, *_ = review(tmp_path, ("confirmed", "lorry"))
    for source, out in [
        (examples, next(examples.glob("*/*.png"))),
        (examples, tmp_path / "data.npz"),
        (labels, labels),
        (examples, examples),
    ]:
        before = out.is_file() and out.read_bytes()
        with pytest.raises(InputError, match=r"not a file|is an input"):
            enroll(source, "--out", out, "--range-direction", "up")
        assert before == (out.is_file() and out.read_bytes())
    (tmp_path / "g").chmod(0o600)
    said = enroll(examples, "--out", tmp_path / "g", "--range-direction", "up", status=1)
    assert "unknown: is not enrolled" in said
    assert list(Gallery.load(tmp_path / "g").classes) == ["carrier", "dozer"]
    assert len(Gallery.load(tmp_path / "g-294a3774.gallery").examples) == 9
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("g*")} == {0o600}

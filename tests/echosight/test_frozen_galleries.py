"""Galleries and labels files of every format version open whole."""

import shutil

import numpy as np
from support import ROOT, command

import echosight
from echosight import Gallery
from echosight_runtime.files.labels import read_labels

FROZEN = ROOT / "tests/frozen"


def test_a_gallery_of_version_1_opens_whole_and_is_saved_whole(pipeline, fleet, rng):
    gallery = Gallery.load(FROZEN / "gallery-1.gallery")
    images, labels = fleet.examples(6, rng)
    with np.load(FROZEN / "gallery-1.gallery") as stored:
        pixels = stored["pixels"]
    for each in (gallery, Gallery.from_bytes(gallery.to_bytes())):
        assert each.id == "294a377441783530"
        assert each.classes == {"carrier": 3, "dozer": 3, "lorry": 3}
        assert len(each.learned) == 9
        assert each.sensor.facts() == gallery.sensor.facts() != {}
        kept = [example.amplitude.ravel() for example in each.examples + each.learned]
        assert np.array_equal(np.concatenate(kept), pixels)
        named = [answer.nearest for answer in pipeline.classify(images, each)]
        assert np.mean(np.equal(named, labels)) > 0.8


def test_a_labels_file_of_version_1_is_enrolled_whole(pipeline, tmp_path):
    shutil.copy(FROZEN / "gallery-1.gallery", tmp_path / "g")
    done = command("enroll", FROZEN / "labels-1/labels.json", "--add", "--out", tmp_path / "g")
    assert "'épave' is a new class" in done.stderr
    gallery = Gallery.load(tmp_path / "g")
    assert gallery.classes == {"carrier": 3, "dozer": 4, "lorry": 3, "épave": 1}
    [strip] = echosight.read(FROZEN / "labels-1/strip.png")
    assert pipeline.classify([strip.image[16:144, :128]], gallery)[0].example == "strip.png@0"


def test_a_gallery_of_version_2_opens_whole_and_still_teaches(pipeline):
    gallery = Gallery.load(FROZEN / "gallery-2.gallery")
    assert gallery.id == Gallery.from_bytes(gallery.to_bytes()).id == "2908718151db73d4"
    assert (gallery.classes, len(gallery.learned)) == ({"carrier": 4, "dozer": 4, "lorry": 3}, 9)
    [scene], [strip] = gallery.scenes, echosight.read(FROZEN / "labels-2/strip.png")
    assert [mark.kind for mark in scene.marks] == ["object", "background", "object", "object"]
    roots = np.sqrt(strip.image / strip.image.max())
    np.testing.assert_allclose(scene.patches[0].roots, roots, atol=1e-3)

    def rejected_score(gallery):
        found = [chip.detection for chip in pipeline.detect(strip, gallery, false_alarms=100)]
        return max([each.score for each in found if abs(each.row - 236) < 15], default=0)

    assert rejected_score(gallery) < rejected_score(None) - 0.1


def test_a_labels_file_of_version_2_is_enrolled_whole(tmp_path):
    labels = FROZEN / "labels-2/labels.json"
    assert [entry.comment for entry in read_labels(labels).labels] == ["", "", "blade à gauche", ""]
    command("enroll", labels, "--out", tmp_path / "g")
    [scene], [then] = (
        Gallery.load(p).scenes for p in (tmp_path / "g", FROZEN / "gallery-2.gallery")
    )
    assert (scene.marks, scene.fingerprint, scene.reviewed) == (then.marks, then.fingerprint, True)

"""Bundles of each version, written by its own code and briefly trained on simulated data."""

import numpy as np
from support import ROOT, UP, clutter, coherence, defocused, points

import echosight
from echosight_runtime.focus.gate import Gate
from echosight_runtime.models.bundle import Bundle
from echosight_runtime.models.known_answers import check_answers

VERSION_1 = ROOT / "tests/frozen/bundle-1"
VERSION_2 = ROOT / "tests/frozen/bundle-2"


def test_a_version_1_bundle_keeps_its_id_and_its_own_networks(gallery, fleet, rng):
    bundle = Bundle.load(VERSION_1)
    assert (bundle.id, bundle.manifest.version) == ("a92fad14144948d2", 1)
    assert bundle.network_id("detector") == Bundle.load().network_id("detector")
    gates = bundle.manifest.gates
    assert (gates.usual, gates.strict) == (Gate(0.8, 0.02), Gate(0.92, 0.02))
    with echosight.Pipeline(VERSION_1, threads=1) as opened:
        backend, sharp = opened.chain.backend, points((64, 96), rng)
        assert backend.extractor(bundle.known_answers("extractor").windows).shape == (17, 24)
        for name in bundle.networks:
            assert check_answers(backend.runner(name), bundle.known_answers(name)).passed
        assert opened.compare([defocused(sharp)], [sharp], **UP) > 0.8
        assert coherence(opened.focus([defocused(sharp)], **UP)[0].image, sharp) > 0.9
        chips, labels = fleet.examples(6, rng)
        named = opened.classify(chips, gallery)
    assert np.mean(np.array([each.nearest for each in named]) == labels) > 0.6
    assert all(0 <= each.confidence <= 1 for each in named)


def test_a_version_2_bundle_keeps_its_id_its_gates_and_its_own_narrow_detector(rng):
    bundle = Bundle.load(VERSION_2)
    assert (bundle.id, bundle.manifest.version) == ("ebc738effd4c2d1c", 2)
    with echosight.Pipeline(VERSION_2, threads=1) as opened:
        backend = opened.chain.backend
        assert opened.chain.loop.gates.usual == Gate(0.75, 0.03)
        for name in ("extractor", "judge", "detector"):
            assert check_answers(backend.runner(name), bundle.known_answers(name)).passed
        assert backend.detector.network.features == 16
        best = opened.detect(scene_with_a_hull(rng), false_alarms=100)
    left, top, right, bottom = max((c.detection for c in best), key=lambda d: d.score).box
    assert (left < 120 < right, top < 86 < bottom) == (True, True)


def test_the_shipped_detector_finds_objects_for_a_version_1_bundle(pipeline, rng):
    scene = scene_with_a_hull(rng)
    with echosight.Pipeline(VERSION_1, threads=1) as opened:
        boxes = [chip.detection.box for chip in opened.detect(scene)]
    assert boxes == [chip.detection.box for chip in pipeline.detect(scene)] != []


def scene_with_a_hull(rng):
    scene = np.abs(clutter((192, 256), rng))
    scene[80:92, 100:140] *= 12
    return scene

"""Bundles that earlier releases wrote, each trained for seconds on simulated data."""

import numpy as np
from support import ROOT, UP, coherence, defocused, points

import echosight
from echosight_runtime.focus.gate import Gate
from echosight_runtime.models.bundle import Bundle
from echosight_runtime.models.known_answers import check_answers

VERSION_1 = ROOT / "tests/frozen/bundle-1"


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

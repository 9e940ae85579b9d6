import math

import numpy as np
import pytest
from pyproj import Geod
from support import UP, clutter

from echosight import Chip, Navigation, SideLooking
from echosight_runtime.detection import cells
from echosight_runtime.detection.scene import Detector
from echosight_simulation.ground import seabed


def centres(chips):
    return [(chip.detection.row, chip.detection.column) for chip in chips]


def test_every_vehicle_is_found_once_wherever_the_bands_meet(pipeline, fleet, rng, monkeypatch):
    strip, planted = fleet.strip(4, rng)
    found = pipeline.detect(strip, **UP)
    assert len(found) == len(planted)
    for each in planted:
        assert min(math.dist(centre, (each.row, each.column)) for centre in centres(found)) < 20
    monkeypatch.setattr(cells, "BAND_PIXELS", 5 * strip.shape[1])
    assert centres(pipeline.detect(strip, **UP)) == centres(found)


def test_speckle_gives_no_more_false_alarms_than_stated(rng):
    scene = Chip(clutter((3000, 3000), rng))
    assert len(Detector().survey(scene).detections) <= 1
    assert 0 < len(Detector(false_alarms=100).survey(scene).detections) <= 900


def test_ripples_and_patches_raise_the_threshold_themselves(pipeline, rng):
    scenes = [clutter((500, 500), rng) * seabed((500, 500), rng) for _ in range(12)]
    assert sum(len(pipeline.detect(scene)) for scene in scenes) <= 3


@pytest.mark.parametrize(("length", "width"), [(10, 6), (40, 16), (300, 30), (260, 130)])
def test_an_object_of_any_size_is_one_contact_with_that_size(pipeline, rng, length, width):
    scene = clutter((900, 900), rng)
    scene[400 : 400 + width, 300 : 300 + length] *= 8
    [chip] = pipeline.detect(scene, range_direction="up", pixel_spacing=(0.5, 1.0))
    found = chip.detection
    assert (
        math.dist((found.row, found.column), (400 + width / 2, 300 + length / 2)) < 2 + length / 10
    )
    assert (found.length_px, found.width_px) == pytest.approx((length, width), abs=4)
    assert (found.length_m, found.width_m) == pytest.approx((length, width / 2), abs=4)


def test_a_two_sided_strip_has_its_nadir_masked_and_both_sides_placed(pipeline, rng):
    strip = np.abs(clutter((600, 1200), rng))
    for row, reach in enumerate(np.linspace(90, 130, 600).astype(int)):
        strip[row, 596 - reach : 604 + reach] *= 9  # the first bottom return
        strip[row, 600 - reach : 600 + reach] *= 0.01
    strip[200:206, 560:564] *= 100  # a fish
    strip[95:105, 195:205] *= 10
    strip[395:405, 995:1005] *= 10
    vehicle = Navigation(latitude=60, longitude=5, heading_deg=90, altitude_m=24)
    geometry = SideLooking(side="both", navigation=vehicle)
    port, starboard = pipeline.detect(
        Chip(strip, range_direction="right", pixel_spacing=0.1, geometry=geometry)
    )
    assert (port.range_direction, starboard.range_direction) == ("left", "right")
    for chip, north_m, east_m in ((port, 32, 20), (starboard, -32, -10)):
        place = chip.detection.position
        bearing, _, distance = Geod(ellps="WGS84").inv(5, 60, place.longitude, place.latitude)
        offset = distance * np.array([np.cos(np.radians(bearing)), np.sin(np.radians(bearing))])
        assert offset == pytest.approx([north_m, east_m], abs=0.3)


@pytest.mark.parametrize(
    "scene", [np.zeros((300, 300)), np.full((300, 300), np.nan), np.ones((3, 3))]
)
def test_an_empty_scene_holds_nothing(pipeline, scene):
    assert pipeline.detect(scene) == []


@pytest.mark.parametrize("scale", [None, "decibels"])
def test_a_real_rippled_seabed_gives_few_alarms(pipeline, data, scale):
    assert len(pipeline.detect(data / "formats/sassed-slc13.png", scale=scale)) <= 5

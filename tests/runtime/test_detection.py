import math
from dataclasses import replace

import numpy as np
import pytest
from pyproj import Geod
from support import UP, clutter

import echosight
from echosight import Chip, InputError, Navigation, SideLooking
from echosight_runtime.data.geometry import Cutout
from echosight_runtime.data.lazy_image import LazyImage
from echosight_runtime.detection import grid, pyramid, search
from echosight_runtime.detection.merging import Boxes, merged, overlaps
from echosight_runtime.detection.scene import Detector
from echosight_simulation.ground import seabed
from echosight_simulation.landscapes.seabed import wreck_site


def centres(chips):
    return [(chip.detection.row, chip.detection.column) for chip in chips]


def boxes(chips):
    return np.array([chip.detection.box for chip in chips]).reshape(-1, 4)


def assert_found(chips, truths, overlap=0.5):
    assert len(chips) == len(truths)
    assert overlaps(np.array(truths, float), boxes(chips)).max(axis=1).min() > overlap


def with_ships(shape, ships, rng):
    """The amplitude of a sea in four looks, with ships 15 dB above it."""
    power = rng.gamma(4, 1 / 4, shape)
    for left, top, right, bottom in ships:
        power[top:bottom, left:right] *= 32
    return np.sqrt(power).astype(np.float32)


def test_every_vehicle_is_found_once(pipeline, fleet, rng):
    strip, planted = fleet.strip(4, rng)
    found = pipeline.detect(strip, **UP)
    assert len(found) == len(planted)
    for each in planted:
        assert min(math.dist(centre, (each.row, each.column)) for centre in centres(found)) < 20
    assert all(0.5 <= chip.detection.score <= 1 for chip in found)


def test_bands_tiles_and_threads_make_no_difference(pipeline, rng, monkeypatch):
    scene = Chip(wreck_site((1101, 803), rng).amplitude)
    whole = pipeline.chain.search(None).objects(scene, -8)
    monkeypatch.setattr(search, "BAND_PIXELS", 37 * 803)
    monkeypatch.setattr(pyramid, "CORE_PX", 320)
    monkeypatch.setattr(pyramid, "TILE_PX", 400)
    with echosight.Pipeline(threads=3, backend="onnxruntime") as threaded:
        pieced = threaded.chain.search(None).objects(scene, -8)
    assert len(whole.logits) > 10
    np.testing.assert_allclose(pieced.logits, whole.logits, atol=1e-3)
    np.testing.assert_allclose(pieced.edges, whole.edges, atol=1e-2)


@pytest.mark.parametrize("turned", [False, True])
def test_a_long_strip_is_read_a_band_at_a_time(pipeline, rng, monkeypatch, turned):
    ships = [(20, 30_000, 28, 30_030), (30, 900, 38, 930)]
    strip = with_ships((33_000, 64), ships, rng)
    strip, read = strip.T if turned else strip, []

    def fetch(rows, columns):
        read.append(strip[rows, columns].size)
        return strip[rows, columns]

    monkeypatch.setattr(search, "BAND_PIXELS", 2**17)
    found = pipeline.detect(Chip(LazyImage(strip.shape, strip.dtype, fetch).as_array()))
    assert_found(found, np.array(ships)[:, [1, 0, 3, 2]] if turned else ships)
    assert max(read) <= 2**17
    assert sum(read) < 1.1 * strip.size


def test_a_scene_past_the_limit_is_refused_unread(pipeline):
    scene = Chip(LazyImage((70_000, 70_000), np.dtype("u1"), None).as_array())
    with pytest.raises(InputError, match="shorter side"):
        list(pipeline.chain.detect(scene, Detector()))


def test_speckle_gives_no_more_false_alarms_than_stated(pipeline, rng):
    scene = Chip(clutter((2500, 2000), rng))
    logits = pipeline.chain.search(None).objects(scene, Detector(100).least_logit).logits
    for false_alarms in (0.05, 1, 10, 100):
        assert (logits >= Detector(false_alarms).least_logit).sum() <= 5 * false_alarms


def test_ripples_and_patches_are_not_objects(pipeline, rng):
    scenes = [clutter((500, 500), rng) * seabed((500, 500), rng) for _ in range(12)]
    assert sum(len(pipeline.detect(scene)) for scene in scenes) <= 2


@pytest.mark.parametrize(("length", "width"), [(10, 6), (40, 16), (300, 30), (260, 130)])
def test_an_object_of_any_size_is_one_contact_with_that_size(pipeline, rng, length, width):
    scene = clutter((900, 900), rng)
    scene[400 : 400 + width, 300 : 300 + length] *= 8
    [chip] = pipeline.detect(scene, range_direction="up", pixel_spacing=(0.5, 1.0))
    found = chip.detection
    assert_found([chip], [(300, 400, 300 + length, 400 + width)])
    close = {"abs": 4, "rel": 0.12}
    assert (found.length_px, found.width_px) == pytest.approx((length, width), **close)
    assert (found.length_m, found.width_m) == pytest.approx((length, width / 2), **close)
    assert found.contrast_db == pytest.approx(18, abs=3)
    assert chip.image.shape[1] > length


def test_close_ships_stay_apart_and_a_coast_hides_none(pipeline, rng):
    ships = [(185, 60, 215, 68), (185, 78, 215, 86), (300, 200, 308, 230), (316, 200, 324, 230)]
    scene = with_ships((320, 400), ships, rng)
    scene[:, :160] *= 3.2
    assert_found(pipeline.detect(scene), ships)


@pytest.mark.parametrize(
    ("stored", "scale"),
    [
        (lambda a: a * 1e-9, None),
        (lambda a: a.astype(float) ** 2 * 1e40, "power"),
        (lambda a: 20 * np.log10(a) - 17, "decibels"),
        (lambda a: 20 * np.log10(a) - 17, None),
        (lambda a: a * np.exp(1j * np.arange(a.shape[1])), None),
    ],
)
def test_gain_and_scale_change_nothing(pipeline, rng, stored, scale):
    ships = [(60, 50, 90, 58), (150, 120, 160, 165)]
    scene = with_ships((220, 260), ships, rng)
    plain = pipeline.detect(scene)
    assert_found(plain, ships)
    assert boxes(pipeline.detect(stored(scene), scale=scale)) == pytest.approx(
        boxes(plain), abs=0.5
    )


@pytest.mark.parametrize("fill", [0, 255, np.nan, "masked"])
def test_a_border_is_no_object(pipeline, rng, fill):
    ships = [(150, 150, 180, 158)]
    scene = (40 * with_ships((300, 400), ships, rng)).clip(0, 255).round()
    rows, columns = np.indices(scene.shape)
    border = (rows + columns < 170) | (columns > 330)
    scene = np.ma.array(scene, mask=border) if fill == "masked" else np.where(border, fill, scene)
    assert_found(pipeline.detect(scene), ships)


def test_a_hint_of_size_lowers_only_the_scores_of_objects_far_from_it(pipeline, rng):
    scene = with_ships((400, 400), [(60, 50, 76, 56), (150, 220, 330, 260)], rng)
    plain, hinted = (
        [chip.detection.score for chip in pipeline.detect(scene, object_px=hint)]
        for hint in (None, 16)
    )
    assert hinted[0] == plain[0]
    assert hinted[1] < plain[1]


def test_a_two_sided_strip_has_its_water_ignored_and_both_sides_placed(pipeline, rng):
    strip = np.abs(clutter((600, 1200), rng))
    for row, reach in enumerate(np.linspace(90, 130, 600).astype(int)):
        strip[row, 596 - reach : 604 + reach] *= 9  # the first bottom return
        strip[row, 600 - reach : 600 + reach] *= 0.01
    strip[200:216, 560:568] *= 100  # a fish
    strip[95:105, 195:205] *= 10
    strip[395:405, 995:1005] *= 10
    vehicle = Navigation(latitude=60, longitude=5, heading_deg=90, altitude_m=24)
    geometry = SideLooking(side="both", navigation=vehicle)
    scene = Chip(strip, range_direction="right", pixel_spacing=0.1, geometry=geometry)
    port, starboard = pipeline.detect(scene)
    assert (port.range_direction, starboard.range_direction) == ("left", "right")
    for chip, north_m, east_m in ((port, 32, 20), (starboard, -32, -10)):
        place = chip.detection.position
        bearing, _, distance = Geod(ellps="WGS84").inv(5, 60, place.longitude, place.latitude)
        offset = distance * np.array([np.cos(np.radians(bearing)), np.sin(np.radians(bearing))])
        assert offset == pytest.approx([north_m, east_m], abs=0.3)
    window = replace(scene, image=strip[:, 300:], geometry=Cutout(geometry, scene, 0, 300))
    [alone] = pipeline.detect(window)
    assert (alone.range_direction, round(alone.detection.column, -1)) == ("right", 700)
    with pytest.raises(InputError, match="range_direction"):
        pipeline.detect(replace(scene, range_direction=None))


@pytest.mark.parametrize(
    "scene",
    [
        np.zeros((300, 300)),
        np.full((300, 300), np.nan),
        np.full((90, 70), 255, np.uint8),
        np.ones((3, 3)),
        np.ones((1, 500)),
    ],
)
def test_an_empty_scene_holds_nothing(pipeline, scene):
    assert pipeline.detect(scene) == []


def test_the_codes_that_cells_are_taught_decode_to_their_boxes():
    truths = np.array([[10, 12, 19, 18], [22, 12, 31, 18], [40, 50, 130, 75]], float)
    wanted = grid.targets((16, 20), np.vstack([truths, [0, 100, 120, 120]]))
    rows, columns = np.nonzero(wanted.centrality == 1)
    taught = grid.decoded(wanted.codes[rows, columns], rows, columns)
    assert np.unique(taught.round(3), axis=0) == pytest.approx(truths)
    assert wanted.centrality[14, 7] == -1  # rather too long for this level


def test_repeats_and_parts_are_merged_and_neighbours_are_not():
    edges = np.array([[0, 0, 100, 40], [4, 0, 104, 40], [10, 10, 30, 30], [0, 44, 100, 84]], float)
    objects = merged(Boxes(edges, np.array([2.0, 2.0, 1.0, 0.5])), least_logit=0)
    assert objects.edges.tolist() == [[2, 0, 102, 40], [0, 44, 100, 84]]
    assert objects.logits.tolist() == [2, 0.5]


def test_a_box_round_a_car_park_hides_none_of_its_cars():
    cars = [[20 * bay, 10, 20 * bay + 10, 30] for bay in range(1, 7)]
    logits = np.array([3, 3, 3, 3, 1, 1, 2.0])
    objects = merged(Boxes(np.array([*cars, [0, 0, 200, 90]], float), logits), least_logit=0)
    assert sorted(objects.edges.tolist()) == cars


@pytest.mark.parametrize("scale", [None, "decibels"])
def test_a_real_rippled_seabed_gives_few_alarms(pipeline, data, scale):
    assert len(pipeline.detect(data / "formats/sassed-slc13.png", scale=scale)) <= 5

import numpy as np
import pytest
from support import clutter, coherence, defocused, points

from echosight_runtime.data.chip import Chip
from echosight_runtime.data.lazy_image import LazyImage
from echosight_runtime.errors import InputError
from echosight_runtime.focus.scene.corrected import cross_faded
from echosight_runtime.focus.scene.large import focus_scene
from echosight_runtime.focus.scene.sections import BAND_LINES, FADE_PX, SECTION_PX, WINDOW_PX
from echosight_simulation.motion import scene_blurred


@pytest.fixture
def refocus(pipeline):
    def run(image, direction="up", threads=2):
        return focus_scene(Chip(image, range_direction=direction), pipeline.chain.loop, threads)

    return run


def strip(rng, shape=(48, 5000)):
    return points(shape, rng, count=shape[0] * shape[1] // 400).astype("c8")


def test_a_long_blur_comes_out_with_no_step_where_sections_meet(refocus, rng):
    sharp = strip(rng)
    image = refocus(defocused(sharp, 300)).image[:, :]
    pieces = [np.s_[:, left : left + 100] for left in range(200, 4700, 100)]
    matches = np.array(
        [np.vdot(sharp[at], image[at]) / np.vdot(sharp[at], sharp[at]) for at in pieces]
    )
    assert np.abs(matches).min() > 0.9
    assert np.abs(np.diff(matches)).max() < 0.06


def test_it_is_read_in_bounded_pieces_and_follows_range(refocus, rng):
    sharp, sizes = strip(rng, (700, 2700)), []
    blurred = scene_blurred(sharp, "range-varying", rng)

    def fetch(rows, columns):
        sizes.append(blurred[rows, columns].size)
        return blurred[rows, columns]

    focused = refocus(LazyImage(blurred.shape, blurred.dtype, fetch))
    image = focused.image[:, :]
    assert max(sizes) <= BAND_LINES * WINDOW_PX
    assert (focused.method, focused.phase.shape[:2]) == ("range-model", (2, 8))
    assert min(coherence(image[band], sharp[band]) for band in np.split(np.arange(700), 7)) > 0.93


def test_pixels_depend_neither_on_the_window_read_nor_on_threads_nor_on_the_axes(refocus, rng):
    blurred = defocused(strip(rng))
    whole, part = refocus(blurred).image[:, :], np.s_[7:31, 1500:3111]
    np.testing.assert_array_equal(refocus(blurred, threads=1).image[part], whole[part])
    turned = refocus(blurred.T, None)
    assert turned.azimuth_axis == 0
    np.testing.assert_array_equal(turned.image[:, :].T, whole)


def test_an_array_in_memory_gets_the_same_pixels_as_a_file_would(refocus, pipeline, rng):
    blurred = defocused(strip(rng))
    [focused] = pipeline.focus([blurred], range_direction="up")
    np.testing.assert_array_equal(focused.image, refocus(blurred).image[:, :])


def test_a_sharp_scene_is_its_own_result(refocus, rng):
    sharp = strip(rng)
    assert refocus(sharp).image is sharp


def test_a_sharp_stretch_of_a_blurred_scene_is_left_alone(refocus, rng):
    sharp = strip(rng, (48, 5 * SECTION_PX))
    given = np.hstack([defocused(sharp)[:, : 2 * SECTION_PX], sharp[:, 2 * SECTION_PX :]])
    image = refocus(given).image[:, :]
    assert coherence(image[:, :SECTION_PX], sharp[:, :SECTION_PX]) > 0.97
    np.testing.assert_array_equal(image[:, -SECTION_PX:], sharp[:, -SECTION_PX:])


def test_bare_ground_takes_the_error_of_its_neighbours(refocus, rng):
    sharp = np.hstack([strip(rng, (48, 2800)), clutter((48, 4000), rng)])
    image = refocus(defocused(sharp)).image[:, :]
    assert coherence(image[:, -1500:], sharp[:, -1500:]) > 0.95


def test_gaps_and_borders_stay_what_they_were(refocus, rng):
    sharp = strip(rng, (48, 8000))
    given = defocused(sharp) * np.float32(1e12)
    given[:, :300], given[5, 700], given[:, 4000:] = 0, np.nan, np.nan
    focused = refocus(given)
    image = focused.image[:, :]
    assert focused.missing_pixels == 1 + 48 * 4000
    assert not image[:, :300].any()
    np.testing.assert_array_equal(np.isnan(image), np.isnan(given))
    assert coherence(image[:, 800:3900] / 1e12, sharp[:, 800:3900]) > 0.95


def test_what_cannot_be_refocused_says_why(refocus):
    assert "magnitude" in refocus(np.ones((20, 3000))).reason
    assert "8 pixels in range" in refocus(np.ones((4, 3000), "c8")).reason
    assert refocus(np.zeros((20, 3000), "c8")).rounds == 0
    with pytest.raises(InputError, match="every pixel is NaN"):
        refocus(np.full((20, 3000), np.nan, "c8"))


def test_fading_between_unrelated_speckle_leaves_no_dark_seam(rng):
    one, other = clutter((2000, FADE_PX), rng), clutter((2000, FADE_PX), rng)
    power = np.mean(np.abs(cross_faded(one, other)) ** 2, axis=0) / np.mean(np.abs(one) ** 2)
    np.testing.assert_allclose(power, 1, atol=0.1)

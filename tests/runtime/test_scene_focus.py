import numpy as np
import pytest
from numba.core.errors import TypingError
from scipy import fft
from support import UP, clutter, coherence, defocused, points

from echosight import Pipeline
from echosight_runtime.focus.aperture import measure_aperture
from echosight_runtime.focus.chips import refocus_image
from echosight_runtime.focus.correction import Correction
from echosight_runtime.focus.refocus import refocus_chip
from echosight_runtime.focus.scene.basis import frequency_terms
from echosight_runtime.focus.scene.blocks import Blocks, correct_blocks
from echosight_runtime.focus.scene.likelihood import line_cost
from echosight_runtime.focus.scene.lines import cut_lines
from echosight_runtime.focus.scene.lone_point import lone_point
from echosight_runtime.focus.scene.phase_error import PhaseError
from echosight_runtime.focus.tiling import choose_tiles
from echosight_simulation.ground import speckle
from echosight_simulation.motion import scene_blurred
from echosight_simulation.stripmap import strehl_ratio, wandering_strip


def cropped_pair(kind, rng, shape=(128, 640), count=300):
    """Blurred and then cut, so that neither image is periodic."""
    sharp = points(shape, rng, count).astype("c8")
    cut = np.s_[:, shape[1] // 16 : -shape[1] // 16]
    return sharp[cut], scene_blurred(sharp, kind, rng)[cut]


def inner_coherence(first, second):
    """Away from the ends, beyond which a blur has thrown some energy."""
    margin = first.shape[1] // 6
    return coherence(first[:, margin:-margin], second[:, margin:-margin])


@pytest.mark.parametrize("kind", ["speed", "drift", "wander", "jitter", "vibration"])
def test_an_error_of_any_kind_comes_out_without_moving_the_scene(pipeline, rng, kind):
    sharp, blurred = cropped_pair(kind, rng)
    [focused] = pipeline.focus([blurred], **UP)
    assert inner_coherence(focused.image, sharp) > 0.96 > inner_coherence(blurred, sharp)
    assert focused.phase.shape == (1, 1, sharp.shape[1])
    assert focused.confidence > 0.9


def test_a_blur_of_hundreds_of_pixels_comes_out(pipeline, rng):
    sharp = points((64, 2048), rng, count=200, strength=40)
    [focused] = pipeline.focus([defocused(sharp, 1500)[:, 128:-128]], **UP)
    assert focused.method == "whole-aperture"
    ours, true = (np.abs(each).max(axis=1) for each in (focused.image, sharp[:, 128:-128]))
    assert np.median(ours / true) > 0.9


@pytest.mark.parametrize("strength", [300, 3000])
def test_a_lone_bright_reflector_is_focused(pipeline, rng, strength):
    sharp = points((96, 320), rng, count=1, strength=strength)
    [focused] = pipeline.focus([defocused(sharp, 20)], **UP)
    assert coherence(focused.image, sharp) > 0.98


@pytest.mark.parametrize(("columns", "lone"), [([100], True), ([100, 131], False)])
def test_two_points_in_a_line_are_not_taken_for_one(rng, columns, lone):
    image, rows = speckle((16, 300), rng).astype("c8"), np.arange(16)
    image[5, columns] = 500
    lines = cut_lines(defocused(image), np.ones(300, "c8"), rows, 0 * rows, 300, 384)
    assert (lone_point(lines) is not None) == lone


def test_the_reported_phase_is_the_vibration_that_was_put_in(pipeline, rng):
    sharp = points((96, 512), rng, count=200)
    vibration = 0.9 * np.cos(2 * np.pi * 37 * fft.fftfreq(512))
    [focused] = pipeline.focus([fft.ifft(fft.fft(sharp) * np.exp(1j * vibration))], **UP)
    in_band = np.s_[128:-128]
    assert np.std((focused.phase[0, 0] - fft.fftshift(vibration))[in_band]) < 0.15


def test_an_error_that_changes_with_range_is_one_smooth_model(pipeline, rng):
    sharp, blurred = cropped_pair("range-varying", rng, (256, 384), count=500)
    [focused] = pipeline.focus([blurred], **UP)
    assert (focused.method, focused.phase.shape[:2]) == ("range-model", (1, 4))
    for band in np.split(np.arange(256), 8):
        assert inner_coherence(focused.image[band], sharp[band]) > 0.95


def test_a_narrow_image_whose_blur_grows_with_range_is_followed(pipeline, rng):
    sharp = points((256, 96), rng, count=120)
    blurred = np.vstack([defocused(sharp[row : row + 1], row / 2 - 64) for row in range(256)])
    [focused] = pipeline.focus([blurred], **UP)
    assert focused.phase.shape[1] > 1
    assert coherence(focused.image, sharp) > 0.92 > coherence(blurred, sharp) + 0.15


def test_stones_regain_their_peaks_under_a_swaying_track(pipeline, rng):
    truth, blurred = wandering_strip((96, 640), 0.025, rng)
    [focused] = pipeline.focus([blurred], **UP)
    one_phase = refocus_chip(blurred, pipeline.chain.loop)
    assert (focused.method, focused.phase.shape[0] > 1) == ("track-model", True)
    global_ratio = strehl_ratio(one_phase.image if one_phase else blurred, truth)
    assert strehl_ratio(focused.image, truth) > max(0.88, global_ratio + 0.2)


def test_a_moving_object_is_refocused_and_the_sharp_scene_round_it_is_not_touched(pipeline, rng):
    still, mover = points((256, 512), rng, count=400, strength=40), np.zeros((256, 512), "c8")
    mover[100:124, 224:288] = points((24, 64), rng, count=24, strength=20)
    still[64:160, 160:352] = clutter((96, 192), rng)
    given = (still + defocused(mover)).astype("c8")
    [focused] = pipeline.focus([given], **UP)
    there = np.s_[100:124, 224:288]
    before, after = (coherence(x[there], (still + mover)[there]) for x in (given, focused.image))
    assert after > before + 0.2
    assert coherence(focused.image[200:], given[200:]) > 0.999


@pytest.mark.parametrize("count", [0, 1, 300])
def test_a_sharp_scene_is_left_exactly_as_it_was(pipeline, rng, count):
    sharp = points((128, 600), rng, count).astype("c8")
    [focused] = pipeline.focus([sharp], **UP)
    np.testing.assert_array_equal(focused.image, sharp)


def test_estimators_that_are_chosen_by_name_run_alone(rng):
    _, blurred = cropped_pair("drift", rng)
    with Pipeline(estimators=["pga-classic"], threads=1) as pipeline:
        assert pipeline.focus([blurred], **UP)[0].method in ("pga-classic", "none")


def test_a_strided_image_is_refocused_as_its_copy_is_and_never_reaches_a_kernel(pipeline, rng):
    image = defocused(points((64, 96), rng), 60).astype("c8")[::-1]
    strided, copied = (refocus_image(each, pipeline.chain.loop) for each in (image, image.copy()))
    np.testing.assert_array_equal(strided.image, copied.image)
    with pytest.raises(TypingError, match="contiguous"):
        measure_aperture(image, np.ones(96, "c8"), choose_tiles(image.copy()))


def test_the_gradient_of_the_cost_is_its_slope(rng):
    image, rows = defocused(points((20, 120), rng, count=40), 10), np.arange(20)
    lines = cut_lines(image, np.ones(120, "c8"), rows, 0 * rows, 120, 128)
    basis, common = frequency_terms(lines.energy, 3)[2:], np.zeros(128)
    step = 0.01 * rng.normal(size=(3, 32))
    more, here, less = (line_cost(lines, common, basis, sign * step) for sign in (1, 0, -1))
    slopes = (here.term_gradient * step).sum(axis=0)
    np.testing.assert_allclose((more.of_lines - less.of_lines) / 2, slopes, atol=0.01)
    assert np.abs(slopes).max() > 0.1


@pytest.mark.parametrize("knots", [1, 7])
def test_a_model_that_is_level_along_the_track_is_one_filter(rng, knots):
    image = np.pad(points((21, 67), rng), [(0, 0), (32, 32)]).astype("c8")
    bins = 160 if knots == 1 else 64
    quadratic = np.linspace(-0.5, 0.5, bins, endpoint=False)[None] ** 2 - 0.035
    flat, parameters = np.full(bins, 1 / bins), np.full((knots, 1, 1), 30.0)
    error = PhaseError(np.zeros(bins, "f4"), flat, quadratic, parameters)
    corrected = error.removed_from(image, np.ones(131, "c8"), np.arange(21.0))
    assert np.linalg.norm(corrected - defocused(image, -30)) < 0.02 * np.linalg.norm(image)


def test_blocks_with_one_phase_join_as_if_there_were_no_blocks(rng):
    image = np.pad(points((64, 192), rng), [(0, 0), (32, 32)])
    phase = Correction(30 * (np.fft.fftfreq(64) ** 2 - 0.035), "", 1, 1, 1)
    blocks = Blocks(np.array([0]), np.arange(0, 193, 32), {(along, 0): phase for along in range(7)})
    assert coherence(correct_blocks(image, blocks), defocused(image, -30)) > 0.999

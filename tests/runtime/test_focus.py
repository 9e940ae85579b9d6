import numpy as np
import pytest
from scipy import fft
from support import UP, clutter, coherence, defocused, points

import echosight
from echosight_runtime.focus.aperture import measure_aperture
from echosight_runtime.focus.carrier import measure_carrier
from echosight_runtime.focus.estimators import ESTIMATORS, named_estimators
from echosight_runtime.focus.phase import without_shift
from echosight_runtime.focus.shortlist import shortlist
from echosight_runtime.focus.tiling import choose_tiles
from echosight_simulation.ground import smooth_field, speckle
from echosight_simulation.imaging import Sensor, through_aperture


@pytest.fixture
def sharp(rng):
    return points((64, 96), rng)


def _aperture(centred):
    return measure_aperture(centred, np.ones(centred.shape[1], "c8"), choose_tiles(centred))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_estimator_alone_removes_a_quadratic_blur(sharp, name):
    with echosight.Pipeline(threads=1, estimators=[name]) as alone:
        [focused] = alone.focus([defocused(sharp)], **UP)
    assert focused.method == name
    assert coherence(focused.image, sharp) > 0.93


def test_each_row_of_proposals_is_its_estimators_whatever_the_order_asked(sharp):
    frequency = fft.fftfreq(96)
    cubic = fft.ifft(fft.fft(defocused(sharp)) * np.exp(120j * (frequency**2 - 0.1) * frequency))
    aperture = _aperture(cubic.astype("c8"))
    estimators = named_estimators(["map-drift", "quadratic", "pga", "likelihood"])
    rows = dict(zip(estimators, estimators(aperture), strict=True))
    assert list(rows) == ["likelihood", "quadratic", "pga", "map-drift"]
    truth = without_shift((60 * frequency**2 + 120 * frequency**3).astype("f4"), aperture.weight)
    misses = {name: aperture.rms(row - truth) for name, row in rows.items()}
    assert max(misses["likelihood"], misses["pga"], misses["map-drift"]) < 0.25
    assert misses["quadratic"] > 0.5  # one term cannot follow the cubic


def test_only_distinct_proposals_that_sharpen_about_as_much_as_any_before_reach_the_judge(sharp):
    aperture = _aperture(defocused(sharp))
    right = without_shift((60 * fft.fftfreq(96) ** 2).astype("f4"), aperture.weight)
    steps = np.outer([0.01, -1, 0.8, 1, 1.02, 0.4], right).astype("f4")
    assert shortlist(aperture, steps).tolist() == [2, 3]


def test_fast_vibration_is_removed_though_no_polynomial_follows_it(pipeline, sharp):
    shaken = fft.ifft(fft.fft(sharp) * np.exp(1j * np.cos(2 * np.pi * 9 * fft.fftfreq(96))))
    [focused] = pipeline.focus([shaken.astype("c8")], **UP)
    assert focused.method == "pga"
    assert coherence(focused.image, sharp) > 0.9 > coherence(shaken, sharp) + 0.1


@pytest.mark.parametrize("decibels", [30, 45, 60])
def test_a_lone_reflector_is_focused_and_then_left_alone(pipeline, rng, decibels):
    scenes = [speckle((64, 96), rng) for _ in range(6)]
    for scene in scenes:
        scene[rng.integers(20, 44), rng.integers(36, 60)] += 10 ** (decibels / 20)
    taper = 1 - 0.7 * np.sin(np.pi * fft.fftfreq(96)) ** 2
    truths = [fft.ifft(fft.fft(scene) * taper).astype("c8") for scene in scenes]
    results = pipeline.focus([defocused(truth, 25) for truth in truths], **UP)
    assert min(map(coherence, (focused.image for focused in results), truths)) > 0.98
    assert {focused.method for focused in pipeline.focus(truths, **UP)} == {"none"}


def test_the_shadow_estimator_needs_no_bright_point(rng):
    lit = np.where(smooth_field((80, 96), 5, rng) > 0.5, 0.08, 1)
    image = defocused(through_aperture(speckle((80, 96), rng) * lit, Sensor(taper=0.6)), 40)
    aperture = _aperture(image)
    truth = without_shift((40 * fft.fftfreq(96) ** 2).astype("f4"), aperture.weight)
    assert aperture.rms(truth) > 1.2
    assert aperture.rms(ESTIMATORS["shadow"](aperture) - truth) < 0.25


def test_the_result_describes_the_correction(pipeline, sharp):
    blurred = defocused(sharp) * np.exp(2j * np.pi * 0.25 * np.arange(96)).astype("c8")
    [focused] = pipeline.focus([blurred], **UP)
    assert focused.phase.shape == (1, 1, 96)
    assert focused.rounds >= 1
    assert focused.confidence > 0.9
    assert focused.correction_rad == pytest.approx(2.1, abs=0.5)
    redone = fft.ifft(fft.fft(blurred) * np.exp(-1j * fft.ifftshift(focused.phase[0, 0])))
    assert coherence(redone, focused.image) > 0.98


@pytest.mark.parametrize("shape", [(65, 97), (97, 65), (24, 50), (130, 200)])
def test_any_shape_is_refocused_without_a_shift(pipeline, rng, shape):
    sharp = points(shape, rng, count=shape[0] // 3)
    [focused] = pipeline.focus([defocused(sharp)], **UP)
    assert coherence(focused.image, sharp) > 0.95


@pytest.mark.parametrize(("centre", "drift"), [(0.375, 0), (-0.5, 0), (0.1, 0.007), (0, -0.012)])
def test_an_offset_or_drifting_spectrum_is_focused_and_put_back(pipeline, sharp, centre, drift):
    position = np.arange(96) - 47.5
    carrier = np.exp(2j * np.pi * (centre + drift * position / 2) * position).astype("c8")
    assert measure_carrier(sharp * carrier).drift == pytest.approx(drift, abs=4e-4)
    [focused] = pipeline.focus([defocused(sharp) * carrier], **UP)
    assert coherence(focused.image, sharp * carrier) > 0.95


@pytest.mark.parametrize(
    ("width", "drift"), [(64, 0.002), (96, 0.001), (96, -0.002), (200, 0.0005)]
)
def test_a_slowly_drifting_spectrum_is_followed(pipeline, rng, width, drift):
    carrier = np.exp(1j * np.pi * drift * (np.arange(width) - width / 2) ** 2).astype("c8")
    truths = [points((64, width), rng) for _ in range(8)]
    results = pipeline.focus([defocused(truth) * carrier for truth in truths], **UP)
    pairs = zip(results, truths, strict=True)
    assert np.mean([coherence(focused.image, truth * carrier) for focused, truth in pairs]) > 0.97


def test_blurred_objects_seldom_pass_for_a_drift(rng):
    chips = [defocused(points((64, 96), rng)) for _ in range(100)]
    assert sum(abs(measure_carrier(chip).drift) > 3e-4 for chip in chips) <= 3


def test_one_small_object_in_a_large_chip_is_focused(pipeline, rng):
    sharp = clutter((300, 400), rng)
    sharp[200:216, 250:310] += points((16, 60), rng, count=6, strength=30)
    [focused] = pipeline.focus([defocused(sharp)], **UP)
    assert coherence(focused.image[200:216, 240:320], sharp[200:216, 240:320]) > 0.93


@pytest.mark.parametrize(("make", "max_changed"), [(points, 0), (speckle, 2), (clutter, 3)])
def test_sharp_chips_and_nearly_all_speckle_come_back_exactly(pipeline, rng, make, max_changed):
    chips = [make((64, 64), rng) for _ in range(100)]
    pairs = zip(chips, pipeline.focus(chips, **UP), strict=True)
    kept = [(chip, focused) for chip, focused in pairs if focused.method == "none"]
    assert len(kept) >= 100 - max_changed
    for chip, focused in kept:
        assert (focused.rounds, focused.phase.any()) == (0, False)
        np.testing.assert_array_equal(focused.image, chip)


@pytest.mark.parametrize("value", [0, 3 + 1j])
def test_an_empty_chip_is_unchanged_and_unknown(pipeline, gallery, value):
    [result] = pipeline.process([np.full((64, 64), value, "c8")], gallery)
    assert (result.focused.image == value).all()
    assert (result.prediction.label, result.prediction.reason) == (None, "the chip is empty")


def test_zero_borders_change_nothing_and_stay_zero(pipeline, sharp):
    plain, bordered = pipeline.focus([defocused(sharp), np.pad(defocused(sharp), 30)], **UP)
    np.testing.assert_allclose(bordered.image, np.pad(plain.image, 30), atol=1e-4)


def test_missing_pixels_are_reported_and_all_missing_fails_only_that_chip(pipeline, sharp):
    holed = defocused(sharp)
    holed[3, 4], holed[50, 9] = np.nan, np.inf
    lost, kept = pipeline.focus([holed * np.nan, holed], **UP)
    assert "every pixel is NaN" in lost.error
    assert (kept.missing_pixels, kept.error) == (2, None)
    assert np.isnan(kept.image[3, 4])
    assert coherence(np.where(np.isfinite(kept.image), kept.image, 0), sharp) > 0.95


def _read_only(image):
    image.flags.writeable = False
    return image


@pytest.mark.parametrize(
    ("change", "gain"),
    [
        (lambda image: image * np.float32(1e-12), 1e-12),
        (lambda image: image * np.float32(1e12), 1e12),
        (lambda image: image.astype("c16") * 1e-200, 1e-200),
        (lambda image: image.astype(">c8"), 1),
        (np.asfortranarray, 1),
        (_read_only, 1),
    ],
)
def test_gain_and_memory_layout_do_not_matter(pipeline, sharp, change, gain):
    plain, changed = pipeline.focus([defocused(sharp), change(defocused(sharp))], **UP)
    np.testing.assert_allclose(changed.image / gain, plain.image, atol=0.02)


@pytest.mark.parametrize(
    ("turn", "direction"),
    [
        (np.flipud, "down"),
        (np.fliplr, "up"),
        (np.transpose, "left"),
        (lambda a: np.rot90(a, -1), "right"),
    ],
)
def test_a_turned_scene_gives_the_turned_answer(pipeline, sharp, turn, direction):
    [plain] = pipeline.focus([defocused(sharp)], **UP)
    [turned] = pipeline.focus([turn(defocused(sharp))], range_direction=direction)
    np.testing.assert_allclose(turned.image, turn(plain.image), atol=1e-3)


def test_with_no_direction_the_blurred_axis_is_found(pipeline, sharp):
    across, down = pipeline.focus([defocused(sharp), defocused(sharp).T])
    assert (across.azimuth_axis, down.azimuth_axis) == (1, 0)
    assert coherence(down.image, sharp.T) > 0.95


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (np.abs, "magnitude"),
        (lambda image: echosight.Chip(image, geocoded=True), "geocoded"),
        (lambda image: image[:5, :5], "needs"),
    ],
)
def test_what_cannot_be_refocused_says_why(pipeline, sharp, make, reason):
    [focused] = pipeline.focus([make(defocused(sharp))], **UP)
    assert focused.method == "none"
    assert reason in focused.reason


@pytest.mark.parametrize("form", [np.asarray, np.abs])
def test_the_judge_prefers_the_sharp_image_and_is_exactly_antisymmetric(pipeline, sharp, form):
    one, other = form(defocused(sharp, 25)) * 7, form(sharp)
    better, worse, same = pipeline.compare([one, other, one], [other, one, one], **UP)
    assert better > 0.9
    assert better + worse == pytest.approx(1, abs=1e-6)
    assert same == pytest.approx(0.5, abs=1e-6)


def test_the_judge_refuses_sharpened_speckle_that_entropy_approves(pipeline, rng):
    plain = [clutter((64, 64), rng) for _ in range(30)]
    apertures = [_aperture(chip) for chip in plain]
    phases = [ESTIMATORS["pga-classic"](aperture) for aperture in apertures]
    fitted = [
        fft.ifft(fft.fft(chip) * np.exp(-1j * p)) for chip, p in zip(plain, phases, strict=True)
    ]
    assert np.mean(np.abs(fitted) ** 4) > np.mean(np.abs(plain) ** 4)
    assert np.mean(pipeline.compare(plain, fitted, **UP) < 0.5) > 0.8


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p, chip: p.focus([np.zeros((8, 8, 3))]), r"chip 0: shape \(8, 8, 3\)"),
        (lambda p, chip: p.focus(chip), "list of chips"),
        (lambda p, chip: p.focus([chip], range_direction="north"), "up, down, left, right"),
        (lambda p, chip: p.focus([chip], pixel_spacing=-1), "pixel_spacing"),
        (lambda p, chip: p.compare([chip], [chip[1:]], **UP), "differ"),
        (lambda p, chip: echosight.Pipeline(estimators=["magic"]), "choose from"),
    ],
)
def test_a_wrong_call_names_its_fault(pipeline, sharp, call, message):
    with pytest.raises(echosight.InputError, match=message):
        call(pipeline, sharp)

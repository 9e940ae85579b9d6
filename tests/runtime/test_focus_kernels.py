"""Each autofocus kernel against plain numpy, also on narrow vectors and with bounds checked."""

import itertools
import os
import platform
import subprocess
import sys

import focus_oracles as oracles
import numpy as np
import pytest
from numpy import fft
from scipy import linalg, optimize
from support import clutter, defocused, points

from echosight_runtime import known_results
from echosight_runtime.acceleration import tile, tile_fft, vector
from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.data.pixels import Pixels, clean_pixels, scaled
from echosight_runtime.focus import pixel_cost
from echosight_runtime.focus.correction import remove_phase
from echosight_runtime.focus.estimators import ESTIMATORS
from echosight_runtime.focus.estimators.likelihood import PRIOR_RAD
from echosight_runtime.focus.evidence import corrected_versions, given_versions
from echosight_runtime.focus.judge import Judge
from echosight_runtime.focus.measurements import EVIDENCE, PAIR
from echosight_runtime.focus.phase import without_shift
from echosight_runtime.focus.refocus import measure_chip
from echosight_runtime.focus.tiling import LENGTHS
from echosight_simulation.ground import speckle

MODELS = [pixel_cost.POINTS, pixel_cost.MIXED, pixel_cost.SHADOWS]
NARROW = {"NUMBA_CPU_NAME": "x86-64-v2", "NUMBA_CPU_FEATURES": "+sse4.2,+popcnt"}
CHECKED = {"NUMBA_BOUNDSCHECK": "1"}


@pytest.fixture(params=[(11, 24), (40, 70)], ids=["one short tile", "three tiles"])
def aperture(request, rng):
    return measure_chip(defocused(points(request.param, rng), 25))[1]


@pytest.fixture
def phase(aperture, rng):
    return (rng.normal(0, 0.4, len(aperture.basis)) @ aperture.basis).astype("f4")


@kernel
def _logarithms(values):
    for at in range(0, len(values), 16):
        vector.store(values, at, vector.logarithm(vector.load(values, at)))


@kernel
def _transform(rows, inverse):
    plan = tile_fft.new_plan(len(rows))
    tile_fft.transform(rows, plan.spare, plan.inverse if inverse else plan.forward)


@kernel
def _cost(spectra, phase, model, gradient, curvature):
    work = pixel_cost.new_workspace(len(phase))
    return pixel_cost.cost_and_derivatives(spectra, phase, model, work, gradient, curvature)


@kernel
def _copy_row(rows, source, target):
    tile.write(rows, target, tile.read(rows, source))


def test_the_logarithm_is_numpys():
    values = np.geomspace(1e-37, 1e38, 16_000, dtype="f4")
    expected = np.log(values, dtype=float)
    _logarithms(values)
    np.testing.assert_allclose(values, expected, atol=3e-5)


@pytest.mark.parametrize("length", [*LENGTHS, 128, 160, 192, 256, 640, 1024, 3072])
@pytest.mark.parametrize("inverse", [False, True])
def test_the_tile_transform_is_numpys(rng, length, inverse):
    lines = speckle((length, 16), rng)
    rows = np.stack([lines.real, lines.imag], axis=1)
    _transform(rows, inverse)
    expected = fft.ifft(lines, axis=0) * length if inverse else fft.fft(lines, axis=0)
    np.testing.assert_allclose(rows[:, 0] + 1j * rows[:, 1], expected, atol=2e-5 * length**0.5)


@pytest.mark.parametrize("shape", [(1, 1), (7, 30), (8, 8), (67, 133)])
def test_a_scaled_copy_of_any_view_is_numpys(rng, shape):
    image = speckle(shape, rng)
    for down, along in itertools.product((1, -1, 2), repeat=2):
        for view in (image[::down, ::along], image.T[::down, ::along]):
            np.testing.assert_array_equal(scaled(view, 2.0, np.complex64), 2 * view)


@pytest.mark.parametrize("step", [1, -1])
def test_amplitude_is_numpys_whichever_way_the_lines_lie(rng, step):
    values = speckle((9, 37), rng)[:, ::step]
    np.testing.assert_allclose(Pixels(values, "up", 1, None).amplitude, np.abs(values), rtol=1e-5)


def test_an_aperture_is_the_spectrum_of_the_centred_lines_with_an_orthonormal_basis(rng):
    image = clutter((16, 64), rng) * np.exp(2j * np.arange(64)).astype("c8")
    carrier, aperture = measure_chip(image)
    expected = fft.fft(image * carrier.phasors)
    found, energy = aperture.lines(), (np.abs(expected) ** 2).sum(axis=0)
    scale = np.linalg.norm(found) / np.linalg.norm(expected)
    np.testing.assert_allclose(found, expected * scale, atol=1e-5)
    np.testing.assert_allclose(aperture.weight, energy / energy.sum(), atol=1e-6)
    assert aperture.brightness == pytest.approx(1, abs=0.1)
    terms = np.vstack([np.ones(64), aperture.basis])
    np.testing.assert_allclose(terms * aperture.weight @ terms.T, np.eye(13), atol=0.01)


@pytest.mark.parametrize("model", MODELS)
def test_the_pixel_cost_and_its_derivatives_are_numpys(aperture, phase, model):
    gradient, curvature = np.zeros((2, aperture.bins), "f4")
    cost = _cost(aperture.spectra, phase, model, gradient, curvature)
    spectra = oracles.spectra_of(aperture)
    assert cost == pytest.approx(oracles.pixel_cost(spectra, phase, model), abs=0.05)
    slopes = optimize.approx_fprime(
        phase.astype(float), lambda p: oracles.pixel_cost(spectra, p, model), 1e-6
    )
    np.testing.assert_allclose(gradient, slopes, atol=5e-3)
    np.testing.assert_allclose(
        curvature, oracles.derivatives(spectra, phase, model)[1], atol=5e-3, rtol=1e-4
    )


@pytest.mark.parametrize("name", ["quadratic", "likelihood-3", "likelihood", "shadow"])
def test_the_descent_ends_where_scipys_does(aperture, name):
    model, terms, decay, tiles = ESTIMATORS[name]
    spectra = oracles.spectra_of(aperture)[:tiles]
    basis = aperture.basis[:terms].astype(float)
    precision = 0.6 / aperture.band * (np.arange(1, terms + 1) ** decay / PRIOR_RAD) ** 2

    def cost(coefficients):
        prior = precision @ coefficients**2 / 2
        return prior + oracles.pixel_cost(spectra, coefficients @ basis, model)

    truth = basis * aperture.weight @ (25 * fft.fftfreq(aperture.bins) ** 2)
    least, found = optimize.minimize(cost, truth), ESTIMATORS[name](aperture)
    assert cost(basis * aperture.weight @ found) < least.fun + 1
    if name != "shadow" or len(spectra) > 1:  # one tile of points gives shadows several minima
        expected = least.x @ basis
        assert aperture.rms(found - expected) < 0.04 < aperture.rms(expected) / 5


@pytest.mark.parametrize("name", ["pga", "pga-classic"])
def test_phase_gradient_autofocus_is_the_textbooks(aperture, name):
    estimate = ESTIMATORS[name]
    expected = oracles.phase_gradient(oracles.spectra_of(aperture), aperture.weight, estimate)
    assert aperture.rms(estimate(aperture) - expected) < 1e-3


def test_a_phase_comes_out_of_an_aperture_as_in_numpy(aperture, phase):
    expected = aperture.lines() * np.exp(-1j * phase)
    np.testing.assert_allclose(aperture.corrected(phase).lines(), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(8, 16), (17, 61), (40, 150)])
def test_removing_a_linear_phase_shifts_the_lines_without_wrapping(rng, shape):
    image = clutter((shape[0], 256), rng)[:, : shape[1]].copy()
    phase, weight = (6 * np.pi * fft.fftfreq(1024)).astype("f4"), np.full(1024, 1 / 1024, "f4")
    shifted = np.empty_like(image)
    kept = remove_phase(image, np.ones(shape[1], "c8"), phase, weight, shifted)
    np.testing.assert_allclose(shifted, np.pad(image[:, :-3], [(0, 0), (3, 0)]), atol=1e-3)
    assert kept == pytest.approx((np.linalg.norm(shifted) / np.linalg.norm(image)) ** 2, rel=1e-3)


def test_pixels_from_past_the_edge_are_foretold_as_by_the_yule_walker_equations(rng):
    wide = clutter((16, 256), rng)
    image, weight = wide[:, 100:164].copy(), (np.abs(fft.fft(wide)) ** 2).mean(axis=0, dtype="f4")
    correlation = fft.ifft(weight / weight.sum(), norm="forward")[:9] + np.eye(9)[0] * 1e-3
    predictor = linalg.solve_toeplitz(correlation[:-1], correlation[1:])
    beyond = {1: image[:, :8] @ predictor.conj(), -1: image[:, :-9:-1] @ predictor}
    for shift, expected in beyond.items():
        phase, shifted = (2 * np.pi * shift * fft.fftfreq(256)).astype("f4"), np.empty_like(image)
        remove_phase(image, np.ones(64, "c8"), phase, weight / weight.sum(), shifted)
        edge, truth = (shifted[:, 0], wide[:, 99]) if shift > 0 else (shifted[:, -1], wide[:, 164])
        np.testing.assert_allclose(edge, expected, atol=2e-3)
        assert np.linalg.norm(edge - truth) < 0.7 * np.linalg.norm(truth)


def test_the_judges_evidence_is_numpys(aperture, phase):
    phases = np.stack([0 * phase, phase, ESTIMATORS["pga"](aperture)])
    windows, evidence, _ = corrected_versions(aperture, phases, (32, 64))
    for window, each in zip(windows, phases, strict=True):
        expected = oracles.judge_window(oracles.spectra_of(aperture), each, (32, 64))
        np.testing.assert_allclose(window[0], expected, atol=1e-3)
    for first, second in [(0, 1), (1, 0), (2, 1)]:
        expected = oracles.measurements(aperture, phases[first], phases[second])
        assert tuple(expected) == PAIR.names
        for name, value in expected.items():
            found = evidence[first, second].view(PAIR)[name][0]
            np.testing.assert_allclose(found, value, atol=3e-3, err_msg=name)


def test_two_images_of_any_gains_give_the_evidence_of_the_phase_between_them(aperture):
    phase = without_shift((20 * fft.fftfreq(aperture.bins) ** 2).astype("f4"), aperture.weight)
    corrected = aperture.corrected(phase)
    halved = aperture._replace(spectra=aperture.spectra / 2)
    given = given_versions(halved, corrected._replace(spectra=corrected.spectra * 2), (32, 64))
    known = corrected_versions(aperture, np.stack([0 * phase, phase]), (32, 64))
    assert given.coherence == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(given.windows, known.windows, atol=1e-3)
    np.testing.assert_allclose(given.evidence, known.evidence, atol=0.03)


@pytest.mark.parametrize("inputs", [10, 10 + 30, 10 + EVIDENCE])
def test_the_judges_head_is_numpys_on_as_much_evidence_as_it_takes(rng, inputs):
    features, evidence = rng.normal(size=(3, 5)), rng.normal(size=(3, 3, EVIDENCE))
    head = [(rng.normal(0, 0.2, s), rng.normal(size=s[1])) for s in [(inputs, 70), (70, 2)]]
    pairs = np.concatenate([*np.broadcast_arrays(features[:, None], features), evidence], -1)
    outputs = np.maximum(pairs[..., :inputs] @ head[0][0] + head[0][1], 0) @ head[1][0] + head[1][1]
    log_odds, gain = (outputs - outputs.swapaxes(0, 1)).transpose(2, 0, 1)
    verdicts = Judge(None, (32, 64), head, antisymmetric=True).weigh(features, evidence)
    np.testing.assert_allclose(verdicts.table, [1 / (1 + np.exp(-log_odds)), gain], atol=1e-5)


def test_the_self_tests_answers_for_the_evidence_are_numpys():
    _, aperture = measure_chip(clean_pixels(known_results.point_targets().blurred, "up").values)
    error = known_results.DEFOCUS_RAD * fft.fftfreq(aperture.bins) ** 2
    phases = np.outer([0, 1], without_shift(error.astype("f4"), aperture.weight))
    windows = [oracles.judge_window(oracles.spectra_of(aperture), p, (32, 64)) for p in phases]
    values = [*windows, *oracles.measurements(aperture, *phases).values()]
    stored = [*known_results.JUDGE_WINDOWS, *known_results.MEASUREMENTS.values()]
    assert stored == pytest.approx([np.sqrt(np.mean(each**2)) for each in values], abs=1e-3)


def test_python_is_refused_a_kernel_that_has_no_wrapper():
    with pytest.raises(TypeError, match="only kernels can call fast_length"):
        tile_fft.fast_length(50)


@pytest.mark.skipif("NUMBA_BOUNDSCHECK" not in os.environ, reason="the next test runs this one")
def test_vectors_and_rows_out_of_bounds_raise():
    rows = np.zeros((4, 2, 16), "f4")
    _copy_row(rows, 3, 0)
    for source, target in [(4, 0), (0, 4), (-1, 0)]:
        with pytest.raises(IndexError):
            _copy_row(rows, source, target)
    with pytest.raises(IndexError):
        _logarithms(np.ones(31, "f4"))


@pytest.mark.parametrize("settings", [NARROW, CHECKED], ids=["128-bit vectors", "bounds checks"])
def test_every_oracle_holds_again_with(settings):
    if settings is NARROW and platform.machine() != "x86_64":
        pytest.skip("only x86 has vectors wider than a Jetson's")
    call = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not holds_again"]
    done = subprocess.run(call, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout

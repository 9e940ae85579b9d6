import numpy as np
import pytest
from scipy import fft, stats
from support import coherence, points

from echosight_simulation import ground, motion, scenes, solids
from echosight_simulation.imaging import Placement, Sensor, reflectivity, render
from echosight_simulation.stripmap import Sonar, survey_strip
from echosight_simulation.target import Target, buried, refitted
from echosight_simulation.vehicles import coat, random_vehicle


def test_bare_ground_has_rayleigh_amplitude(rng):
    amplitude = np.abs(render(np.ones((256, 256), "f4"), [], Sensor(noise=0), rng))[::3, ::3]
    assert stats.kstest(amplitude.ravel(), stats.rayleigh(scale=0.5**0.5).cdf).pvalue > 0.01


@pytest.mark.parametrize("depression_deg", [15, 30])
def test_a_shadow_is_as_long_as_geometry_says(rng, depression_deg):
    height_m, depth_m, pixel_m = 2.0, 1.0, 0.2
    wall = coat([solids.block([0, 0, 0], [4, depth_m, height_m], 0.1)], rng, 0, 0, 0.5)
    placed = Placement(Target(wall, np.zeros((0, 7), "f4"), 0.1), 80, 32, 0)
    sensor = Sensor(pixel_m, depression_deg, noise=0, penumbra_px=0)
    dark = reflectivity(np.ones((96, 64), "f4"), [placed], sensor, rng)[:, 32] == 0
    angle = np.radians(depression_deg)
    expected_px = (height_m / np.tan(angle) + depth_m) * np.cos(angle) / pixel_m
    assert dark.sum() == pytest.approx(expected_px, abs=3)
    assert np.flatnonzero(dark).mean() < 80


def test_a_blur_is_undone_by_its_negative(rng):
    image, phase = points((48, 64), rng), rng.normal(0, 2, 64)
    blurred = motion.with_phase_error(image, phase)
    assert coherence(blurred, image) < 0.5
    np.testing.assert_allclose(motion.with_phase_error(blurred, -phase), image, atol=1e-4)


def test_a_motion_error_moves_nothing(rng):
    weight = np.cos(np.pi * fft.fftfreq(64)) ** 2 / 32
    for _ in range(30):
        phase = motion.random_phase_error(weight, 2.0, rng)
        assert np.polyfit(fft.fftfreq(64), phase, 1, w=np.sqrt(weight)) == pytest.approx(
            0, abs=1e-6
        )
        assert 0.3 < np.sqrt(weight @ phase**2) < 3.5


@pytest.mark.parametrize("kind", scenes.SCENES)
def test_scenes_are_finite_and_repeatable(kind):
    first, again = (scenes.random_scene(kind, (48, 80), np.random.default_rng(3)) for _ in range(2))
    assert (first.shape, first.dtype) == ((48, 80), np.complex64)
    assert np.isfinite(first).all()
    np.testing.assert_array_equal(first, again)


def test_backprojection_from_a_straight_track_puts_a_point_where_it_was():
    scene, sonar = np.zeros((32, 96), "c8"), Sonar()
    scene[9, 40] = 1
    power = np.abs(survey_strip(scene, 0 * sonar.track_m(scene.shape), sonar)) ** 2
    assert np.unravel_index(power.argmax(), power.shape) == (9, 40)
    assert power[8:11, 39:42].sum() > 0.9 * power.sum()


def test_smooth_fields_have_unit_variance(rng):
    assert ground.smooth_field((512, 512), 4, rng).std() == pytest.approx(1, abs=0.05)


def test_reverberation_fades_behind_a_glint_and_holds_its_share_of_the_power(rng):
    skin = np.array([[0, 0, 0, 0, 0, 1, 0, 0]], "f4")
    glint = np.array([[0, 0, 0, 0, 1e3, 100, 0]], "f4")
    placed = Placement(Target(skin, glint, 0.1, reverberation=0.5, ringing_m=1.0), 50, 4, 0)
    ground, sensor = np.zeros((64, 8), "f4"), Sensor(pixel_m=0.2, noise=0)
    power = np.mean([abs(reflectivity(ground, [placed], sensor, rng)) ** 2 for _ in range(900)], 0)
    direct, haze = power[50, 4], power[49:25:-1, 4]
    assert not power[51:].any()
    assert haze[5:10].sum() / haze[:5].sum() == pytest.approx(np.exp(-1), rel=0.15)
    assert haze.sum() / direct == pytest.approx(0.38, rel=0.15)  # 0.5, less the glint's own pixel


def test_a_refit_turns_only_the_turret_and_burial_hides_what_is_low(rng):
    tank = next(t for t in (random_vehicle(rng, "carrier") for _ in range(20)) if t.turret_m)
    forward, deck = tank.turret_m
    moved = max(
        (refitted(tank, rng).skin for _ in range(8)), key=lambda s: abs(s - tank.skin).sum()
    )
    aloft = tank.skin[:, 2] > deck
    assert np.array_equal(moved[~aloft], tank.skin[~aloft])
    assert abs(moved[aloft, :2] - tank.skin[aloft, :2]).max() > 0.2
    radii = [np.hypot(skin[aloft, 0] - forward, skin[aloft, 1]) for skin in (moved, tank.skin)]
    assert radii[0] == pytest.approx(radii[1], abs=1e-4)
    sunk = buried(tank, 0.5).skin[:, 2]
    assert (sunk.min() >= 0, sunk.max()) == (True, pytest.approx(tank.skin[:, 2].max() / 2))

import numpy as np
import pytest

from echosight_simulation.landscapes.kinds import KINDS, random_landscape
from echosight_simulation.landscapes.relief import FLAT, Part, Pose, Relief, Scattering


def seen(part, column=40, nadir=-1):
    relief = Relief.level((20, 200))
    relief.add([part], Pose(10, column, 0, 1))
    return relief.seen(np.full(200, 0.25), Scattering(layover=0), nadir)


@pytest.mark.parametrize(("column", "nadir", "first"), [(40, -1, 46), (160, 200, 124)])
def test_a_shadow_is_the_height_over_the_slope_long_and_points_from_the_track(column, nadir, first):
    power, [box] = seen(Part(-5, 0, 5, 0, 3, 3, height=8), column, nadir)
    dark = np.flatnonzero(power[10] < 0.5)
    assert (dark[0], len(dark)) == pytest.approx((first, 8 / 0.25), abs=1)
    assert box.tolist() == [column - 5, 7, column + 6, 14]
    assert power[0] == pytest.approx(1)


def test_the_shadow_of_a_moored_object_comes_loose():
    power, _ = seen(Part(-2, 0, 2, 0, 2, 2, 14, 1, FLAT, clearance=10))
    assert np.flatnonzero(power[10] < 0.5)[0] == pytest.approx(38 + 10 / 0.25, abs=1)


@pytest.mark.parametrize("kind", KINDS)
def test_every_landscape_is_finite_and_holds_its_boxes(kind, rng):
    scenes = [random_landscape(kind, (150, 210), rng) for _ in range(25)]
    assert all(s.amplitude.shape == (150, 210) and np.isfinite(s.amplitude).all() for s in scenes)
    boxes = np.vstack([scene.boxes for scene in scenes])
    assert (len(boxes) == 0) == (kind in ("sea", "seabed", "shoals", "speckle"))
    assert (boxes >= 0).all()
    assert (boxes[:, 2:] <= [210, 150]).all()

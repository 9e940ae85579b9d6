"""A simulated side-scan line, and the checking of a scene against what lay on its seabed."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage

from echosight_runtime.data.chip import Detection
from echosight_runtime.detection.size import sized
from echosight_runtime.sonar.pings import Sonar
from echosight_runtime.sonar.strips import StripBuilder
from echosight_simulation.sidescan import Dive, scatter_bodies, simulate_pings

SHORT = Dive(duration_s=30, weave_s=60, weave_deg=15, samples=512)


@cache
def simulated(dive=SHORT, count=4):
    rng = np.random.default_rng(3)
    bodies = scatter_bodies(dive, count, rng)
    return bodies, tuple(simulate_pings(dive, bodies, rng))


def strips(pings, sonar=None, checkpoint=None):
    builder = StripBuilder(sonar or Sonar(), checkpoint)
    return [strip for ping in pings for strip in builder.add(ping)] + builder.finish()


def highlights(scene):
    """Measured in plain boxes round whatever is bright, so that no detector is on trial."""
    smooth = ndimage.uniform_filter(scene.image[:, :].astype(np.float32), 5)
    parts = ndimage.find_objects(ndimage.label(smooth > 1900)[0])
    boxes = [
        (x.start, y.start, x.stop, y.stop) for y, x in parts if (smooth[y, x] > 1900).sum() > 30
    ]
    found = [Detection((t + b) / 2, (x + r) / 2, 1, 1, 0, box=(x, t, r, b)) for x, t, r, b in boxes]
    return [sized(each, scene) for each in found if scene.geometry.owns(each.row)]


def assert_found(found, bodies, dive=SHORT, within_m=0.5):
    assert len(found) == len(bodies)
    for body in bodies:
        truth = dive.position(body.place)
        nearest = min(found, key=lambda each: each.position.distance_m(truth))
        assert nearest.position.distance_m(truth) < within_m
        assert nearest.height_m == pytest.approx(body.height_m, rel=0.2)
        assert nearest.length_m == pytest.approx(body.length_m, rel=0.3)
        if body.name == "pipe":
            assert abs((nearest.orientation_deg - body.bearing_deg + 90) % 180 - 90) < 10

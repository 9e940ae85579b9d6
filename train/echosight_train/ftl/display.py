"""What sonar software and an analyst do to an image before it becomes an example."""

import numpy as np
from PIL import Image
from scipy import ndimage

from echosight_runtime.arrays import FloatArray, Rng
from echosight_runtime.recognition.clutter import clutter_level
from echosight_train.ftl.conditions import Conditions


def as_displayed(amplitude: FloatArray, conditions: Conditions) -> FloatArray:
    """With its looks averaged, and its tones compressed and clipped."""
    looks = conditions.between(-0.2, 1.3), conditions.between(-0.2, 1.3)
    shown = ndimage.gaussian_filter(amplitude, looks, truncate=2.5) ** conditions.between(
        0.3, 1.2, 0.4
    )
    usual = float(shown.mean())
    return np.minimum(shown, usual + (float(shown.max()) - usual) * conditions.between(0.6, 1.5))


def boxed(
    amplitude: FloatArray, centre: tuple[float, float], reach: FloatArray, conditions: Conditions
) -> FloatArray:
    """Cut a box that reaches so far above, below, left and right of an object.

    A forward-looking sonar draws a fan, in which range slants, and may save it any way up.
    """
    fan_deg, turns = conditions.one_of([0, 15, 40]), conditions.one_of([0, 0, 0, 0, 0, 1, 2, 3])
    (row, column), (above, below, left, right) = centre, reach
    slanted = Image.fromarray(amplitude).rotate(
        conditions.rng.uniform(-fan_deg, fan_deg),
        Image.Resampling.BILINEAR,
        center=(column, row),
        fillcolor=float(amplitude[-1].mean()),
    )
    box = np.asarray(slanted)[
        max(0, int(row - above)) : int(row + below),
        max(0, int(column - left)) : int(column + right),
    ]
    return np.array(np.rot90(box, int(turns)), order="C")


def loose_ceiling(amplitude: FloatArray, rng: Rng) -> float:
    """A ceiling near this image's peak, as one set from other examples would be."""
    peak = max(float(amplitude.max()) / (clutter_level(amplitude) or 1.0), 1.3)
    return float(peak ** rng.uniform(0.75, 1.25))

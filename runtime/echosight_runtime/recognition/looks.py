"""Examples as other look angles would show them, and matching a chip to the nearest look.

A steeper look shortens an object's shadow a great deal, and changes the object itself little.
"""

import math
from collections.abc import Sequence

import numpy as np

from echosight_runtime.acceleration.compiled import gil_kernel
from echosight_runtime.arrays import FloatArray, IntArray
from echosight_runtime.recognition.confidence import Answer, Classifier, Matches
from echosight_runtime.recognition.head import Views, distances_from
from echosight_runtime.recognition.window import Framing

SHADOW_FACTORS = (0.55, 0.28, 1.7)  # from 17 degrees, about those of 30, 45 and 10
MAX_RENDERED = 200  # examples
NEARER = 1.2  # a rendered example must be this much nearer than any real one
SAME_SHADOW = 1.22  # shadows whose lengths differ by less are of one look
ANY_LOOK = -1
HIGHLIGHT_TONE = 0.75
SMOOTHING_PX = 1.5
EDGE_PX = 4  # beyond the highlight, the dim far side of the object


def examples_to_render(labels: Sequence[str], framing: Framing) -> IntArray:
    """Some of every class. A tight box shows no shadow, and one any way up cannot be warped."""
    if framing.field_px is None or framing.any_way_up:
        return np.empty(0, int)
    _, classes = np.unique(labels, return_inverse=True)
    limit = max(MAX_RENDERED // (classes.max() + 1), 1)
    members = [np.flatnonzero(classes == number) for number in range(classes.max() + 1)]
    return np.concatenate([each[:: -(-len(each) // limit)] for each in members])


def angle_range(angles_deg: Sequence[float | None]) -> tuple[float, float] | None:
    """The lowest and the highest grazing angle of a gallery's chips, if all of them state one."""
    stated = [angle for angle in angles_deg if angle]
    return (min(stated), max(stated)) if len(stated) == len(angles_deg) else None


def stated_look(enrolled_deg: tuple[float, float] | None, asked_deg: float | None) -> int:
    """The look at which all the examples have the chip's shadows: 0 for the real one.

    Between two looks, or in a gallery of mixed angles, the nearest example chooses better.
    """
    if enrolled_deg is None or asked_deg is None:
        return ANY_LOOK
    asked = math.sin(math.radians(asked_deg))
    shortest, longest = (math.sin(math.radians(angle)) / asked for angle in enrolled_deg)
    for look, factor in enumerate((1, *SHADOW_FACTORS)):
        if factor / SAME_SHADOW < shortest and longest < factor * SAME_SHADOW:
            return look
    return ANY_LOOK


def rendered(windows: FloatArray) -> FloatArray:
    """All of (windows, side, side) at the first other look, then at the second, and so on."""
    count, side, _ = windows.shape
    rows, start = np.arange(side)[:, None], _shadow_starts(windows)[:, None]
    # What comes into view from beyond the window is ground, like that nearest the sensor.
    depth = side // 6
    ground = windows[:, side - 1 - np.abs((np.arange(side) + depth) % (2 * depth) - depth)]
    looks = np.empty((len(SHADOW_FACTORS), count, side, side), np.float32)
    for look, factor in zip(looks, SHADOW_FACTORS, strict=True):
        source = np.where(rows < start, start - (start - rows) / factor, rows)
        moved = np.take_along_axis(windows, source.round().clip(0).astype(int), axis=1)
        look[:] = np.where(source < 0, ground, moved)
    return looks.reshape(-1, side, side)


def _shadow_starts(windows: FloatArray) -> FloatArray:
    """The row just behind the highlight, (windows, columns)."""
    from scipy import ndimage

    smooth = ndimage.gaussian_filter(windows, (0, SMOOTHING_PX, SMOOTHING_PX))
    bright, rows = (smooth > HIGHLIGHT_TONE).astype(np.float32), np.arange(windows.shape[1])
    depths, moments = (
        ndimage.gaussian_filter1d(sums, 3 * SMOOTHING_PX)
        for sums in (bright.sum(axis=1), rows @ bright)
    )
    # Columns beside the object follow the object as a whole.
    overall = moments.sum(axis=1, keepdims=True) / (depths.sum(axis=1, keepdims=True) + 1e-6)
    return (moments + 0.2 * overall) / (depths + 0.2) - depths / 2 - EDGE_PX


class LookClassifier:
    """A classifier for each look. A chip is given to the one that holds its nearest example.

    One classifier for all of them would lose a shadow's length as evidence of height.
    """

    def __init__(self, real: Classifier, views: Views, ground: FloatArray) -> None:
        """views: in the order of `rendered`. Their owners must index the views of `real`."""
        parts = (
            np.split(np.arange(len(views.owners)), len(SHADOW_FACTORS)) if views.owners.size else []
        )
        others = [Views(views.features[p], views.classes[p], views.owners[p]) for p in parts]
        self._classifiers = [real, *(Classifier(each, ground) for each in others)]
        self._real_views = views.owners[: len(views.owners) // len(SHADOW_FACTORS)]
        # Every real chip competes with the rendered ones, those learned from an archive too.
        _, unposed = np.unique(real.head.views.owners, return_index=True)
        self._real = np.array(real.head.views.features[unposed], np.float32)
        self._rendered = np.array([each.features for each in others], np.float32)

    def __call__(self, features: FloatArray) -> Matches:
        """The views that it names are always real ones."""
        features, (real, *others) = np.ascontiguousarray(features, np.float32), self._classifiers
        if not others:
            return real(features)
        looks = np.array([_nearest_look(row, self._real, self._rendered) for row in features])
        if len(chosen := set(looks.tolist())) == 1:
            return self._matched(chosen.pop(), features)
        parts = [self._matched(look, features[looks == look]) for look in sorted(chosen)]
        order = looks.argsort(kind="stable").argsort()
        return Matches(*(np.concatenate(column)[order] for column in zip(*parts, strict=True)))

    def answer(self, features: FloatArray, calibration: FloatArray, look: int = ANY_LOOK) -> Answer:
        """As `Classifier.answer`. `look` is 0 for the real one, or `ANY_LOOK` for the nearest."""
        if len(self._classifiers) == 1:
            look = 0
        elif look == ANY_LOOK:
            look = _nearest_look(features, self._real, self._rendered)
        best, view, known, right = self._classifiers[look].answer(features, calibration)
        return best, self._real_views.item(view) if look else view, known, right

    def _matched(self, look: int, features: FloatArray) -> Matches:
        matches = self._classifiers[look](features)
        return matches._replace(views=self._real_views[matches.views]) if look else matches


@gil_kernel
def _nearest_look(features: FloatArray, real: FloatArray, others: FloatArray) -> int:
    """0 for the real look. others: (looks, examples, features)."""
    nearest, least = 0, distances_from(features, real).min() / NEARER
    for look in range(len(others)):
        distance = distances_from(features, others[look]).min()
        if distance < least:
            nearest, least = 1 + look, distance
    return nearest

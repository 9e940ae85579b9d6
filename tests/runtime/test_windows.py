import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from scipy import ndimage, special
from scipy.spatial import distance

from echosight_runtime.recognition.clutter import clutter_level
from echosight_runtime.recognition.confidence import Classifier, Predictors
from echosight_runtime.recognition.head import Views
from echosight_runtime.recognition.window import Framing, cut_window, tone

PIXELS = st.floats(0, 2.0**40, width=32, allow_subnormal=False) | st.sampled_from(
    [0, 1, 1 + 2**-23]
)


@given(arrays("f4", array_shapes(min_dims=2, max_dims=2, max_side=12), elements=PIXELS))
def test_the_clutter_level_is_the_median_of_what_is_not_zero(amplitude):
    filled = np.sort(amplitude[amplitude > 0])
    assert clutter_level(amplitude) == (filled[len(filled) // 2] if filled.size else 0)


@pytest.mark.parametrize("shape", [(1, 1), (9, 200), (64, 64), (301, 47)])
def test_a_box_is_resized_as_pillow_would_and_its_mirror_gets_the_same_window(shape, rng):
    box, framing = rng.rayleigh(1, shape).astype("f4"), Framing(None, 3.0)
    window = cut_window(box, framing, 64)
    expected = np.asarray(Image.fromarray(tone(box, 3.0)).resize((64, 64), Image.BICUBIC))
    assert min(np.abs(window - each).max() for each in (expected, expected[:, ::-1])) < 1e-4
    np.testing.assert_allclose(cut_window(box[:, ::-1], framing, 64), window, atol=1e-4)


def test_blank_lines_look_like_clutter(rng):
    chip = rng.rayleigh(1, (40, 40)).astype("f4")
    chip[10], chip[:, 20], chip[30, 30] = 0, 0, 0
    tones = tone(chip, 5.0)
    assert not tones[10].any()
    assert not tones[:, 20].any()
    assert tones[30, 30] == tones.min() < 0


def test_a_crop_smaller_than_the_field_is_surrounded_with_ground_like_its_own(rng):
    chip = ndimage.gaussian_filter(rng.rayleigh(1, (40, 40)), (0.5, 1)).astype("f4")
    window = cut_window(chip, Framing((96, 96), 5.0), 96)
    own, made = tone(chip, 5.0), window[:18]
    assert made.std() == pytest.approx(own.std(), rel=0.2)
    assert np.diff(made).std() == pytest.approx(np.diff(own).std(), rel=0.25)


def upper_median(pixels):
    return np.sort(pixels[pixels > 0])[np.count_nonzero(pixels) // 2]


def oracle_start(amplitude, height, width):
    """The middle of the 3 x 3 cells with the most root amplitude, less a little off centre."""
    cell = np.array([height // 10, width // 8])
    counts, spare = np.divmod(amplitude.shape, cell)
    top, left = spare // 2
    grid = np.sqrt(amplitude)[top:, left:][: counts[0] * cell[0], : counts[1] * cell[1]]
    cells = grid.reshape(counts[0], cell[0], counts[1], cell[1]).sum(axis=(1, 3))
    off_centre = (((np.indices(counts).T + 0.5) / counts - 0.5) ** 2).T.sum(axis=0)
    merit = ndimage.uniform_filter(cells, 3, mode="nearest") * (1 - 0.4 * off_centre)
    return spare // 2 + (np.array(np.unravel_index(merit.argmax(), counts)) + 0.5) * cell - 0.5


def oracle_window(amplitude, framing, side):
    height, width = framing.field_px
    rows, columns = np.indices(amplitude.shape)

    def field(row, column):
        corner = np.round([row + 0.5 - framing.object_row * height, column + 0.5 - width / 2])
        top, left = corner.clip(0, np.subtract(amplitude.shape, (height, width))).astype(int)
        return amplitude[top : top + height, left : left + width]

    row, column = oracle_start(amplitude, height, width)
    for step in range(6):
        if step % 3 == 0:
            bright = framing.bright * upper_median(field(row, column))
        away = ((rows - row) / (0.36 * height)) ** 2 + ((columns - column) / (0.45 * width)) ** 2
        weights = np.clip(3 * (1 - away), 0, 1) * np.clip(amplitude / bright - 1, 0, 0.7)
        row, column = ndimage.center_of_mass(weights)
    relative = np.minimum(field(row, column) / upper_median(field(row, column)), framing.ceiling)
    tones = 2.5 * np.log((relative + 0.7) / 1.7) / np.log((framing.ceiling + 0.7) / 1.7)
    window = np.asarray(Image.fromarray(tones.astype("f4")).resize((side, side), Image.BICUBIC))
    lean = np.cov(np.indices(window.shape).reshape(2, -1), aweights=window.clip(0).ravel() ** 4)
    return window[:, ::-1] if lean[0, 1] < 0 else window


@pytest.mark.parametrize(
    ("field_px", "place"), [((80, 64), (70, 90)), ((57, 45), (101, 30)), ((48, 96), (8, 150))]
)
def test_the_window_is_what_plain_numpy_makes(field_px, place, rng):
    amplitude = rng.rayleigh(1, (131, 163)).astype("f4")
    for step in range(-7, 8):
        amplitude[place[0] + step, place[1] + step // 2 :][:6] *= 12
    framing = Framing(field_px, 15.0)
    expected = oracle_window(amplitude, framing, 64)
    np.testing.assert_allclose(cut_window(amplitude, framing, 64), expected, atol=2e-4)


def test_scores_and_predictors_are_what_plain_numpy_makes(rng):
    def unit(count):
        rows = rng.normal(size=(count, 8)) + 2 * np.eye(8)[np.arange(count) % 3]
        return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype("f4")

    views, asked = Views(unit(12), np.arange(12) % 3, np.arange(12)), unit(9)
    ground = -np.eye(8, dtype="f4")[:2]
    classifier = Classifier(views, ground)
    head, distances = classifier.head, distance.cdist(asked, views.features, "sqeuclidean")
    scores = np.exp(head.decay * distances) @ head.weights
    np.testing.assert_allclose(head.scores(distances), scores, atol=1e-5)
    matches = classifier(asked)
    is_best = views.classes == scores.argmax(axis=1)[:, None]
    own, rival = (np.where(each, distances, np.inf) for each in (is_best, ~is_best))
    assert matches.classes.tolist() == scores.argmax(axis=1).tolist()
    assert matches.views.tolist() == own.argmin(axis=1).tolist()
    found, ranked = Predictors(*matches.predictors.T), np.sort(scores)
    to_ground = distance.cdist(asked, ground, "sqeuclidean").min(axis=1)
    for got, expected in [
        (found.lead, ranked[:, -1] - ranked[:, -2].clip(0)),
        (found.distance_to_scale, np.log(own.min(axis=1) / head.scale)),
        (found.rival_to_distance, np.log(rival.min(axis=1) / own.min(axis=1))),
        (found.ground_to_distance, np.log(to_ground / own.min(axis=1)).clip(max=0.25)),
    ]:
        np.testing.assert_allclose(got, expected, atol=1e-4)
    weights = rng.normal(size=(matches.predictors.shape[1], 2))
    expected = special.expit(matches.predictors @ weights)
    np.testing.assert_allclose(matches.probabilities(weights.ravel()), expected, atol=1e-9)

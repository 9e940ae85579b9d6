"""The extractor learns by enrolling simulated surveys."""

import numpy as np
import pytest
import torch

from echosight import InputError
from echosight_runtime.recognition.head import SHARPNESS, Head, Views, squared_distances
from echosight_train.ftl import enrolment_loss as losses
from echosight_train.ftl.conditions import Conditions
from echosight_train.ftl.glyphs import GlyphEngine, Glyphs
from echosight_train.ftl.mixture import Mixture
from echosight_train.ftl.patches import patches
from echosight_train.ftl.surveys import CLASSES, VIEWS, Surveys


def clustered(rng, spread, classes=4, views=6):
    points = rng.normal(size=(classes, 1, 24)) + spread * rng.normal(size=(classes, views, 24))
    return (points / np.linalg.norm(points, axis=2, keepdims=True)).astype("f4")


def test_the_loss_is_that_of_the_heads_which_enrolment_would_fit(rng):
    features, classes = clustered(rng, 1.5), np.arange(4)

    def surprise(shown, gain):
        """Of every chip that is not among those shown, which are (class, view) pairs."""
        examples = features[tuple(shown.T)]
        views = Views(examples, shown[:, 0], np.arange(len(shown)))
        between = squared_distances(examples, examples)
        kernel = np.exp(-SHARPNESS * between / losses.USUAL_DISTANCE)
        head = Head(views)
        head.decay = -SHARPNESS / losses.USUAL_DISTANCE
        targets = np.eye(4)[views.classes]
        head.weights = np.linalg.solve(kernel + losses.RIDGE * np.eye(len(shown)), targets)
        asked = np.array([p for p in np.ndindex(4, 6) if list(p) not in shown.tolist()])
        logits = gain * head.scores(squared_distances(features[tuple(asked.T)], examples))
        return np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(asked)), asked[:, 0]])

    def gallery(first, shots):
        return np.array([(c, view) for view in range(first, first + shots) for c in classes])

    expected = [
        np.mean([surprise(gallery(first, shots), gain) for first in range(0, 6, shots)])
        for shots, gain in losses.LOGITS_A_SCORE.items()
    ]
    others = (np.delete(gallery(0, 6), index, axis=0) for index in range(24))
    expected.append(np.mean([surprise(each, losses.LOGITS_LEFT_OUT) for each in others]))
    measured = losses.enrolment_loss(torch.from_numpy(features)[None])
    assert float(measured) == pytest.approx(np.mean(expected), rel=1e-3)


def test_views_of_a_survey_share_their_settings_far_more_than_surveys_do(rng):
    drawn = np.array(
        [
            [Conditions(np.random.default_rng(survey), rng).between(10, 20) for _ in range(20)]
            for survey in range(40)
        ]
    )
    assert 10 <= drawn.min() < drawn.max() <= 20
    assert 0 < np.median(drawn.std(axis=1)) < drawn.mean(axis=1).std() / 2


def test_views_of_one_patch_resemble_each_other_and_not_those_of_another(rng):
    scene = np.kron(rng.lognormal(0, 1, (30, 30)), np.ones((14, 14))).astype("f4")
    [windows] = Surveys(Mixture([patches([scene], 2, 0)], [1], 32))(3, 0, rng)
    assert windows.shape == (3, CLASSES, VIEWS, 1, 32, 32)
    likeness = np.mean([np.corrcoef(each.reshape(CLASSES * VIEWS, -1)) for each in windows], 0)
    labels = np.repeat(range(CLASSES), VIEWS)
    same = (labels[:, None] == labels) & ~np.eye(len(labels), dtype=bool)
    assert likeness[same].mean() > likeness[labels[:, None] != labels].mean() + 0.1


def test_an_engine_of_fixed_classes_cannot_make_surveys():
    glyphs = GlyphEngine(Glyphs(np.zeros((2, 28, 28), "u1"), np.arange(2)), speckled=False)
    with pytest.raises(InputError, match="needs new objects"):
        Surveys(Mixture([glyphs], [1], 32))

"""A gallery made ready for one extractor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from echosight_runtime.arrays import FloatArray, IntArray
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.pixels import Pixels
from echosight_runtime.data.results import Prediction
from echosight_runtime.errors import InputError
from echosight_runtime.recognition.clutter import for_kernels
from echosight_runtime.recognition.confidence import Classifier
from echosight_runtime.recognition.crops import Cropper
from echosight_runtime.recognition.examples import (
    GROUND_WINDOWS,
    Example,
    at_spacing,
    ground_windows,
    roughness,
    with_layout,
)
from echosight_runtime.recognition.gallery import Gallery
from echosight_runtime.recognition.head import Views
from echosight_runtime.recognition.looks import (
    SHADOW_FACTORS,
    LookClassifier,
    angle_range,
    examples_to_render,
    rendered,
    stated_look,
)
from echosight_runtime.recognition.poses import plan_views, posed
from echosight_runtime.recognition.window import Framing, window_and_field

ROUGHNESS_TOLERANCE = 1.55
MIN_KNOWN = 0.35  # a doubtful name, with its low confidence, serves better than none
ODDS_IN_SERVICE = (2 / 1) / (55 / 45)
"""Two chips in three are taken to be of enrolled classes. A calibration is fitted on 55%."""

Embed = Callable[[FloatArray], FloatArray]


@dataclass(frozen=True)
class Extractor:
    id: str
    embed: Embed
    """From (windows, side, side) to unit vectors."""
    side: int
    calibration: FloatArray

    def describe(self, windows: FloatArray, framing: Framing) -> FloatArray:
        windows = np.asarray(windows, np.float32).reshape(-1, self.side, self.side)
        return with_layout(self.embed(windows), windows, framing)


class Query(msgspec.Struct):
    """A chip, ready for the extractor."""

    windows: list[FloatArray]
    """One for each way of cropping it."""
    refusal: str | None
    """Any reason that it cannot be named, whatever it looks like."""
    look: int
    """As `stated_look` gives it."""


class Embedded(NamedTuple):
    """The features of a gallery's examples, in the order in which its cache holds them."""

    views: Views
    rendered: Views
    """At other look angles."""
    ground: FloatArray

    @classmethod
    def of(cls, examples: Sequence[Example], framing: Framing, features: FloatArray) -> "Embedded":
        labels = [example.label for example in examples]
        numbers = {name: n for n, name in enumerate(sorted(set(labels)))}
        classes = np.array([numbers[label] for label in labels])
        real, others = _owners(labels, framing)
        first, second, ground = np.split(features, [len(real), len(real) + len(others)])
        return cls(
            Views(first, classes[real], real), Views(second, classes[others], others), ground
        )


def embed_examples(
    examples: Sequence[Example], framing: Framing, extractor: Extractor
) -> FloatArray:
    """What `Embedded.of` takes."""
    labels = [example.label for example in examples]
    windows = np.array([example.window(framing, extractor.side) for example in examples])
    poses, owners = plan_views(labels, framing)
    parts = [posed(windows[owners[poses == n]], n, framing) for n in range(poses.max() + 1)]
    parts.append(rendered(windows[examples_to_render(labels, framing)]))
    parts.append(ground_windows(examples, framing, extractor.side))
    return extractor.describe(np.concatenate(parts), framing)


def _owners(labels: Sequence[str], framing: Framing) -> tuple[IntArray, IntArray]:
    """Which example each real view is of, and each rendered one."""
    others = np.tile(examples_to_render(labels, framing), len(SHADOW_FACTORS))
    return plan_views(labels, framing)[1], others


def _features(gallery: Gallery, extractor: Extractor) -> tuple[FloatArray, FloatArray]:
    """Of a gallery's examples, and of its learned chips."""
    owners = _owners([each.label for each in gallery.examples], gallery.framing)
    given = sum(map(len, owners)) + GROUND_WINDOWS
    if len(gallery.features.get(extractor.id, ())) != given + len(gallery.learned):
        parts = [embed_examples(gallery.examples, gallery.framing, extractor)]
        if gallery.learned:
            windows = [each.window(gallery.framing, extractor.side) for each in gallery.learned]
            parts.append(extractor.describe(np.array(windows), gallery.framing))
        gallery.features[extractor.id] = np.concatenate(parts)
    features = gallery.features[extractor.id]
    return features[:given], features[given:]


class Recogniser:
    def __init__(self, gallery: Gallery, extractor: Extractor) -> None:
        if not gallery.examples:
            raise InputError("the gallery has no classes to name; it was taught only where to look")
        self.framing, self.extractor = gallery.framing, extractor
        self.facts, self._spacing_m = gallery.sensor.facts(), gallery.sensor.spacing_m
        self.names, self._calibration = list(gallery.classes), extractor.calibration.ravel()
        given, learned = _features(gallery, extractor)
        views, others, ground = Embedded.of(gallery.examples, self.framing, given)
        self._ids = [gallery.examples[owner].id for owner in views.owners]
        if gallery.learned:
            classes = [self.names.index(each.label) for each in gallery.learned]
            views = views.joined(learned, np.array(classes))
        self._classifier = LookClassifier(Classifier(views, ground, len(self._ids)), others, ground)
        real = gallery.examples + gallery.learned
        self._enrolled_deg = angle_range([each.grazing_deg for each in real])
        self._cropper = Cropper(gallery.examples, self.framing)
        step = -(-len(gallery.examples) // 200)
        seen = [
            roughness(for_kernels(each.field(self.framing))) for each in gallery.examples[::step]
        ]
        self._usual = (min(seen) / ROUGHNESS_TOLERANCE, max(seen) * ROUGHNESS_TOLERANCE)

    def name(self, queries: Sequence[Query], embed: Embed) -> list[Prediction]:
        """Of several chips at once: threads pay for every hand-over of the GIL."""
        windows = np.array([window for query in queries for window in query.windows])
        features = with_layout(embed(windows[:, None]), windows, self.framing)
        predictions, start = [], 0
        for query in queries:
            rows = range(start, start + len(query.windows))
            predictions.append(self._prediction(features, rows, query))
            start = rows.stop
        return predictions

    def failure(self, error: str) -> Prediction:
        return Prediction(None, self.names[0], 0.0, reason=error, error=error)

    def query(self, chip: Chip, pixels: Pixels) -> Query:
        amplitude, box = at_spacing(chip, pixels, self._spacing_m)
        windows, refusal = [], None
        for framing, part in self._cropper.crops(amplitude, box):
            window, field = window_and_field(amplitude, framing, self.extractor.side, part)
            windows.append(window)
        if _is_flat(field):
            refusal = "the chip is empty"
        elif pixels.misstated:
            refusal = (
                f"its statistics contradict the scale {chip.scale or 'amplitude'!r}; "
                "state its own scale: amplitude, power or decibels"
            )
        elif not (
            chip.is_complex or self._usual[0] <= roughness(for_kernels(field)) <= self._usual[1]
        ):
            refusal = (
                "its speckle is unlike the examples': it is from another kind of sensor, or its "
                f"scale is not {chip.scale or 'amplitude'!r}; if so, state amplitude, power or "
                "decibels"
            )
        return Query(windows, refusal, stated_look(self._enrolled_deg, chip.grazing_deg))

    def _prediction(self, features: FloatArray, rows: range, query: Query) -> Prediction:
        """From the surest of a chip's rows of features."""
        answers = []
        for row in rows:
            best, view, known, right = self._classifier.answer(
                features[row], self._calibration, query.look
            )
            answers.append((_in_service(known) * right, known, best, view))
        confidence, known, best, view = max(answers)
        nearest, example = self.names[best], self._ids[view]
        if query.refusal:
            return Prediction(None, nearest, 0.0, example, query.refusal)
        if known < MIN_KNOWN:
            return Prediction(None, nearest, confidence, example, "unlike every enrolled class")
        return Prediction(nearest, nearest, confidence, example)


def _in_service(known: float) -> float:
    """The probability of being known, under the odds that are met and not those of the fit."""
    return known * ODDS_IN_SERVICE / (1 + known * (ODDS_IN_SERVICE - 1))


def _is_flat(field: FloatArray) -> bool:
    """Two pixels nearly always settle it."""
    first, last = field.item(0), field.item(-1)
    return abs(first - last) <= 1e-6 * first and bool(np.ptp(field) <= 1e-6 * field.max())

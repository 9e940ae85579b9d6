"""The whole chain: refocus a scene, find its objects, then refocus and name each chip."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.data.chip import Box, Chip, Detection, why_unlocated
from echosight_runtime.data.geometry import Position
from echosight_runtime.data.pixels import Pixels, clean_pixels, refuse_inverted
from echosight_runtime.data.results import Focused, Prediction, Result
from echosight_runtime.errors import BackendError
from echosight_runtime.focus.chips import compare_chips, unchanged
from echosight_runtime.focus.estimators import named_estimators
from echosight_runtime.focus.judge import Judge, head_layers
from echosight_runtime.focus.loop import Loop
from echosight_runtime.focus.scene.large import focus_held, focus_scene
from echosight_runtime.models.backends.choice import Backend
from echosight_runtime.models.bundle import Bundle
from echosight_runtime.recognition.enrolment import enrol
from echosight_runtime.recognition.gallery import Gallery
from echosight_runtime.recognition.locating import object_centre
from echosight_runtime.recognition.recogniser import Extractor, Recogniser
from echosight_runtime.workers import (
    ITEMS_A_TASK,
    Answer,
    Item,
    Workers,
    each_failing_alone,
    keep_freed_memory,
)

if TYPE_CHECKING:
    from echosight_runtime.detection.scene import Detector
    from echosight_runtime.detection.search import LinearHead, Search
    from echosight_runtime.detection.teaching.marks import MarkedScene


class PreparedScene(NamedTuple):
    scene: Chip
    correction_rad: float | None = None
    """The root mean square of the phase that was removed from it, if any was."""


class Chain:
    def __init__(
        self,
        bundle: Bundle,
        backend: Backend,
        threads: int | None = None,
        estimators: Sequence[str] | None = None,
    ) -> None:
        self.bundle, self.backend = bundle, backend
        keep_freed_memory()
        self._workers = Workers(threads)
        self.threads = self._workers.threads
        manifest, layers = bundle.manifest, head_layers(bundle.head("judge"))
        judge = Judge(backend.judge, manifest.judge.window_px, layers, manifest.antisymmetric_judge)
        self.loop = Loop(named_estimators(estimators), judge, manifest.gates)
        self.estimators = list(self.loop.estimators)
        self._extractor = Extractor(
            bundle.network_id("extractor"),
            self._embed,
            manifest.extractor.window_px[0],
            np.array(manifest.calibration),
        )
        self._recognisers: WeakKeyDictionary[Gallery, Recogniser] = WeakKeyDictionary()
        self._searches: WeakKeyDictionary[Gallery, Search] = WeakKeyDictionary()

    def close(self) -> None:
        self._workers.pool.shutdown()
        self.backend.close()

    def __enter__(self) -> "Chain":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def prepare(self, scene: Chip, gallery: Gallery | None = None) -> PreparedScene:
        """A scene as it will be searched. A large one is corrected as it is read."""
        from echosight_runtime.detection.search import radiometry

        scene = scene.with_defaults(**gallery.sensor.facts()) if gallery else scene
        refuse_inverted(scene)
        if radiometry(scene).scale == "decibels":  # as it is searched, so its contacts are named
            scene = replace(scene, scale="decibels")
        # Only the whole scene's geometry can say what it lacks.
        scene = replace(scene, unlocated=why_unlocated(scene))
        if scene.is_complex and (focused := focus_scene(scene, self.loop, self.threads)).rounds:
            sharp = replace(scene, image=focused.image)
            return PreparedScene(sharp, round(focused.correction_rad, 3))
        return PreparedScene(scene)

    def detect(
        self, scene: Chip | PreparedScene, detector: "Detector", gallery: Gallery | None = None
    ) -> Iterator[Chip]:
        """A chip round each object in a scene."""
        prepared = self.prepare(scene, gallery) if isinstance(scene, Chip) else scene
        return _found_in(prepared, detector.detect(prepared.scene, self.search(gallery)))

    def cut(
        self, prepared: PreparedScene, boxes: Iterable[tuple[Box, float | None]]
    ) -> Iterator[Chip]:
        """As `detect`, but round boxes that are given, each with any score."""
        from echosight_runtime.detection.cutting import cut_chips

        return _found_in(prepared, cut_chips(prepared.scene, boxes))

    def process(self, chips: Sequence[Chip], gallery: Gallery | None) -> list[Result]:
        """Refocus each chip and, given a gallery, name it."""
        recogniser = self.recogniser(gallery) if gallery and gallery.examples else None

        def attempt(batch: Sequence[Chip]) -> list[Result]:
            batch = [_as_for(chip, recogniser) for chip in batch]
            focused, pixels = zip(
                *(focus_held(chip, self.loop, self.threads, bool(recogniser)) for chip in batch),
                strict=True,
            )
            named = self._name(batch, pixels, recogniser) if recogniser else [None] * len(batch)
            return list(map(_result, batch, focused, pixels, named))

        def failure(chip: Chip, error: str) -> Result:
            named = recogniser.failure(error) if recogniser else None
            return Result(unchanged(chip, error=error), named, None, chip.detection)

        return self._in_batches(partial(each_failing_alone, attempt, failure), chips)

    def classify(self, chips: Sequence[Chip], gallery: Gallery) -> list[Prediction]:
        """Name each chip as it is."""
        recogniser = self.recogniser(gallery)

        def attempt(batch: Sequence[Chip]) -> list[Prediction]:
            batch = [_as_for(chip, recogniser) for chip in batch]
            pixels = [clean_pixels(chip, chip.range_direction or "up") for chip in batch]
            return self._name(batch, pixels, recogniser)

        def failure(_: Chip, error: str) -> Prediction:
            return recogniser.failure(error)

        return self._in_batches(partial(each_failing_alone, attempt, failure), chips)

    def compare(self, pairs: Sequence[tuple[Chip, Chip]]) -> list[float]:
        return self._in_batches(
            lambda batch: [compare_chips(*pair, self.loop.judge) for pair in batch], pairs
        )

    def enrol(
        self,
        chips: Sequence[Chip],
        labels: Sequence[str],
        archive: Iterable[Chip] = (),
        base: Gallery | None = None,
        remove: Collection[str] = (),
    ) -> Gallery:
        """Complex examples, and those of the archive, are refocused first."""
        sharp = list(self._refocused(chips, base))
        return enrol(sharp, labels, self._refocused(archive, base), self._extractor, base, remove)

    def enrol_boxes(
        self, scenes: Sequence[Chip], boxes: Sequence[Iterable[Any]], base: Gallery | None = None
    ) -> Gallery:
        """boxes: for each scene, its (left, top, right, bottom, label). The rest is background."""
        from echosight_runtime.detection.teaching.marks import boxed_scenes

        return self.teach(boxed_scenes(scenes, boxes), base)

    def teach(
        self,
        scenes: Iterable["MarkedScene"],
        base: Gallery | None = None,
        complain: Callable[[str], None] | None = None,
    ) -> Gallery:
        """Teach the detector and the names. With `complain`, a scene that fails is left out."""
        from echosight_runtime.recognition.boxes import BoxEnrolment

        enrolment = BoxEnrolment(
            self.search(None),
            self._extractor,
            partial(self._refocused, base=base),
            lambda scene: self.prepare(scene).scene,
        )
        gallery = enrolment.gallery(scenes, base, complain)
        self.search(gallery)  # fitted now, so that the gallery's file holds the fit
        return gallery

    def recogniser(self, gallery: Gallery) -> Recogniser:
        with self._workers.fitting:
            if (fitted := self._recognisers.get(gallery)) is None:
                fitted = self._recognisers[gallery] = Recogniser(gallery, self._extractor)
            return fitted

    def search(self, gallery: Gallery | None) -> "Search":
        """The detector, with whatever the gallery has taught it. It is opened on first use."""
        from echosight_runtime.detection.search import Search
        from echosight_runtime.detection.teaching.correction import corrected

        self._check_open()
        search = Search(self.backend.detector, self._detector_head, self.threads)
        if not (gallery and gallery.scenes):
            return search
        with self._workers.fitting:
            if gallery not in self._searches:
                self._searches[gallery] = corrected(search, gallery.scenes, gallery.corrections)
            return self._searches[gallery]

    @cached_property
    def _detector_head(self) -> "LinearHead":
        from echosight_runtime.detection.search import LinearHead

        return LinearHead(**self.bundle.head("detector"))

    def _check_open(self) -> None:
        if self.backend.extractor.closed:
            raise BackendError("the pipeline has been closed")

    def _in_batches(
        self, work: Callable[[Sequence[Item]], Iterable[Answer]], items: Sequence[Item]
    ) -> list[Answer]:
        self._check_open()
        return self._workers.map_batches(work, items, self.backend.extractor.max_batch)

    def _embed(self, windows: FloatArray) -> FloatArray:
        stack = np.asarray(windows, np.float32)[:, None]
        rows = self._in_batches(self.backend.extractor, stack)  # type: ignore[arg-type]
        return np.array(rows, np.float32).reshape(
            len(stack), self.bundle.manifest.extractor.features
        )

    def _refocused(self, chips: Iterable[Chip], base: Gallery | None) -> Iterator[Chip]:
        """Examples as they would be when named. They stream past, since an archive is large."""
        facts = base.sensor.facts() if base else {}
        described = (chip.with_defaults(**facts) for chip in chips)
        while batch := list(islice(described, ITEMS_A_TASK * self.threads)):
            results = iter(self.process([c.loaded() for c in batch if c.is_complex], None))
            for chip in batch:
                yield replace(chip, image=next(results).focused.image) if chip.is_complex else chip

    def _name(
        self, chips: Sequence[Chip], pixels: Sequence[Pixels], recogniser: Recogniser
    ) -> list[Prediction]:
        return recogniser.name(list(map(recogniser.query, chips, pixels)), self.backend.extractor)


def _as_for(chip: Chip, recogniser: Recogniser | None) -> Chip:
    return chip.with_defaults(**recogniser.facts) if recogniser else chip


def _found_in(prepared: PreparedScene, chips: Iterable[Chip]) -> Iterator[Chip]:
    """With what only their scene knows: where a window of it began, and how it was refocused."""
    for chip in chips:
        assert chip.detection
        detection = msgspec.structs.replace(
            chip.detection.shifted(*chip.origin), scene_correction_rad=prepared.correction_rad
        )
        yield replace(chip, detection=detection, origin=(0, 0))


def _result(chip: Chip, focused: Focused, pixels: Pixels, named: Prediction | None) -> Result:
    position = _position(chip, pixels)
    unlocated = None if position else why_unlocated(chip)
    return Result(focused, named, position, _detection(chip, focused, pixels), unlocated)


def _position(chip: Chip, pixels: Pixels) -> Position | None:
    if chip.detection:
        return chip.detection.position
    if chip.geometry is None:
        return None
    return chip.geometry.locate(chip, *object_centre(pixels.amplitude_as_given))


def _detection(chip: Chip, focused: Focused, pixels: Pixels) -> Detection | None:
    """Blur stretches an object, so it is measured again once that is gone."""
    if chip.detection is None or not focused.rounds:
        return chip.detection
    from echosight_runtime.detection.size import measured

    return measured(chip.detection, chip, pixels)

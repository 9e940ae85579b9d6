"""The whole chain on ready-made chips: refocus, then name."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice
from threading import Lock
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.data.chip import Box, Chip, Detection, why_unlocated
from echosight_runtime.data.geometry import Position
from echosight_runtime.data.pixels import Pixels, clean_pixels, refuse_inverted
from echosight_runtime.data.results import Focused, Prediction, Result
from echosight_runtime.errors import BackendError, InputError, describe
from echosight_runtime.focus.chips import compare_chips, focus_chip, unchanged
from echosight_runtime.focus.estimators import named_estimators
from echosight_runtime.focus.judge import Judge
from echosight_runtime.focus.loop import Loop
from echosight_runtime.models.backends.choice import Backend
from echosight_runtime.models.bundle import Bundle
from echosight_runtime.recognition.enrolment import enrol
from echosight_runtime.recognition.gallery import Gallery
from echosight_runtime.recognition.locating import object_centre
from echosight_runtime.recognition.recogniser import Extractor, Recogniser

if TYPE_CHECKING:
    from echosight_runtime.detection.scene import Detector

CHIPS_A_TASK = 32

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Chain:
    def __init__(
        self,
        bundle: Bundle,
        backend: Backend,
        threads: int | None = None,
        estimators: Sequence[str] | None = None,
    ) -> None:
        self.bundle, self.backend = bundle, backend
        self.threads = usable_cores() if threads is None else threads
        if self.threads < 1:
            raise InputError(f"threads is {threads}; expected 1 or more")
        manifest, head = bundle.manifest, bundle.head("judge")
        layers = [(head[f"weight{i}"], head[f"bias{i}"]) for i in range(len(head) // 2)]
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
        self._start_threads()
        _OPEN_CHAINS.add(self)

    def _start_threads(self) -> None:
        self.pool = ThreadPoolExecutor(self.threads, "echosight")
        self._fitting = Lock()

    def close(self) -> None:
        self.pool.shutdown()
        self.backend.close()

    def __enter__(self) -> "Chain":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def detect(
        self, scene: Chip, detector: "Detector", gallery: Gallery | None = None
    ) -> Iterator[Chip]:
        """A chip round each object in a scene, which may still be in its file."""
        found = detector.detect(_as_scene(scene, gallery))
        return (_in_whole_scene(chip, scene.origin) for chip in found)

    def cut(
        self,
        scene: Chip,
        boxes: Iterable[tuple[Box, float | None]],
        gallery: Gallery | None = None,
    ) -> Iterator[Chip]:
        """As `detect`, but round boxes that are given, each with any score."""
        from echosight_runtime.detection.cutting import cut_chips

        return cut_chips(_as_scene(scene, gallery), boxes)

    def process(self, chips: Sequence[Chip], gallery: Gallery | None) -> list[Result]:
        """Refocus each chip and, given a gallery, name it."""
        recogniser = self.recogniser(gallery) if gallery and gallery.examples else None

        def attempt(batch: Sequence[Chip]) -> list[Result]:
            batch = [_as_for(chip, recogniser) for chip in batch]
            focused, pixels = zip(*(focus_chip(chip, self.loop) for chip in batch), strict=True)
            named = self._name(batch, pixels, recogniser) if recogniser else [None] * len(batch)
            return list(map(_result, batch, focused, pixels, named))

        def failure(chip: Chip, error: str) -> Result:
            named = recogniser.failure(error) if recogniser else None
            return Result(unchanged(chip, error=error), named, None, chip.detection)

        return self._in_batches(partial(_each_failing_alone, attempt, failure), chips)

    def classify(self, chips: Sequence[Chip], gallery: Gallery) -> list[Prediction]:
        """Name each chip as it is."""
        recogniser = self.recogniser(gallery)

        def attempt(batch: Sequence[Chip]) -> list[Prediction]:
            batch = [_as_for(chip, recogniser) for chip in batch]
            pixels = [clean_pixels(chip, chip.range_direction or "up") for chip in batch]
            return self._name(batch, pixels, recogniser)

        def failure(_: Chip, error: str) -> Prediction:
            return recogniser.failure(error)

        return self._in_batches(partial(_each_failing_alone, attempt, failure), chips)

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

    def recogniser(self, gallery: Gallery) -> Recogniser:
        with self._fitting:
            if gallery not in self._recognisers:
                self._recognisers[gallery] = Recogniser(gallery, self._extractor)
            return self._recognisers[gallery]

    def _in_batches(
        self, work: Callable[[Sequence[Item]], Iterable[Answer]], items: Sequence[Item]
    ) -> list[Answer]:
        if self.backend.extractor.closed:
            raise BackendError("the pipeline has been closed")
        batches = list(_tasks(items, self.threads, self.backend.extractor.max_batch))
        spread = self.pool.map if self.threads > 1 and len(batches) > 1 else map
        return [answer for answers in spread(work, batches) for answer in answers]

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
        while batch := list(islice(described, CHIPS_A_TASK * self.threads)):
            results = iter(self.process([c.loaded() for c in batch if c.is_complex], None))
            for chip in batch:
                yield replace(chip, image=next(results).focused.image) if chip.is_complex else chip

    def _name(
        self, chips: Sequence[Chip], pixels: Sequence[Pixels], recogniser: Recogniser
    ) -> list[Prediction]:
        return recogniser.name(list(map(recogniser.query, chips, pixels)), self.backend.extractor)


def _restart_threads() -> None:
    """A forked process has none of its parent's threads, and would wait for them for ever."""
    for chain in _OPEN_CHAINS:
        chain._start_threads()


_OPEN_CHAINS: WeakSet[Chain] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_threads)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _tasks(items: Sequence[Item], threads: int, fewest: int) -> Iterator[Sequence[Item]]:
    """Long tasks hand over the GIL least. They shrink at the end, so that no thread idles."""
    start = 0
    while left := max(0, len(items) - start):
        size = max(fewest, min(CHIPS_A_TASK, -(-left // (2 * threads - 1))))
        yield items[start : start + size]
        start += size


def _as_for(chip: Chip, recogniser: Recogniser | None) -> Chip:
    return chip.with_defaults(**recogniser.facts) if recogniser else chip


def _each_failing_alone(
    attempt: Callable[[Sequence[Chip]], list[Answer]],
    failure: Callable[[Chip, str], Answer],
    batch: Sequence[Chip],
) -> list[Answer]:
    """Whatever one chip raises becomes its own error, and does not cost its neighbours."""
    try:
        return attempt(batch)
    except BackendError:
        raise  # the device is at fault, and not the chip
    except Exception as error:
        if len(batch) == 1:
            return [failure(batch[0], describe(error))]
    return [_each_failing_alone(attempt, failure, [chip])[0] for chip in batch]


def _as_scene(scene: Chip, gallery: Gallery | None) -> Chip:
    scene = scene.with_defaults(**gallery.sensor.facts()) if gallery else scene
    refuse_inverted(scene)
    # Only the whole scene's geometry can say what it lacks.
    return replace(scene, unlocated=why_unlocated(scene))


def _in_whole_scene(chip: Chip, origin: tuple[int, int]) -> Chip:
    assert chip.detection
    return replace(chip, detection=chip.detection.shifted(*origin), origin=(0, 0))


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

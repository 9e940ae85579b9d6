"""The whole chain on ready-made chips: refocus, then name."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.data.chip import Chip, Detection
from echosight_runtime.data.geometry import Position
from echosight_runtime.data.pixels import Pixels, clean_pixels
from echosight_runtime.data.results import Focused, Prediction, Result
from echosight_runtime.errors import BackendError, InputError
from echosight_runtime.focus.chips import compare_chips, focus_chip, unchanged
from echosight_runtime.focus.estimators import named_estimators
from echosight_runtime.focus.judge import Judge
from echosight_runtime.focus.loop import Loop
from echosight_runtime.models.backends.choice import Backend
from echosight_runtime.models.bundle import HEAD_FILE, Bundle
from echosight_runtime.recognition.enrolment import enrol
from echosight_runtime.recognition.gallery import Gallery
from echosight_runtime.recognition.locating import object_centre
from echosight_runtime.recognition.recogniser import Extractor, Recogniser, Sighting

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
        manifest, head = bundle.manifest, bundle.arrays(HEAD_FILE)
        layers = [(head[f"weight{i}"], head[f"bias{i}"]) for i in range(len(head) // 2)]
        judge = Judge(backend.judge, manifest.judge.window_px, layers, manifest.antisymmetric_judge)
        self.loop = Loop(named_estimators(estimators), judge)
        self.estimators = list(self.loop.estimators)
        self._extractor = Extractor(
            bundle.id, self._embed, manifest.extractor.window_px[0], np.array(manifest.calibration)
        )
        self._pool = ThreadPoolExecutor(self.threads, "echosight")
        self._recognisers: WeakKeyDictionary[Gallery, Recogniser] = WeakKeyDictionary()
        self._fitting = Lock()

    def close(self) -> None:
        self._pool.shutdown()
        self.backend.close()

    def __enter__(self) -> "Chain":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def detect(
        self, scene: Chip, detector: "Detector", gallery: Gallery | None = None
    ) -> Iterator[Chip]:
        """A chip round each object in a scene, which may still be in its file."""
        return detector.detect(scene.with_defaults(**gallery.sensor.facts()) if gallery else scene)

    def process(self, chips: Sequence[Chip], gallery: Gallery | None) -> list[Result]:
        recogniser = self.recogniser(gallery) if gallery else None

        def one_batch(batch: Sequence[Chip]) -> list[Result]:
            batch = [_as_for(chip, recogniser) for chip in batch]
            focused, pixels = zip(*(self._focus(chip) for chip in batch), strict=True)
            named = self._name(batch, pixels, recogniser) if recogniser else [None] * len(batch)
            places, sizes = map(_position, batch, pixels), map(_detection, batch, focused, pixels)
            return list(map(Result, focused, named, places, sizes))

        return self._in_batches(one_batch, chips)

    def classify(self, chips: Sequence[Chip], gallery: Gallery) -> list[Prediction]:
        recogniser = self.recogniser(gallery)

        def one_batch(batch: Sequence[Chip]) -> list[Prediction]:
            batch = [_as_for(chip, recogniser) for chip in batch]
            return self._name(batch, [_cleaned(chip) for chip in batch], recogniser)

        return self._in_batches(one_batch, chips)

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
        return enrol(chips, labels, archive, self._extractor, base, remove)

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
        spread = self._pool.map if self.threads > 1 and len(batches) > 1 else map
        return [answer for answers in spread(work, batches) for answer in answers]

    def _embed(self, windows: FloatArray) -> FloatArray:
        stack = np.asarray(windows, np.float32)[:, None]
        rows = self._in_batches(self.backend.extractor, stack)  # type: ignore[arg-type]
        return np.array(rows, np.float32).reshape(
            len(stack), self.bundle.manifest.extractor.features
        )

    def _focus(self, chip: Chip) -> tuple[Focused, Pixels | str]:
        try:
            return focus_chip(chip, self.loop)
        except InputError as error:
            return unchanged(chip, error=str(error)), str(error)

    def _name(
        self, chips: Sequence[Chip], pixels: Sequence[Pixels | str], recogniser: Recogniser
    ) -> list[Prediction]:
        sightings = [_sighted(*pair, recogniser) for pair in zip(chips, pixels, strict=True)]
        seen = [each for each in sightings if isinstance(each, Sighting)]
        named = iter(recogniser.name(seen, self.backend.extractor) if seen else ())
        return [
            recogniser.failure(each) if isinstance(each, str) else next(named) for each in sightings
        ]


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


def _cleaned(chip: Chip) -> Pixels | str:
    """A chip's pixels, or what is wrong with them: one bad chip must not cost its neighbours."""
    try:
        return clean_pixels(chip, chip.range_direction or "up")
    except InputError as error:
        return str(error)


def _sighted(chip: Chip, pixels: Pixels | str, recogniser: Recogniser) -> Sighting | str:
    try:
        return pixels if isinstance(pixels, str) else recogniser.sight(chip, pixels)
    except InputError as error:
        return str(error)


def _position(chip: Chip, pixels: Pixels | str) -> Position | None:
    if chip.detection:
        return chip.detection.position
    if chip.geometry is None or isinstance(pixels, str):
        return None
    return chip.geometry.locate(chip, *object_centre(pixels.amplitude_as_given))


def _detection(chip: Chip, focused: Focused, pixels: Pixels | str) -> Detection | None:
    """Blur stretches an object, so it is measured again once that is gone."""
    if chip.detection is None or not focused.rounds or isinstance(pixels, str):
        return chip.detection
    from echosight_runtime.detection.size import measured

    return measured(chip.detection, chip, pixels)

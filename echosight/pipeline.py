"""The public face of the chain: arrays or chips in, results out."""

from collections.abc import Collection, Iterable, Iterator, Sequence, Sized
from pathlib import Path
from typing import Any

import numpy as np

from echosight.opening import open_chain
from echosight_runtime.arrays import Array, FloatArray
from echosight_runtime.data.chip import Chip, Scale, Spacing
from echosight_runtime.data.geometry import Direction
from echosight_runtime.data.lazy_image import RowConsumer
from echosight_runtime.data.results import Focused, Prediction, Result
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.files import open_chips, read_chips
from echosight_runtime.files.readers.stored import Choice, Echoes, Pairs
from echosight_runtime.models.backends.choice import BackendName, PrecisionChoice
from echosight_runtime.recognition.enrolment import MAX_ARCHIVED
from echosight_runtime.recognition.gallery import Gallery
from echosight_runtime.sonar.pings import Sonar

Chips = Iterable[Array | Chip]
Scene = Array | Chip | Path | str

_FACTS = ("range_direction", "scale", "pixel_spacing", "grazing_deg")


def read(
    path: Path | str,
    *,
    array: str | None = None,
    pairs: Pairs | None = None,
    band: int | None = None,
    window: tuple[int, int, int, int] | None = None,
    echoes: Echoes | None = None,
    sonar: Sonar | None = None,
    lazily: bool = False,
) -> list[Chip]:
    """Read the chips in a file, with whatever direction, spacing and position it gives.

    The keywords are the commands' options of the same names. With `lazily`, the pixels stay in
    the file until they are needed, so that `detect` and `enroll_boxes` can take any size.
    """
    choice = Choice(array, pairs, band, window, echoes, sonar or Sonar())
    return _lazily(path, choice) if lazily else read_chips(Path(path), choice)


class Pipeline:
    """Refocuses chips and names what is in them.

    Every method takes 2-D arrays or `Chip`s. `range_direction`, `scale`, `pixel_spacing` and
    `grazing_deg` stand for the chips that state none of their own.
    """

    def __init__(
        self,
        bundle: Path | str | None = None,
        *,
        backend: BackendName = "auto",
        threads: int | None = None,
        estimators: Sequence[str] | None = None,
        precision: PrecisionChoice = "auto",
    ) -> None:
        """By default: the shipped models, TensorRT if a GPU is ready, and every core."""
        self.chain = open_chain(bundle, backend, threads, estimators, precision)

    @property
    def backend(self) -> str:
        return self.chain.backend.name

    @property
    def backend_reason(self) -> str:
        return self.chain.backend.reason

    def close(self) -> None:
        self.chain.close()

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def focus(
        self,
        chips: Chips,
        *,
        range_direction: Direction | None = None,
        scale: Scale | None = None,
        pixel_spacing: Spacing | None = None,
        grazing_deg: float | None = None,
    ) -> list[Focused]:
        """Refocus each chip, or leave it exactly as it is."""
        given = _chips(chips, range_direction, scale, pixel_spacing, grazing_deg)
        return [result.focused for result in self.chain.process(list(given), None)]

    def compare(
        self,
        firsts: Chips,
        seconds: Chips,
        *,
        range_direction: Direction | None = None,
        scale: Scale | None = None,
        pixel_spacing: Spacing | None = None,
        grazing_deg: float | None = None,
    ) -> FloatArray:
        """The probability that each second image is better focused than its first."""
        where = (range_direction, scale, pixel_spacing, grazing_deg)
        one, other = list(_chips(firsts, *where)), list(_chips(seconds, *where))
        if len(one) != len(other):
            raise InputError(f"{len(one)} first images but {len(other)} second ones")
        return np.array(self.chain.compare(list(zip(one, other, strict=True))), float)

    def enroll(
        self,
        chips: Chips,
        labels: Iterable[Any],
        unlabelled: Chips | None = None,
        *,
        gallery: Gallery | None = None,
        remove: Collection[str] = (),
        range_direction: Direction | None = None,
        scale: Scale | None = None,
        pixel_spacing: Spacing | None = None,
        grazing_deg: float | None = None,
    ) -> Gallery:
        """Learn classes from a few examples each, and from any `unlabelled` archive.

        Labels become strings. With `gallery`, returns a new one that also has its examples,
        less the classes and example ids in `remove`.
        """
        if isinstance(unlabelled, Sized) and len(unlabelled) > MAX_ARCHIVED:
            raise InputError(f"an archive may hold at most {MAX_ARCHIVED:,} chips")
        where = (range_direction, scale, pixel_spacing, grazing_deg)
        archive = _chips(() if unlabelled is None else unlabelled, *where)
        remove = [remove] if isinstance(remove, str) else remove
        names = [str(label) for label in labels]
        return self.chain.enrol(
            list(_chips(chips, *where)), names, archive, _optional(gallery), remove
        )

    def classify(
        self,
        chips: Chips,
        gallery: Gallery,
        *,
        range_direction: Direction | None = None,
        scale: Scale | None = None,
        pixel_spacing: Spacing | None = None,
        grazing_deg: float | None = None,
    ) -> list[Prediction]:
        """Name each chip as it is, without refocusing."""
        given = _chips(chips, range_direction, scale, pixel_spacing, grazing_deg)
        return self.chain.classify(list(given), _checked(gallery))

    def process(
        self,
        chips: Chips,
        gallery: Gallery | None = None,
        *,
        range_direction: Direction | None = None,
        scale: Scale | None = None,
        pixel_spacing: Spacing | None = None,
        grazing_deg: float | None = None,
    ) -> list[Result]:
        """Refocus each chip and, given a gallery, name it."""
        given = _chips(chips, range_direction, scale, pixel_spacing, grazing_deg)
        return self.chain.process(list(given), _optional(gallery))

    def detect(
        self,
        scene: Scene,
        gallery: Gallery | None = None,
        *,
        false_alarms: float | None = None,
        object_px: int | None = None,
        range_direction: Direction | None = None,
        scale: Scale | None = None,
        pixel_spacing: Spacing | None = None,
        grazing_deg: float | None = None,
    ) -> list[Chip]:
        """Find the objects in a scene, and return a chip round each, with its `.detection`.

        A path is read a band at a time. `gallery` brings what `enroll_boxes` taught.
        `false_alarms` is the most a megapixel of speckle, and `object_px` a hint of the length of
        the objects sought.
        """
        from echosight_runtime.detection.scene import Detector

        settings: dict[str, Any] = {"false_alarms": false_alarms, "object_px": object_px}
        detector = Detector(
            **{name: value for name, value in settings.items() if value is not None}
        )
        opened = _opened(scene, detector.row_consumer(self.chain.search(_optional(gallery))))
        return [
            found
            for each in _described(opened, range_direction, scale, pixel_spacing, grazing_deg)
            for found in self.chain.detect(each, detector, _optional(gallery))
        ]

    def enroll_boxes(
        self,
        scenes: Iterable[Scene],
        boxes: Iterable[Iterable[Any]],
        gallery: Gallery | None = None,
        *,
        range_direction: Direction | None = None,
        scale: Scale | None = None,
        pixel_spacing: Spacing | None = None,
        grazing_deg: float | None = None,
    ) -> Gallery:
        """Teach the detector and the names. A scene is background wherever it has no box.

        `boxes` has a list of (left, top, right, bottom, label) for each scene. With `gallery`,
        returns a new one that also has all that it held.
        """
        _refuse_single(scenes)
        opened: list[Array | Chip] = []
        for scene in scenes:
            if len(inside := _opened(scene)) != 1:
                raise InputError(f"{scene}: holds {len(inside)} scenes; give them one by one")
            opened += inside
        described = list(_described(opened, range_direction, scale, pixel_spacing, grazing_deg))
        return self.chain.enrol_boxes(described, list(boxes), _optional(gallery))


def _opened(scene: Scene, consumer: RowConsumer | None = None) -> Sequence[Array | Chip]:
    return _lazily(scene, Choice(), consumer) if isinstance(scene, Path | str) else [scene]


def _lazily(path: Path | str, choice: Choice, consumer: RowConsumer | None = None) -> list[Chip]:
    try:
        return open_chips(Path(path), choice, consumer)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _chips(chips: Chips, *facts: Any) -> Iterator[Chip]:
    return map(Chip.loaded, _described(chips, *facts))


def _described(chips: Chips, *facts: Any) -> Iterator[Chip]:
    """facts: the values of `_FACTS`."""
    _refuse_single(chips)
    named = dict(zip(_FACTS, facts, strict=True))
    for index, chip in enumerate(chips):
        try:
            yield chip.with_defaults(**named) if isinstance(chip, Chip) else Chip(chip, **named)
        except InputError as error:
            raise InputError(f"chip {index}: {error}") from error


def _refuse_single(images: object) -> None:
    if isinstance(images, (Chip, str, Path)) or getattr(images, "ndim", None) == 2:
        raise InputError("expected a list of chips; put a single one in brackets, or use read()")


def _optional(gallery: Gallery | None) -> Gallery | None:
    return None if gallery is None else _checked(gallery)


def _checked(gallery: Gallery) -> Gallery:
    if not isinstance(gallery, Gallery):
        raise InputError(f"expected a Gallery, from enroll() or Gallery.load(), not {gallery!r}")
    return gallery

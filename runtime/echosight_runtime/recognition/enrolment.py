"""From labelled chips, and perhaps an unlabelled archive, to a gallery."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.data.chip import Chip, Sensor
from echosight_runtime.data.pixels import clean_pixels
from echosight_runtime.errors import InputError
from echosight_runtime.recognition.examples import Example, at_spacing, compact
from echosight_runtime.recognition.framing import framing_for
from echosight_runtime.recognition.gallery import Confusion, EnrolmentReport, Gallery
from echosight_runtime.recognition.head import Head, Views
from echosight_runtime.recognition.poses import TRUE_POSES, plan_views
from echosight_runtime.recognition.recogniser import Embedded, Extractor, embed_examples
from echosight_runtime.recognition.regions import Region
from echosight_runtime.recognition.window import Framing

MAX_EXAMPLES = 5_000
MAX_ARCHIVED = 100_000
EXAMPLE_FIELDS = 3.0  # kept round an example, so that the field of view can later grow
ARCHIVE_FIELDS = 1.0


def enrol(
    chips: Sequence[Chip],
    labels: Sequence[str],
    archive: Iterable[Chip],
    extractor: Extractor,
    base: Gallery | None = None,
    remove: Collection[str] = (),
) -> Gallery:
    """With `base`, keep all that it holds, less the classes and ids in `remove`."""
    if len(chips) != len(labels):
        raise InputError(f"{len(chips)} chips but {len(labels)} labels")
    if not base and not all(chip.range_direction or chip.detection for chip in chips):
        raise InputError(
            "enrolment must know which way shadows point in the chips: give range_direction "
            "(--range-direction) as up, down, left or right"
        )
    base = (base or empty_gallery()).without(remove)
    count = len(base.examples) + len(chips)
    if count > MAX_EXAMPLES or not (count or base.scenes):
        raise InputError(f"a gallery needs from 1 to {MAX_EXAMPLES:,} examples, not {count:,}")
    sensor = base.sensor if base.examples else common_sensor(chips).over(base.sensor)
    given = []
    for index, (chip, label) in enumerate(zip(chips, labels, strict=True)):
        name = chip.id or f"example {len(base.examples) + index}"
        given.append(replace(as_example(chip, sensor, index), id=name, label=label))
    return with_examples(replace(base, sensor=sensor), given, extractor, archive)


def empty_gallery() -> Gallery:
    return Gallery((), Sensor(), Framing(None, 1.0), EnrolmentReport(None, []))


def with_examples(
    base: Gallery, given: Sequence[Example], extractor: Extractor, archive: Iterable[Chip] = ()
) -> Gallery:
    """The gallery that `base` becomes with these further examples, fitted afresh."""
    if len(base.examples) + len(given) > MAX_EXAMPLES:
        raise InputError(f"a gallery may hold at most {MAX_EXAMPLES:,} examples")
    if not (base.examples or given):
        return replace(base, report=EnrolmentReport(None, []), learned=(), features={})
    framing = framing_for([*base.examples, *given], base.framing)
    framing = msgspec.structs.replace(framing, any_way_up=not base.sensor.range_direction)
    # Those of taught scenes were made compact as they streamed past.
    given = [each if each.scene else compact(each, framing, EXAMPLE_FIELDS) for each in given]
    # The same pixels given again are a corrected label, not a second example.
    fresh = set(map(_identity, given))
    examples = (*(each for each in base.examples if _identity(each) not in fresh), *given)
    features = embed_examples(examples, framing, extractor)
    views, _, ground = Embedded.of(examples, framing, features)
    names = sorted({example.label for example in examples})
    pool, pool_features = _embed_archive(base.learned, archive, base.sensor, framing, extractor)
    chosen = classes = np.empty(0, int)
    if pool:
        from echosight_runtime.recognition.archive import label_archive  # scipy.sparse loads slowly

        poses, _ = plan_views([example.label for example in examples], framing)
        linked = int(np.sum(poses < TRUE_POSES))
        chosen, classes = label_archive(views, linked, ground, pool_features, extractor.calibration)
    return replace(
        base,
        examples=examples,
        framing=framing,
        report=_report(views, names),
        learned=tuple(
            replace(pool[i], label=names[c]) for i, c in zip(chosen, classes, strict=True)
        ),
        features={extractor.id: np.concatenate([features, pool_features[chosen]])},
        corrections=dict(base.corrections),
    )


def common_sensor(chips: Sequence[Chip]) -> Sensor:
    """What most of the chips state."""

    def commonest(values: Iterable[Any]) -> Any:
        return next((value for value, _ in Counter(values).most_common() if value), None)

    return Sensor(
        range_direction=commonest(chip.range_direction for chip in chips),
        scale=commonest(c.scale or "amplitude" for c in chips if not c.is_complex) or "amplitude",
        pixel_spacing=commonest(chip.spacing_m for chip in chips),
    )


def as_example(chip: Chip, sensor: Sensor, index: int = 0) -> Example:
    """A chip upright and at the sensor's spacing, as yet unlabelled. Refuses what cannot be one."""
    try:
        chip = chip.with_defaults(**sensor.facts()).loaded()
        pixels = clean_pixels(chip, chip.range_direction or "up")
        if pixels.misstated:
            raise InputError("many values are negative; if they are decibels, give that as scale")
        amplitude, box = at_spacing(chip, pixels, sensor.spacing_m)
        if amplitude.min() == amplitude.max():
            raise InputError("the chip is empty")
    except InputError as error:
        raise InputError(f"{chip.id or f'chip {index}'}: {error}") from error
    return Example(chip.id or "", "", amplitude, box, grazing_deg=chip.grazing_deg)


def _identity(example: Example) -> tuple[bytes, Region | None]:
    return example.amplitude.tobytes(), example.box


def _embed_archive(
    earlier: Sequence[Example],
    archive: Iterable[Chip],
    sensor: Sensor,
    framing: Framing,
    extractor: Extractor,
) -> tuple[list[Example], FloatArray]:
    """Keeps only each chip's field of view and features, so the archive can stream past."""
    pool = list(earlier)
    for index, chip in enumerate(islice(archive, MAX_ARCHIVED + 1)):
        if index == MAX_ARCHIVED:
            raise InputError(f"an archive may hold at most {MAX_ARCHIVED:,} chips")
        try:
            example = as_example(chip, sensor, index)
        except InputError:
            continue  # nobody vouched for it, and it has nothing to teach
        example = replace(example, id=chip.id or f"archive {index}")
        pool.append(compact(example, framing, ARCHIVE_FIELDS))
    batches = [pool[start : start + 256] for start in range(0, len(pool), 256)] or [[]]
    windows = (
        np.array([each.window(framing, extractor.side) for each in batch]) for batch in batches
    )
    return pool, np.concatenate([extractor.describe(batch, framing) for batch in windows])


def _report(views: Views, names: list[str]) -> EnrolmentReport:
    head = Head(views)
    truths = views.classes[: views.owners.max() + 1]
    testable = (head.sizes[truths] > 1) & (len(names) > 1)
    if not testable.any():
        return EnrolmentReport(None, [])
    truths, guesses = truths[testable], head.left_out_classes()[testable]
    mistakes = Counter((names[t], names[g]) for t, g in zip(truths, guesses, strict=True) if t != g)
    confusions = [Confusion(*pair, count) for pair, count in mistakes.most_common()]
    return EnrolmentReport(float(np.mean(truths == guesses)), confusions)

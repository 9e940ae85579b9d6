"""From labelled chips, and perhaps an unlabelled archive, to a gallery."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.data.chip import Chip, Sensor
from echosight_runtime.data.pixels import clean_pixels
from echosight_runtime.errors import InputError
from echosight_runtime.recognition.examples import Example, at_spacing, compact
from echosight_runtime.recognition.framing import choose_framing
from echosight_runtime.recognition.gallery import Confusion, EnrolmentReport, Gallery
from echosight_runtime.recognition.head import Head, Views
from echosight_runtime.recognition.poses import TRUE_POSES, plan_views
from echosight_runtime.recognition.recogniser import Extractor, embed_examples, labelled_views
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
    """With `base`, keep its examples, less the classes and ids in `remove`."""
    kept = _remaining(base, remove)
    if len(chips) != len(labels):
        raise InputError(f"{len(chips)} chips but {len(labels)} labels")
    if not 0 < len(kept) + len(chips) <= MAX_EXAMPLES:
        raise InputError(
            f"a gallery needs from 1 to {MAX_EXAMPLES:,} examples, not {len(kept) + len(chips):,}"
        )
    sensor = _common_sensor(chips, base)
    given = [
        Example(
            chip.id or f"example {len(kept) + index}", label, example_amplitude(chip, sensor, index)
        )
        for index, (chip, label) in enumerate(zip(chips, labels, strict=True))
    ]
    framing = choose_framing([each.amplitude.astype(np.float32) for each in kept + given])
    given = [replace(e, amplitude=compact(e.amplitude, framing, EXAMPLE_FIELDS)) for e in given]
    # The same pixels given again are a corrected label, not a second example.
    fresh = {each.amplitude.tobytes() for each in given}
    examples = (*(each for each in kept if each.amplitude.tobytes() not in fresh), *given)
    features = embed_examples(examples, framing, extractor)
    views, ground = labelled_views(examples, framing, features)
    names = sorted({example.label for example in examples})
    earlier = [each for each in base.learned if each.label not in remove] if base else []
    pool, pool_features = _embed_archive(earlier, archive, sensor, framing, extractor)
    chosen = classes = np.empty(0, int)
    if pool:
        from echosight_runtime.recognition.archive import label_archive  # scipy.sparse loads slowly

        poses, _ = plan_views([example.label for example in examples], framing)
        linked = int(np.sum(poses < TRUE_POSES))
        chosen, classes = label_archive(views, linked, ground, pool_features, extractor.calibration)
    learned = tuple(replace(pool[i], label=names[c]) for i, c in zip(chosen, classes, strict=True))
    cache = {extractor.id: np.concatenate([features, pool_features[chosen]])}
    return Gallery(examples, sensor, framing, _report(views, names), learned, cache)


def _remaining(base: Gallery | None, remove: Collection[str]) -> list[Example]:
    examples = base.examples if base else ()
    if strangers := set(remove) - {name for each in examples for name in (each.label, each.id)}:
        raise InputError(f"the gallery has no class or example {min(strangers)!r} to remove")
    return [each for each in examples if each.label not in remove and each.id not in remove]


def _common_sensor(chips: Sequence[Chip], base: Gallery | None) -> Sensor:
    """What the gallery already records, or else what most of the chips state."""
    if base:
        return base.sensor

    def commonest(values: Iterable[Any]) -> Any:
        return next((value for value, _ in Counter(values).most_common() if value), None)

    if not all(chip.range_direction for chip in chips):
        raise InputError(
            "enrolment must know which way shadows point in the chips: give range_direction "
            "(--range-direction) as up, down, left or right"
        )
    return Sensor(
        range_direction=commonest(chip.range_direction for chip in chips),
        scale=commonest(c.scale or "amplitude" for c in chips if not c.is_complex) or "amplitude",
        pixel_spacing=commonest(chip.spacing_m for chip in chips),
    )


def example_amplitude(chip: Chip, sensor: Sensor, index: int) -> FloatArray:
    """A chip's upright amplitude at the sensor's spacing. Refuses what cannot be an example."""
    try:
        chip = chip.with_defaults(**sensor.facts()).loaded()
        pixels = clean_pixels(chip, chip.range_direction or "up")
        if pixels.misstated:
            raise InputError("many values are negative; if they are decibels, give that as scale")
        amplitude = at_spacing(pixels.amplitude, chip.spacing_m, sensor.spacing_m)
        if amplitude.min() == amplitude.max():
            raise InputError("the chip is empty")
    except InputError as error:
        raise InputError(f"{chip.id or f'chip {index}'}: {error}") from error
    return amplitude


def _embed_archive(
    earlier: list[Example],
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
            amplitude = example_amplitude(chip, sensor, index)
        except InputError:
            continue  # nobody vouched for it, and it has nothing to teach
        pool.append(
            Example(chip.id or f"archive {index}", "", compact(amplitude, framing, ARCHIVE_FIELDS))
        )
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

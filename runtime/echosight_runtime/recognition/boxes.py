"""From scenes with boxes to a gallery, which then teaches both the names and the detector."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import msgspec

from echosight_runtime.data.chip import Chip, Sensor
from echosight_runtime.detection.cutting import cut_chip
from echosight_runtime.detection.search import Search
from echosight_runtime.detection.teaching.marks import MarkedScene
from echosight_runtime.detection.teaching.patches import kept_patches
from echosight_runtime.detection.teaching.scenes import TaughtScene
from echosight_runtime.errors import InputError
from echosight_runtime.recognition.enrolment import (
    EXAMPLE_FIELDS,
    MAX_EXAMPLES,
    as_example,
    common_sensor,
    empty_gallery,
    with_examples,
)
from echosight_runtime.recognition.examples import Example, compact
from echosight_runtime.recognition.gallery import Gallery
from echosight_runtime.recognition.recogniser import Extractor

MAX_KEPT_PIXELS = 2**28
SENSOR_SCENES = 16  # the first so many settle a new gallery's direction, scale and spacing


@dataclass(frozen=True)
class BoxEnrolment:
    search: Search
    """Untaught."""
    extractor: Extractor
    refocused: Callable[[Iterable[Chip]], Iterator[Chip]]
    prepared: Callable[[Chip], Chip]
    """Gives a scene as it would be searched."""

    def gallery(
        self,
        scenes: Iterable[MarkedScene],
        base: Gallery | None = None,
        complain: Callable[[str], None] | None = None,
    ) -> Gallery:
        """The scenes stream past. With `complain`, one that cannot be used is left out."""
        base, scenes = base or empty_gallery(), iter(scenes)
        first = list(islice(scenes, SENSOR_SCENES))
        sensor = base.sensor
        if not base.examples:
            sensor = common_sensor([each.scene for each in first]).over(sensor)
        taught = {scene.fingerprint: scene for scene in base.scenes}
        examples: dict[str | None, list[Example]] = {}
        for marked in chain(first, scenes):
            try:
                scene, given = self._learn(marked, sensor, taught)
            except InputError as error:
                if complain is None:
                    raise
                complain(str(error))
                continue
            taught[scene.fingerprint], examples[scene.fingerprint] = scene, given
            _check_limits(taught.values(), sum(map(len, examples.values())))
        if not (taught or base.examples):
            raise InputError("there is no scene to learn from")
        kept = tuple(each for each in base.examples if each.scene not in examples)
        base = replace(base, examples=kept, sensor=sensor, scenes=tuple(taught.values()))
        given = [each for listed in examples.values() for each in listed]
        return with_examples(replace(base, corrections={}), given, self.extractor)

    def _learn(
        self, marked: MarkedScene, sensor: Sensor, taught: dict[str, TaughtScene]
    ) -> tuple[TaughtScene, list[Example]]:
        scene = marked.scene.with_defaults(**sensor.facts())
        name = scene.id or f"scene {len(taught)}"
        try:
            fingerprint = marked.fingerprint()
            earlier = taught.get(fingerprint)
            name = scene.id or (earlier.id if earlier else name)
            scene = self.prepared(scene)
            marked = marked._replace(scene=scene).after(earlier)
            patches = kept_patches(marked, self.search)
            marks = tuple(
                msgspec.structs.replace(mark, id=mark.id or f"{name} box {number}")
                for number, mark in enumerate(marked.marks)
            )
            named = [mark for mark in marks if mark.kind == "object" and mark.label]
            chips = (replace(cut_chip(scene, mark.box), id=mark.id) for mark in named)
            examples = [
                replace(_example(chip, sensor), label=mark.label or "", scene=fingerprint)
                for mark, chip in zip(named, self.refocused(chips), strict=True)
            ]
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        return TaughtScene(name, fingerprint, marks, marked.reviewed, patches), examples


def _example(chip: Chip, sensor: Sensor) -> Example:
    example = as_example(chip, sensor)
    if example.box is None:
        raise InputError(f"{chip.id}: there is no data in the box")
    return compact(example, empty_gallery().framing, EXAMPLE_FIELDS)


def _check_limits(scenes: Iterable[TaughtScene], examples: int) -> None:
    if examples > MAX_EXAMPLES:
        raise InputError(f"a gallery may hold at most {MAX_EXAMPLES:,} examples")
    if sum(patch.roots.size for scene in scenes for patch in scene.patches) > MAX_KEPT_PIXELS:
        raise InputError(
            f"a gallery may keep at most {MAX_KEPT_PIXELS:,} pixels of scenes; teach from fewer, "
            "or train the detector on them with `echosight train detector`"
        )

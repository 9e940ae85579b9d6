"""Pairs of images with a label that says which is better focused."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from echosight_runtime.arrays import Rng
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.geometry import Direction
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.files import read_chips
from echosight_simulation.motion import blurred, with_phase_error
from echosight_train.dafi.borrowed_phase import pga_phase
from echosight_train.dafi.proposals import IN_FOCUS_SHARE, cropped, qualities
from echosight_train.dafi.truths import Truths, centred
from echosight_train.tables import read_table

CLEAR_GAIN = 0.1  # the paper, too, kept only the pairs that were beyond dispute

Pair = tuple[Chip, Chip, bool, int]
"""Two images, whether the second is better, and a number for the scene that they show."""


def read_pairs(path: Path, direction: Direction | None) -> Iterator[Pair]:
    """From a CSV with `first`, `second`, and `better`: first, second, 1, 2 or the file's name."""
    scenes: dict[str, int] = {}
    for line, row in read_table(path, ("first", "second", "better")):
        answers = {"first": False, "1": False, "second": True, "2": True}
        answers |= {row["first"].lower(): False, row["second"].lower(): True}
        if row["better"].lower() not in answers:
            raise InputError(
                f"{path}, line {line}: `better` is {row['better']!r}; expected first or second"
            )
        files = [read_chips(path.parent / row[name]) for name in ("first", "second")]
        if any(len(chips) != 1 for chips in files):
            raise InputError(f"{path}, line {line}: each file must hold one chip")
        first, second = (chips[0].with_defaults(range_direction=direction) for chips in files)
        if first.range_direction is None:
            raise InputError(
                f"{path}, line {line}: the files do not say where range points; "
                "give --range-direction"
            )
        # Pairs that share a file show one scene, and must not straddle two folds.
        scene = scenes.get(row["first"], scenes.get(row["second"], line))
        scenes[row["first"]] = scenes[row["second"]] = scene
        yield first, second, answers[row["better"].lower()], scene


def pga_pairs(truths: Truths, count: int, rng: Rng) -> Iterator[Pair]:
    """Images before and after PGA, labelled by their coherence with the truth, in random order."""
    made = 0
    for attempt in range(50 * count):
        scene = attempt % len(truths.real) if truths.real else attempt
        truth = centred(truths.real[scene]) if truths.real else truths.draw(rng)
        sharp = rng.random() < IN_FOCUS_SHARE
        before = cropped(truth if sharp else blurred(truth, rng.uniform(0.5, 2.5), rng))
        phase = pga_phase(before, before.shape[1])
        was, now = qualities(before, cropped(truth), np.array([0 * phase, phase]))
        if abs(now - was) > CLEAR_GAIN:
            step = rng.choice([-1, 1])
            first, second = (Chip(before), Chip(with_phase_error(before, -phase)))[::step]
            yield first, second, bool(step * (now - was) > 0), scene
            if (made := made + 1) == count:
                return

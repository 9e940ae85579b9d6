"""The phase error of each section of a large scene, made to agree with its neighbours'."""

from functools import partial
from typing import NamedTuple

import numpy as np

from echosight_runtime.arrays import ComplexArray, FloatArray
from echosight_runtime.focus.carrier import Carrier
from echosight_runtime.focus.correction import Correction
from echosight_runtime.focus.loop import Loop
from echosight_runtime.focus.scene.basis import interpolated
from echosight_runtime.focus.scene.estimation import estimate_errors
from echosight_runtime.focus.scene.lines import line_contrasts
from echosight_runtime.focus.scene.phase_error import PhaseError
from echosight_runtime.focus.scene.scene import Scene
from echosight_runtime.focus.scene.sections import Sections
from echosight_runtime.streaming import map_ahead

BINS = 1024
ALIKE = 0.7  # the coherence between two phases that are taken for one error
FINER = 8
OBJECTING_SIGMAS = 4.0


class SectionError(NamedTuple):
    carrier: Carrier
    errors: tuple[PhaseError, ...]
    correction: Correction


class Survey(NamedTuple):
    sections: Sections
    found: list[SectionError | None]
    missing_pixels: int

    @property
    def gain(self) -> float:
        return sum(each.correction.gain for each in self.found if each)


def survey(sections: Sections, loop: Loop, threads: int) -> Survey:
    outcomes = list(map_ahead(partial(_estimate, sections, loop), range(len(sections)), threads))
    found, middle = [each for each, _ in outcomes], np.array([sections.lines / 2])
    accepted = [(index, each) for index, each in enumerate(found) if each]
    last, confirmed = None, False
    for index, each in accepted:
        aligned = _aligned(each, last, middle) if last else None
        found[index] = last = aligned or each
        confirmed |= aligned is not None
    if confirmed:
        _spread_over_bare_ground(found, sections)
    return Survey(sections, found, sum(missing for _, missing in outcomes))


def _estimate(sections: Sections, loop: Loop, index: int) -> tuple[SectionError | None, int]:
    image, rows, missing = sections.sample(index)
    if not image.any():
        return None, missing
    scene = Scene.measured(image, rows)
    (errors, _, correction), _ = estimate_errors(scene, loop)
    return SectionError(scene.carrier, errors, correction) if correction else None, missing


def _aligned(
    section: SectionError, neighbour: SectionError, row: FloatArray
) -> SectionError | None:
    """With the neighbour's constant and linear phase, or None if their errors are not alike.

    No image shows those two terms, but a step in either would show as a seam.
    """
    error, other = section.errors[0], neighbour.errors[0]
    if error.changes_along_track or other.changes_along_track:
        return None
    ours, theirs = (each.sampled(row, row, 1, BINS)[0, 0] for each in (error, other))
    frequency = np.linspace(-0.5, 0.5, BINS, endpoint=False)
    offset = (section.carrier.centre - neighbour.carrier.centre + 0.5) % 1 - 0.5
    theirs = np.interp(frequency + offset, frequency, theirs)
    energy = interpolated(error.energy, BINS)
    difference = energy / energy.sum() * np.exp(1j * (theirs - ours))
    matches = np.abs(np.fft.fft(difference, FINER * BINS))
    if matches.max() < ALIKE:
        return None
    slope = 2 * np.pi * BINS * np.fft.fftfreq(len(matches))[matches.argmax()]
    left = difference * np.exp(-1j * slope * frequency)
    level = np.angle(left.sum())
    finer, rest = np.polyfit(frequency, np.angle(left * np.exp(-1j * level)), 1, w=np.sqrt(energy))
    own_bins = np.linspace(-0.5, 0.5, len(error.common), endpoint=False)
    moved = error.plus(level + rest + (slope + finer) * own_bins)
    return section._replace(errors=(moved, *section.errors[1:]))


def _spread_over_bare_ground(found: list[SectionError | None], sections: Sections) -> None:
    """A section that shows no error takes its neighbour's, unless that plainly blurs it.

    Its faint objects are as blurred as the neighbour's bright ones.
    """
    steps = [(index, index + 1) for index in range(len(found) - 1)]
    for source, target in steps + [step[::-1] for step in reversed(steps)]:
        known = found[source]
        if known and not found[target] and not known.errors[0].changes_along_track:
            image, rows, _ = sections.sample(target)
            corrected = known.errors[0].removed_from(image, known.carrier.phasors, rows)
            if image.any() and not _loses_contrast(image, corrected):
                found[target] = known._replace(errors=known.errors[:1])


def _loses_contrast(before: ComplexArray, after: ComplexArray) -> bool:
    """By more than speckle's chance, which the median line shows."""
    corrected = np.where(before == 0, 0, after)
    changes = line_contrasts(corrected) - line_contrasts(before)
    chance = 1.5 * np.median(np.abs(changes - np.median(changes))) * np.sqrt(len(changes))
    return bool(changes.sum() < -OBJECTING_SIGMAS * chance)

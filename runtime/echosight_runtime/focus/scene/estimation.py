"""The gated loop for a scene. Each costlier estimator runs only if a probe shows blur for it."""

from typing import NamedTuple

import numpy as np

from echosight_runtime.arrays import ComplexArray, IntArray
from echosight_runtime.focus.correction import Correction, remove_phase
from echosight_runtime.focus.gate import Gate
from echosight_runtime.focus.loop import Loop
from echosight_runtime.focus.refocus import MIN_ENERGY_KEPT
from echosight_runtime.focus.scene.along_track import along_track_error
from echosight_runtime.focus.scene.basis import swapped_halves
from echosight_runtime.focus.scene.blocks import find_suspects
from echosight_runtime.focus.scene.phase_error import PhaseError
from echosight_runtime.focus.scene.probe import (
    OF_SHARP_SCENES,
    WITHIN_TILES,
    Blur,
    blur_shown,
    shows_smooth_blur,
)
from echosight_runtime.focus.scene.scene import Scene
from echosight_runtime.focus.scene.whole_aperture import unshifted, whole_aperture_error

SHORTEST_APERTURE_PX = 160  # tiles see as much of any shorter line
LONGEST_CHIP_PX = 256  # up to this, no time goes on a probe of whole lines
TILE_REACH_PX = 16  # a tile that finds a longer blur has seen only a part of it
OVERWHELMING_NATS = 1000.0  # after which the judge need only lean the same way
FAVOURED = Gate(probability=0.5, gain=0.02)
PLAIN_LOSS = 0.1  # more than the objects' own phases, which the strict gate is for, could mimic
WORTH_SEARCHING, WORTH_REFINING = 0.002, 0.009  # missing a blur costs more than leaving a trace
NO_PHASE = np.zeros(2, np.float32)


class Estimate(NamedTuple):
    errors: tuple[PhaseError, ...]
    """Those accepted, in the order in which they come out."""
    image: ComplexArray
    """Without them."""
    correction: Correction | None
    """The method, and the judge's verdict on `image` against the input."""


def estimate_errors(scene: Scene, loop: Loop) -> tuple[Estimate, IntArray]:
    """The smooth errors that pass the gate, and the blocks that still look blurred after them."""
    # Whoever chooses among the estimators gets those alone.
    modelling = loop.estimators.has_defaults
    searchable = modelling and scene.width >= SHORTEST_APERTURE_PX
    estimate, searched = _overall(scene, loop) if searchable else (_tiles(scene, loop), False)
    suspects, widespread = find_suspects(estimate.image, scene.carrier.phasors)
    if searchable and not searched and widespread:
        rival = _tile_error(scene, estimate.correction)
        estimate = _whole_aperture(scene, rival, loop) or estimate
        suspects, widespread = find_suspects(estimate.image, scene.carrier.phasors)
    if modelling and widespread:
        estimate = _along_track(scene, estimate, loop) or estimate
        suspects, widespread = find_suspects(estimate.image, scene.carrier.phasors)
    return estimate, suspects


def _overall(scene: Scene, loop: Loop) -> tuple[Estimate, bool]:
    """The error of the whole track, and whether the whole aperture had to be searched for it."""
    probed = scene.width > LONGEST_CHIP_PX
    blur = blur_shown(scene, NO_PHASE) if probed else Blur(0, 0)
    if blur.exceeds(WITHIN_TILES):
        return _whole_aperture(scene, _tile_error(scene, None), loop) or _tiles(scene, loop), True
    by_tiles = loop(scene.aperture, loop.gate_for(scene.aperture))
    error = _tile_error(scene, by_tiles)
    doubtful = error.reach_px > TILE_REACH_PX
    if probed and not doubtful:
        if by_tiles:  # they take out no echoes, and may have found less than the probe showed
            unexplained_rad = max(blur.whole**0.5 - scene.aperture.rms(by_tiles.phase), 0)
            left = Blur(unexplained_rad**2, blur.echoes)
            blur = blur_shown(scene, error.common) if left.exceeds(OF_SHARP_SCENES) else left
        limit = WORTH_REFINING if by_tiles else WORTH_SEARCHING
        doubtful = blur.exceeds(OF_SHARP_SCENES) or shows_smooth_blur(scene, error.common, limit)
    estimate = _whole_aperture(scene, error, loop) if doubtful else None
    return estimate or _applied(scene, by_tiles, error), doubtful


def _tile_error(scene: Scene, by_tiles: Correction | None) -> PhaseError:
    weight = scene.aperture.weight
    phase = by_tiles.phase if by_tiles else np.zeros(len(weight), np.float32)
    return PhaseError.uniform(swapped_halves(phase), swapped_halves(weight))


def _tiles(scene: Scene, loop: Loop) -> Estimate:
    by_tiles = loop(scene.aperture, loop.gate_for(scene.aperture))
    if by_tiles is None:
        return Estimate((), scene.image, None)
    return _applied(scene, by_tiles, _tile_error(scene, by_tiles))


def _applied(scene: Scene, by_tiles: Correction | None, error: PhaseError) -> Estimate:
    if by_tiles:
        corrected, weight = np.empty_like(scene.image), scene.aperture.weight
        kept = remove_phase(scene.image, scene.carrier.phasors, by_tiles.phase, weight, corrected)
        if kept >= MIN_ENERGY_KEPT:
            return Estimate((error,), corrected, by_tiles)
    return Estimate((), scene.image, None)


def _whole_aperture(scene: Scene, rival: PhaseError, loop: Loop) -> Estimate | None:
    error, gain_nats = whole_aperture_error(scene, rival.common)
    # Under a long blur tiles also misplace the scene, so they are then no rival.
    if gain_nats <= 0 and rival.reach_px <= TILE_REACH_PX:
        return None
    error = unshifted(error, scene)
    corrected = error.removed_from(scene.image, scene.carrier.phasors, scene.rows)
    verdict = loop.weigh(scene.image, corrected, scene.carrier.phasors)
    # The judge's tiles are too short to show how much far echoes cost, but the phase tells that.
    gain = max(verdict.gain, error.loss) if error.changes_with_range else error.loss
    verdict = verdict._replace(gain=gain)
    gate = loop.gate_for(scene.aperture)
    if error.loss > PLAIN_LOSS:
        gate = FAVOURED if gain_nats > OVERWHELMING_NATS else loop.gates.usual
    if not gate.passes(*verdict):
        return None
    phase = swapped_halves(error.common)
    method = "range-model" if error.changes_with_range else "whole-aperture"
    return Estimate((error,), corrected, Correction(phase, method, *verdict, 1))


def _along_track(scene: Scene, before: Estimate, loop: Loop) -> Estimate | None:
    phasors = scene.carrier.phasors
    error = along_track_error(before.image, phasors, scene.rows)
    corrected = error.removed_from(before.image, phasors, scene.rows)
    verdict = loop.weigh(before.image, corrected, phasors)
    if not loop.gates.strict.passes(*verdict):
        return None
    rounds = 1
    if before.correction:
        verdict, rounds = loop.weigh(scene.image, corrected, phasors), before.correction.rounds + 1
    correction = Correction(error.common, "track-model", *verdict, rounds)
    return Estimate((*before.errors, error), corrected, correction)

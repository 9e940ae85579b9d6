"""Estimating an error that changes along the track, as sway does in a stripmap, as one model."""

import numpy as np

from echosight_runtime.arrays import ComplexArray, FloatArray, IntArray
from echosight_runtime.focus.scene.basis import KNOT_PX, frequency_terms, track_terms
from echosight_runtime.focus.scene.fit import Model, fit_model
from echosight_runtime.focus.scene.lines import cell_sums, cut_lines
from echosight_runtime.focus.scene.phase_error import PhaseError, range_terms

STRETCH_PX = 64
CELL_PX = 8
OBJECTS_A_KNOT = 16
TERMS = 4
RANGE_PENALTIES = (1, 10, 60)  # for the constant, the slope and the bend in range
BENDING_PENALTY = 0.7
SIZE_PENALTY = 0.3


def along_track_error(image: ComplexArray, phasors: ComplexArray, rows: FloatArray) -> PhaseError:
    """Splines along the track, by polynomials in range and in frequency, fitted to bright objects.

    `rows` says where in range each line of the image lies.
    """
    lines_of, columns = _bright_objects(image)
    lines = cut_lines(image, phasors, lines_of, columns - STRETCH_PX // 2, STRETCH_PX, STRETCH_PX)
    span = float(rows[0]), float(rows[-1])
    along = track_terms(np.resize(columns, len(lines.rows)), image.shape[1])
    across = range_terms(rows[lines.rows], span, len(RANGE_PENALTIES))
    design = (along[:, :, None] * across[:, None]).reshape(len(along), -1)
    knots = np.eye(along.shape[1])
    bends = np.diff(knots, 2, axis=0)
    penalty = BENDING_PENALTY * bends.T @ bends + SIZE_PENALTY * knots
    basis, common = frequency_terms(lines.energy, TERMS)[2:], np.zeros(STRETCH_PX, np.float32)
    model = Model(common, design, basis, np.kron(penalty, np.diag(RANGE_PENALTIES)))
    parameters = fit_model(lines, model, max_steps=24).parameters
    return PhaseError(common, lines.energy, basis, parameters.reshape(len(knots), -1, TERMS), span)


def _bright_objects(image: ComplexArray) -> tuple[IntArray, IntArray]:
    """The lines and columns of those that stand out most, in each knot's length of the track."""
    energy, amplitude, filled = cell_sums(image, CELL_PX)
    cells, per_knot = energy.shape[1], KNOT_PX // CELL_PX
    clutter = _moving_sum(amplitude, 4) / (_moving_sum(filled, 4) + 1e-3)
    prominence = (energy + _moving_sum(energy, 1)) / (clutter**2 + 1e-30)
    prominence = np.pad(prominence, [(0, 0), (0, -cells % per_knot)])
    prominence = prominence.reshape(len(image), -1, per_knot)
    lines = np.argsort(-prominence.max(axis=2), axis=0)[:OBJECTS_A_KNOT]
    knots = np.arange(prominence.shape[1])
    best_cells = knots * per_knot + prominence[lines, knots].argmax(axis=2)
    return lines.ravel(), best_cells.ravel() * CELL_PX + CELL_PX // 2


def _moving_sum(values: FloatArray, reach: int) -> FloatArray:
    padded = np.pad(values, [(0, 0), (reach, reach)])
    return np.sum([padded[:, at : at + values.shape[1]] for at in range(2 * reach + 1)], axis=0)

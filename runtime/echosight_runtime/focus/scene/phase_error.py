"""A smooth model of a scene's phase error, and taking it out of the scene."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy import fft

from echosight_runtime.acceleration.compiled import inner_no_alloc, integer, kernel
from echosight_runtime.acceleration.tile import RUN, Tile, read, scatter, write
from echosight_runtime.acceleration.tile_fft import (
    fill_centred,
    multiply_rows,
    new_plan,
    set_factors,
    transform,
)
from echosight_runtime.acceleration.vector import LANES, zeros
from echosight_runtime.arrays import ComplexArray, FloatArray, IntArray
from echosight_runtime.focus.scene.basis import (
    each_interpolated,
    group_delay_px,
    interpolated,
    polynomials,
    swapped_halves,
    track_terms,
)
from echosight_runtime.focus.scene.line_phase import remove_line_phases
from echosight_runtime.focus.scene.lines import bins_for

NODE_PX = 8  # an error that changes along the track is evaluated this often
EXTRAPOLATED = 0.08  # of the span in range, at each end
_NO_TERMS, _NO_PARAMETERS = np.zeros((0, 0)), np.zeros((1, 1, 0))


@dataclass(frozen=True)
class PhaseError:
    """A phase that all lines share, and polynomials in frequency that vary over the scene."""

    common: FloatArray
    """(bins,)"""
    energy: FloatArray
    """(bins,): the share of the energy in each bin."""
    basis: FloatArray
    """(terms, bins). There are no terms if the error is the same everywhere."""
    parameters: FloatArray
    """(knots along the track, polynomials in range, terms). One knot stands for all the track."""
    span: tuple[float, float] = (0, 1)
    """The rows between which the error was measured. Well beyond them it is held level."""

    @classmethod
    def uniform(cls, common: FloatArray, energy: FloatArray) -> "PhaseError":
        return cls(np.asarray(common, np.float32), energy, _NO_TERMS, _NO_PARAMETERS)

    @property
    def changes_with_range(self) -> bool:
        return self.parameters.shape[1] > 1

    @property
    def changes_along_track(self) -> bool:
        return len(self.parameters) > 1

    @cached_property
    def reach_px(self) -> int:
        """How far a correction moves most of the energy: three times its typical group delay."""
        delay_px = group_delay_px(self.common, self.energy)
        if len(self.basis):
            largest = np.abs(self.parameters).sum(axis=1).max(axis=0)
            delays = largest * [group_delay_px(term, self.energy) for term in self.basis]
            delay_px = math.hypot(delay_px, *delays)
        return int(3 * delay_px)

    @cached_property
    def loss(self) -> float:
        """The share of a point's peak power that the common phase takes away."""
        return 1 - abs(complex(self.energy @ np.exp(1j * self.common))) ** 2

    def plus(self, phase: FloatArray) -> "PhaseError":
        return replace(self, common=(self.common + phase).astype(np.float32))

    def coefficients(self, rows: FloatArray, columns: FloatArray, width: int) -> FloatArray:
        """(columns, terms, rows), in a scene of this width."""
        if not len(self.basis):
            return np.zeros((1, 0, len(rows)), np.float32)
        across = range_terms(rows, self.span, self.parameters.shape[1])
        at_knots = self.parameters.transpose(0, 2, 1)
        if self.changes_along_track:
            at_knots = np.tensordot(track_terms(columns, width), at_knots, 1)
        return np.ascontiguousarray(at_knots @ across.T, np.float32)

    def sampled(self, rows: FloatArray, columns: FloatArray, width: int, bins: int) -> FloatArray:
        """(columns or 1, rows, bins): the error at these places."""
        varying = self.coefficients(rows, columns, width).transpose(0, 2, 1)
        return interpolated(self.common, bins) + varying @ each_interpolated(self.basis, bins)

    def removed_from(
        self, image: ComplexArray, phasors: ComplexArray, rows: FloatArray
    ) -> ComplexArray:
        """`image` is contiguous, and its lines lie at these `rows` of the scene."""
        width, bins, corrected = image.shape[1], len(self.common), np.empty_like(image)
        nodes = np.arange(0, width + NODE_PX, NODE_PX)
        lanes = rows.take(np.arange(len(rows) + -len(rows) % LANES), mode="wrap")
        coefficients = self.coefficients(lanes, nodes, width)
        common, basis = self.common, self.basis
        if not self.changes_along_track and bins < width + self.reach_px // 2:
            bins = bins_for(width + min(self.reach_px, width))
            resampled = _padded if len(common) >= width else interpolated
            common, basis = resampled(common, bins), each_interpolated(basis, bins)
        common, basis = swapped_halves(common), swapped_halves(basis)
        _remove(image, phasors, common, basis, coefficients, corrected)
        return corrected


def range_terms(rows: FloatArray, span: tuple[float, float], count: int) -> FloatArray:
    """(rows, count)"""
    extent = max(span[1] - span[0], 1) * (1 + 2 * EXTRAPOLATED)
    return polynomials((2 * rows - span[0] - span[1]) / extent, count)


def _padded(phase: FloatArray, bins: int) -> FloatArray:
    """The same filter on more bins. Interpolating the phase would weaken its far echoes."""
    response, half = fft.ifft(np.exp(1j * phase)), len(phase) // 2
    padding = np.zeros(bins - len(phase))
    return np.angle(fft.fft(np.concatenate([response[:half], padding, response[half:]])))


@kernel
def _remove(
    image: ComplexArray,
    phasors: ComplexArray,
    common: FloatArray,
    basis: FloatArray,
    coefficients: FloatArray,
    corrected: ComplexArray,
) -> None:
    """With one node, filter each line whole. With more, filter round each node and cross-fade.

    coefficients: (nodes, terms, lines). The bins are in FFT order.
    """
    (height, width), bins, nodes = image.shape, len(common), len(coefficients)
    margin = bins // 2 if nodes > 1 else 0
    length = max(bins + (nodes - 1) * NODE_PX, width)
    source, target = zeros((length, 2, LANES), np.float32), zeros((length, 2, LANES), np.float32)
    plan, lines = new_plan(bins), zeros(LANES, np.intp)
    set_factors(common, plan.factors)
    tile = plan.tile
    for top in range(0, height, LANES):
        for lane in range(LANES):  # spare lanes repeat the first lines, as their coefficients do
            lines[lane] = (top + lane) % height
        fill_centred(source[margin : margin + width], image, lines, integer(0), phasors)
        for node in range(nodes):
            for row in range(bins):
                write(tile, row, read(source, node * NODE_PX + row))
            transform(tile, plan.spare, plan.forward)
            if len(basis):
                remove_line_phases(tile, common, basis, coefficients[node], top, tile)
            else:
                multiply_rows(tile, plan.factors, tile)
            transform(tile, plan.spare, plan.inverse)
            if nodes > 1:
                _fade_in(tile, target[node * NODE_PX :])
        _write_lines(target[margin:] if nodes > 1 else tile, 1 / bins, phasors, lines, corrected)


@inner_no_alloc
def _fade_in(piece: Tile, target: Tile) -> None:
    """Fade from what `target` holds to the middle of `piece`, and leave what follows that."""
    middle = len(piece) // 2
    for row in range(middle - NODE_PX, middle + NODE_PX):
        share = min((row - middle) / NODE_PX + 1, 1.0)
        write(target, row, read(target, row) * (1 - share) + read(piece, row) * share)


@inner_no_alloc
def _write_lines(
    tile: Tile, gain: float, phasors: ComplexArray, lines: IntArray, image: ComplexArray
) -> None:
    width = image.shape[1]
    for row in range(width):
        write(tile, row, read(tile, row) * phasors[row].conjugate() * gain)
    for start in range(0, width, RUN):
        column = min(start, width - RUN)
        scatter(image, lines, column, tile, column)

"""Errors that change along the track or with range: local estimates, joined without seams."""

from dataclasses import dataclass

import numpy as np
from numpy import fft

from echosight_runtime.arrays import ComplexArray, FloatArray, IntArray
from echosight_runtime.compiled import integer, kernel
from echosight_runtime.focus.aperture import measure_aperture
from echosight_runtime.focus.loop import Correction, Gate, Loop
from echosight_runtime.focus.phase import spread_phase
from echosight_runtime.focus.pixel_cost import MIXED, new_maps, pixel_cost
from echosight_runtime.focus.tile_fft import new_plan
from echosight_runtime.focus.tiling import Tiling, choose_tiles, starts, tile_contrast
from echosight_runtime.focus.vector import LANES, zeros

BLOCK_PX = 64
SMALLEST_SIDE_PX = 112  # anything less has room for only one block
SUSPICIOUS_NATS = 14.0
CRUDE_RAD = ((0.0, 0.0), (0.9, 0.0), (-0.9, 0.0), (2.2, 0.0), (-2.2, 0.0), (0.0, 0.8), (0.0, -0.8))
"""The quadratic and cubic terms that a probe tries. The first is no correction."""
LOCAL_GATE = Gate(probability=0.9, gain=0.08)  # many blocks are many chances to be wrong


@dataclass(frozen=True)
class Blocks:
    """What is left to correct in each block, after the global correction."""

    rows: IntArray
    columns: IntArray
    """Where the blocks start."""
    corrections: dict[tuple[int, int], Correction]
    """By (azimuth block, range block), for those that need one."""

    def phases(self) -> FloatArray:
        """(azimuth blocks, range blocks, BLOCK_PX), in FFT order."""
        phases = np.zeros((len(self.columns), len(self.rows), BLOCK_PX), np.float32)
        for place, correction in self.corrections.items():
            phases[place] = correction.phase
        return phases


def estimate_blocks(image: ComplexArray, phasors: ComplexArray, loop: Loop) -> Blocks | None:
    """Run the loop on each block that still looks blurred. None if none gains."""
    height, width = image.shape
    if max(height, width) < SMALLEST_SIDE_PX or width < BLOCK_PX:
        return None
    rows, columns, probed, corners = _lay_out(image)
    probes = measure_aperture(image, phasors, Tiling(corners, BLOCK_PX))
    suspects = set()
    for probe in _blurred(probes.spectra, probes.basis).tolist():
        down, across = divmod(probe, len(probed))
        middle = int(probed[across])
        beside = range(max(middle - 1, 0), min(middle + 2, len(columns)))
        suspects |= {(down, along) for along in beside}
    corrections = {}
    for down, along in sorted(suspects):
        block = image[rows[down] :, columns[along] :][:BLOCK_PX, :BLOCK_PX].copy()
        aperture = measure_aperture(block, phasors[columns[along] :], choose_tiles(block))
        if correction := loop(aperture, LOCAL_GATE):
            corrections[along, down] = correction
    return Blocks(rows, columns, corrections) if corrections else None


@kernel
def _lay_out(image: ComplexArray) -> tuple[IntArray, IntArray, IntArray, IntArray]:
    """Where the blocks start, which columns of them are probed, and the corners of the probes.

    Every other block covers the image, and each is probed at its best tile.
    """
    (height, width), side, per_block = image.shape, integer(BLOCK_PX), BLOCK_PX // LANES
    rows, columns = starts(height, side, side), starts(width, side, side // 2)
    probed, lefts = zeros(len(columns) // 2 + 1, np.intp), zeros(len(columns) // 2 + 1, np.intp)
    for across in range(len(probed)):
        probed[across] = min(2 * across, len(columns) - 1)
        lefts[across] = columns[probed[across]]
    bands = zeros(len(rows) * per_block, np.intp)
    for band in range(len(bands)):
        bands[band] = min(
            rows[band // per_block] + band % per_block * LANES, max(height - LANES, 0)
        )
    contrast = tile_contrast(image, bands, lefts, side, integer(1))
    corners = zeros((len(rows) * len(probed), 2), np.intp)
    for probe in range(len(corners)):
        best, across = probe // len(probed) * per_block, probe % len(probed)
        for band in range(best + 1, best + per_block):
            if contrast[band, across] > contrast[best, across]:
                best = band
        corners[probe, 0], corners[probe, 1] = bands[best], lefts[across]
    return rows, columns, probed, corners


@kernel
def _blurred(spectra: FloatArray, basis: FloatArray) -> IntArray:
    """The tiles whose cost a crude correction plainly lowers."""
    bins = basis.shape[1]
    plan, maps, phase = new_plan(bins), new_maps(bins), zeros(bins, np.float32)
    no_pull, found, count = zeros((0, bins), np.float32), zeros(len(spectra), np.intp), 0
    for tile in range(len(spectra)):
        bar = 0.0
        for trial in range(len(CRUDE_RAD)):
            quadratic, cubic = CRUDE_RAD[trial]
            for index in range(bins):
                phase[index] = quadratic * basis[0, index] + cubic * basis[1, index]
            cost = pixel_cost(spectra[tile : tile + 1], phase, MIXED, plan, maps, no_pull)
            if trial == 0:
                bar = cost - SUSPICIOUS_NATS
            elif cost < bar:
                found[count] = tile
                count += 1
                break
    return found[:count]


def correct_blocks(centred: ComplexArray, blocks: Blocks) -> ComplexArray:
    """Interpolate the phase between blocks in range, and cross-fade between them in azimuth."""
    (height, width), phases = centred.shape, blocks.phases()
    corrected, bins = centred.copy(), 2 * BLOCK_PX
    for along in {along for along, _ in blocks.corrections}:
        share = _share(blocks.columns, along, width)
        first, last = np.flatnonzero(share)[[0, -1]]
        left = (first + last + 1 - bins) // 2
        reach = slice(max(left, 0), min(left + bins, width))
        phase = np.zeros((height, bins), np.float32)
        for down in np.flatnonzero(phases[along].any(axis=1)).tolist():
            weight = _share(blocks.rows, down, height)
            lines = np.flatnonzero(weight)
            phase[lines] += weight[lines, None] * spread_phase(phases[along, down], bins)
        lines = np.flatnonzero(phase.any(axis=1))
        change = np.cos(phase[lines]) - 1 - 1j * np.sin(phase[lines])
        piece = centred[lines, reach] * share[reach]
        corrected[lines, reach] += fft.ifft(fft.fft(piece, bins) * change)[:, : piece.shape[1]]
    return corrected


def _share(block_starts: IntArray, block: int, side: int) -> FloatArray:
    """A block's weight at each pixel. The weights of all blocks sum to one."""
    mine = np.arange(len(block_starts)) == block
    return np.interp(np.arange(side), block_starts + (BLOCK_PX - 1) / 2, mine).astype(np.float32)

"""Blur that no smooth model explains, as of a moving object: block by block, without seams."""

from dataclasses import dataclass

import numpy as np
from numpy import fft

from echosight_runtime.acceleration.compiled import gil_kernel, integer, kernel, stage
from echosight_runtime.acceleration.vector import LANES, zeros
from echosight_runtime.arrays import ComplexArray, FloatArray, IntArray
from echosight_runtime.focus.aperture import Aperture, measure_aperture
from echosight_runtime.focus.correction import Correction
from echosight_runtime.focus.loop import Loop
from echosight_runtime.focus.phase import spread_phase
from echosight_runtime.focus.pixel_cost import MIXED, new_workspace, pixel_cost
from echosight_runtime.focus.tiling import Tiling, choose_tiles, starts, tile_contrast

BLOCK_PX = 64
SUSPICIOUS_NATS = 14.0
PROMISING_NATS = 2.0  # unless a first small quadratic gains this, no other is tried
MIN_SUSPECTS = 4  # one object makes three
WIDESPREAD = 0.08  # of the blocks
CRUDE_RAD = ((0.0, 0.0), (0.9, 0.0), (-0.9, 0.0), (2.2, 0.0), (-2.2, 0.0), (0.0, 0.8), (0.0, -0.8))
"""The quadratic and cubic terms that a probe tries. The first is no correction."""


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


def estimate_blocks(
    image: ComplexArray, phasors: ComplexArray, suspects: IntArray, loop: Loop
) -> Blocks | None:
    """Run the loop on each of the blocks that `find_suspects` gave. None if none gains."""
    rows, columns = block_starts(*image.shape)
    corrections = {}
    for down, along in suspects.tolist():
        block = image[rows[down] :, columns[along] :][:BLOCK_PX, :BLOCK_PX].copy()
        aperture = measure_aperture(block, phasors[columns[along] :], choose_tiles(block))
        if correction := loop(aperture, loop.gates.local):
            corrections[along, down] = correction
    return Blocks(rows, columns, corrections) if corrections else None


@gil_kernel
def block_starts(height: int, width: int) -> tuple[IntArray, IntArray]:
    side = integer(BLOCK_PX)
    return starts(height, side, side), starts(width, side, side // 2)


@kernel
def find_suspects(image: ComplexArray, phasors: ComplexArray) -> tuple[IntArray, bool]:
    """The (range, azimuth) index of each block that still looks blurred, and of its neighbours.

    Also whether they are too many to be a few objects' own. Every other block covers the image,
    so only those are probed.
    """
    height, width = image.shape
    rows, columns = block_starts(height, width)
    suspects, count = zeros((len(rows) * len(columns), 2), np.intp), 0
    if width >= BLOCK_PX:
        lefts = zeros(len(columns) // 2 + 1, np.intp)
        for across in range(len(lefts)):
            lefts[across] = columns[min(2 * across, len(columns) - 1)]
        blurred = _looks_blurred(measure_aperture(image, phasors, _probes(image, rows, lefts)))
        for down in range(len(rows)):
            for along in range(len(columns)):
                near = False
                for across in range(along // 2, min(along // 2 + 2, len(lefts))):
                    probed = min(2 * across, len(columns) - 1)
                    near |= abs(probed - along) <= 1 and blurred[down * len(lefts) + across] > 0
                if near:
                    suspects[count, 0], suspects[count, 1] = down, along
                    count += 1
    return suspects[:count], count >= max(MIN_SUSPECTS, WIDESPREAD * len(suspects))


@stage
def _probes(image: ComplexArray, tops: IntArray, lefts: IntArray) -> Tiling:
    """The best tile of the block at each of (tops, lefts)."""
    side, per_block, row_step = integer(BLOCK_PX), BLOCK_PX // LANES, integer(1)
    bands, lowest = zeros(len(tops) * per_block, np.intp), max(len(image) - LANES, 0)
    for band in range(len(bands)):
        bands[band] = min(tops[band // per_block] + band % per_block * LANES, lowest)
    contrast = tile_contrast(image, bands, lefts, side, row_step)
    corners = zeros((len(tops) * len(lefts), 2), np.intp)
    for probe in range(len(corners)):
        best, across = probe // len(lefts) * per_block, probe % len(lefts)
        for band in range(best + 1, best + per_block):
            if contrast[band, across] > contrast[best, across]:
                best = band
        corners[probe, 0], corners[probe, 1] = bands[best], lefts[across]
    return Tiling(corners, side, row_step)


@stage
def _looks_blurred(probes: Aperture) -> IntArray:
    """For each tile, whether a crude correction plainly lowers its cost."""
    spectra, basis, bins = probes.spectra, probes.basis, len(probes.weight)
    work, phase = new_workspace(bins), zeros(bins, np.float32)
    helpful = zeros(len(spectra), np.intp)
    for tile in range(len(spectra)):
        unchanged = best = 0.0
        for trial in range(len(CRUDE_RAD)):
            if trial == 3 and best < PROMISING_NATS:
                break
            quadratic, cubic = CRUDE_RAD[trial]
            for index in range(bins):
                phase[index] = quadratic * basis[0, index] + cubic * basis[1, index]
            cost = pixel_cost(spectra[tile : tile + 1], phase, MIXED, work)
            unchanged = cost if trial == 0 else unchanged
            best = max(best, unchanged - cost)
        helpful[tile] = best > SUSPICIOUS_NATS
    return helpful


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


def _share(origins: IntArray, block: int, side: int) -> FloatArray:
    """A block's weight at each pixel. The weights of all blocks sum to one."""
    mine = np.arange(len(origins)) == block
    return np.interp(np.arange(side), origins + (BLOCK_PX - 1) / 2, mine).astype(np.float32)

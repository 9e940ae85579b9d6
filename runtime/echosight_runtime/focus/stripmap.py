"""Errors that change along the track or with range: local estimates, joined without seams."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from echosight_runtime.arrays import ComplexArray, FloatArray, IntArray
from echosight_runtime.compiled import kernel
from echosight_runtime.focus.aperture import (
    Tiling,
    choose_tiles,
    measure_aperture,
    spread_phase,
    starts,
    tile_contrast,
)
from echosight_runtime.focus.likelihood import MIXED
from echosight_runtime.focus.loop import Correction, Gate, Loop
from echosight_runtime.focus.pixel_cost import new_scratch, pixel_cost
from echosight_runtime.focus.vector import LANES

BLOCK_PX = 64
SMALLEST_SIDE_PX = 112  # anything less has room for only one block
SUSPICIOUS_NATS = 14.0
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
    rows, columns = starts(height, BLOCK_PX, BLOCK_PX), starts(width, BLOCK_PX, BLOCK_PX // 2)
    corrections = {}
    for down, along in sorted(_suspects(image, phasors, rows, columns)):
        block = image[rows[down] :, columns[along] :][:BLOCK_PX, :BLOCK_PX].copy()
        aperture = measure_aperture(block, phasors[columns[along] :], choose_tiles(block))
        if correction := loop(aperture, LOCAL_GATE):
            corrections[along, down] = correction
    return Blocks(rows, columns, corrections) if corrections else None


def _suspects(
    image: ComplexArray, phasors: ComplexArray, rows: IntArray, columns: IntArray
) -> set[tuple[int, int]]:
    """Probe the best tile of every other block, which covers the image, and add the neighbours."""
    probed = np.array([*range(0, len(columns) - 1, 2), len(columns) - 1])
    bands = np.minimum(rows[:, None] + np.arange(0, BLOCK_PX, LANES), max(len(image) - LANES, 0))
    contrast = tile_contrast(image, bands.ravel(), columns[probed], BLOCK_PX)
    best = contrast.reshape(len(rows), -1, len(probed)).argmax(axis=1)
    corners = np.empty((len(rows), len(probed), 2), np.int64)
    corners[..., 0], corners[..., 1] = np.take_along_axis(bands, best, 1), columns[probed]
    probes = measure_aperture(image, phasors, Tiling(corners.reshape(-1, 2), BLOCK_PX))
    suspicion = _suspicion(probes.spectra, probes.basis, probes.twiddles).reshape(best.shape)
    return {
        (down, along)
        for down, probe in np.argwhere(suspicion > SUSPICIOUS_NATS).tolist()
        for along in range(max(probed[probe] - 1, 0), min(probed[probe] + 2, len(columns)))
    }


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


@kernel
def _suspicion(spectra: FloatArray, basis: FloatArray, twiddles: ComplexArray) -> FloatArray:
    """How far a crude quadratic or cubic correction lowers each tile's cost."""
    scratch, phase = new_scratch(twiddles), np.empty(len(twiddles), np.float32)
    no_pull, suspicion = np.empty((0, 1), np.float32), np.zeros(len(spectra))
    for index in range(len(spectra)):
        unchanged = 0.0
        for term, size in ((0, 0.0), (0, 0.9), (0, -0.9), (0, 2.2), (0, -2.2), (1, 0.8), (1, -0.8)):
            for row in range(len(phase)):
                phase[row] = size * basis[term, row]
            cost = pixel_cost(spectra[index : index + 1], phase, MIXED, scratch, no_pull)
            unchanged = cost if size == 0 else unchanged
            suspicion[index] = max(suspicion[index], unchanged - cost)
    return suspicion

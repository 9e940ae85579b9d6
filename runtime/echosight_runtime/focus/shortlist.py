"""Which proposals are worth the judge's time."""

import numpy as np

from echosight_runtime.acceleration.compiled import inner_no_alloc, stage
from echosight_runtime.acceleration.tile import Tile, power, read
from echosight_runtime.acceleration.tile_fft import form_image, set_factors
from echosight_runtime.acceleration.vector import spread, total, zeros
from echosight_runtime.arrays import FloatArray, IntArray
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.phase import distance
from echosight_runtime.focus.pixel_cost import MIXED, Workspace, new_workspace, pixel_cost

MIN_STEP_RAD = 0.15  # phases r radians apart differ by at most r squared in squared coherence
MIN_NATS = 5.0  # fitting bare speckle gains about this much
MIN_SHARE, DOUBT_NATS = 0.8, 3.0  # of what an earlier proposal gains, give or take so much
# The likelihood counts pixels that stand above the clutter, however faintly. Round a very bright
# point those are sidelobes, so it can fall while the point itself grows far sharper.
DAZZLING = 10.0  # times the power of the clutter
MIN_SHARPENING = 1.15


@stage
def shortlist(aperture: Aperture, proposals: FloatArray) -> IntArray:
    """The rows of `proposals` that sharpen the tiles, and differ from zero and from each other."""
    spectra, weight = aperture.spectra, aperture.weight
    work, nothing = new_workspace(len(weight)), zeros(len(weight), np.float32)
    kept, count = zeros(len(proposals), np.intp), 0
    before, bar = pixel_cost(spectra, nothing, MIXED, work), MIN_NATS
    dazzling = aperture.brightness > DAZZLING
    peak_bar = MIN_SHARPENING * _sharpness(spectra[0], nothing, work) if dazzling else 0.0
    for row in range(len(proposals)):
        novel = distance(proposals[row], nothing, weight) > MIN_STEP_RAD
        for earlier in kept[:count]:
            novel &= distance(proposals[row], proposals[earlier], weight) > MIN_STEP_RAD
        if not novel:
            continue
        gain = before - pixel_cost(spectra, proposals[row], MIXED, work)
        if gain > bar or (dazzling and _sharpness(spectra[0], proposals[row], work) > peak_bar):
            bar = max(bar, MIN_SHARE * gain - DOUBT_NATS)
            kept[count] = row
            count += 1
    return kept[:count]


@inner_no_alloc
def _sharpness(spectrum: Tile, phase: FloatArray, work: Workspace) -> float:
    """The sum of the squared intensities of a tile, with `phase` taken out."""
    set_factors(phase, work.plan.factors)
    form_image(spectrum, work.plan)
    sums = spread(0)
    for row in range(len(spectrum)):
        intensity = power(read(work.plan.tile, row))
        sums = sums + intensity * intensity
    return float(total(sums))

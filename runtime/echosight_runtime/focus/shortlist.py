"""Which proposals are worth the judge's time."""

import numpy as np

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.acceleration.vector import zeros
from echosight_runtime.arrays import FloatArray, IntArray
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.phase import distance
from echosight_runtime.focus.pixel_cost import MIXED, new_workspace, pixel_cost

MIN_STEP_RAD = 0.15  # phases r radians apart differ by at most r squared in squared coherence
MIN_NATS = 5.0  # fitting bare speckle gains about this much


@kernel
def shortlist(aperture: Aperture, proposals: FloatArray) -> IntArray:
    """The rows of `proposals` that sharpen the tiles, and differ from zero and from each other."""
    spectra, weight = aperture.spectra, aperture.weight
    work, nothing = new_workspace(len(weight)), zeros(len(weight), np.float32)
    kept, count = zeros(len(proposals), np.intp), 0
    bar = pixel_cost(spectra, nothing, MIXED, work) - MIN_NATS
    for row in range(len(proposals)):
        novel = distance(proposals[row], nothing, weight) > MIN_STEP_RAD
        for earlier in kept[:count]:
            novel &= distance(proposals[row], proposals[earlier], weight) > MIN_STEP_RAD
        if novel and pixel_cost(spectra, proposals[row], MIXED, work) < bar:
            kept[count] = row
            count += 1
    return kept[:count]

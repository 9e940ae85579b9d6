import numpy as np
import pytest
from numba.core.errors import TypingError
from support import UP, coherence, defocused, points

from echosight_runtime.focus.aperture import measure_aperture
from echosight_runtime.focus.chips import refocus_image
from echosight_runtime.focus.correction import Correction
from echosight_runtime.focus.refocus import refocus_chip
from echosight_runtime.focus.stripmap import Blocks, correct_blocks
from echosight_runtime.focus.tiling import choose_tiles
from echosight_simulation.stripmap import strehl_ratio, wandering_strip


def test_local_estimates_beat_one_global_phase_on_a_wandering_track(pipeline, rng):
    truth, blurred = wandering_strip((96, 640), 0.025, rng)
    [focused] = pipeline.focus([blurred], **UP)
    one_phase = refocus_chip(blurred, pipeline.chain.loop)
    assert focused.phase.shape[0] > 1
    global_ratio = strehl_ratio(one_phase.image if one_phase else blurred, truth)
    assert strehl_ratio(focused.image, truth) > max(0.75, global_ratio + 0.15)


def test_a_strided_image_is_refocused_as_its_copy_is_and_never_reaches_a_kernel(pipeline, rng):
    image = defocused(points((64, 96), rng), 60).astype("c8")[::-1]
    strided, copied = (refocus_image(each, pipeline.chain.loop) for each in (image, image.copy()))
    np.testing.assert_array_equal(strided.image, copied.image)
    with pytest.raises(TypingError, match="contiguous"):
        measure_aperture(image, np.ones(96, "c8"), choose_tiles(image.copy()))


def test_a_blur_that_grows_with_range_is_followed(pipeline, rng):
    sharp = points((256, 96), rng, count=120)
    blurred = np.vstack([defocused(sharp[row : row + 1], row / 2 - 64) for row in range(256)])
    [focused] = pipeline.focus([blurred], **UP)
    assert focused.phase.shape[1] > 1
    assert coherence(focused.image, sharp) > 0.9 > coherence(blurred, sharp) + 0.15


def test_blocks_with_one_phase_join_as_if_there_were_no_blocks(rng):
    image = np.pad(points((64, 192), rng), [(0, 0), (32, 32)])
    phase = Correction(30 * (np.fft.fftfreq(64) ** 2 - 0.035), "", 1, 1, 1)
    blocks = Blocks(np.array([0]), np.arange(0, 193, 32), {(along, 0): phase for along in range(7)})
    assert coherence(correct_blocks(image, blocks), defocused(image, -30)) > 0.999

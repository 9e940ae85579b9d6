import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from echosight_runtime.recognition.clutter import clutter_level
from echosight_runtime.recognition.window import Framing, cut_window, tone

PIXELS = st.floats(0, 2.0**40, width=32, allow_subnormal=False) | st.sampled_from(
    [0, 1, 1 + 2**-23]
)


@given(arrays("f4", array_shapes(min_dims=2, max_dims=2, max_side=12), elements=PIXELS))
def test_the_clutter_level_is_the_median_of_what_is_not_zero(amplitude):
    filled = np.sort(amplitude[amplitude > 0])
    assert clutter_level(amplitude) == (filled[len(filled) // 2] if filled.size else 0)


@pytest.mark.parametrize("shape", [(1, 1), (9, 200), (64, 64), (301, 47)])
def test_a_box_is_resized_as_pillow_would_and_its_mirror_gets_the_same_window(shape, rng):
    box, framing = rng.rayleigh(1, shape).astype("f4"), Framing(None, 3.0)
    window = cut_window(box, framing, 64)
    expected = np.asarray(Image.fromarray(tone(box, 3.0)).resize((64, 64), Image.BICUBIC))
    assert min(np.abs(window - each).max() for each in (expected, expected[:, ::-1])) < 1e-4
    np.testing.assert_allclose(cut_window(box[:, ::-1], framing, 64), window, atol=1e-4)


def test_blank_lines_and_whatever_lies_beyond_the_chip_look_like_clutter(rng):
    chip = rng.rayleigh(1, (40, 40)).astype("f4")
    chip[10], chip[:, 20], chip[30, 30] = 0, 0, 0
    tones = tone(chip, 5.0)
    assert not tones[10].any()
    assert not tones[:, 20].any()
    assert tones[30, 30] == tones.min() < 0
    window = cut_window(chip, Framing((64, 64), 5.0), 64)
    assert np.count_nonzero(window) == np.count_nonzero(window[12:52, 12:52]) > 1500

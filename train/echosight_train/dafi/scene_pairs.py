"""Training pairs as whole scenes give them: before and after a correction of a long blur."""

import numpy as np
from scipy import fft

from echosight_runtime.arrays import ComplexArray, FloatArray, Rng
from echosight_runtime.focus.phase import without_shift
from echosight_simulation.motion import SCENE_BLURS_RAD, blurred, scene_blurred

KINDS = [kind for kind, size in SCENE_BLURS_RAD.items() if size]
MARGIN_SHARE = 0.1


def scene_pair(truth: ComplexArray, rng: Rng) -> tuple[ComplexArray, ComplexArray, FloatArray]:
    """Two contiguous versions of a centred scene, and the quality of each.

    Mostly the second is nearly right. Otherwise the first is, and the second is fitted to noise.
    """
    truth = truth.astype(np.complex64)
    nearly_right = blurred(truth, float(np.exp(rng.uniform(-3.5, -0.3))), rng)
    if rng.random() < 0.6:
        pair = scene_blurred(truth, rng.choice(KINDS), rng), nearly_right
    else:
        pair = nearly_right, _oversharpened(nearly_right, rng)
    margin = round(MARGIN_SHARE * truth.shape[1])
    before, after, truth = (np.ascontiguousarray(x[:, margin:-margin]) for x in (*pair, truth))
    return before, after, np.array([_quality(x, truth) for x in (before, after)], np.float32)


def _oversharpened(image: ComplexArray, rng: Rng) -> ComplexArray:
    """With the phase of every bin free to sharpen a few lines."""
    spectrum = fft.fft(image)
    lines = spectrum[np.argsort(-np.abs(image).max(axis=1))[: rng.choice([4, 12, 48])]]
    phase = np.array(rng.normal(0, 0.3, image.shape[1]), np.float32)
    for _ in range(rng.integers(2, 12)):
        trial = fft.ifft(lines * np.exp(-1j * phase))
        phase = np.angle((lines * fft.fft(trial * np.abs(trial) ** 2).conj()).sum(axis=0))
    weight = (np.abs(spectrum) ** 2).sum(axis=0)
    unwrapped = fft.ifftshift(np.unwrap(fft.fftshift(phase))).astype(np.float32)
    return fft.ifft(spectrum * np.exp(-1j * without_shift(unwrapped, weight / weight.sum())))


def _quality(image: ComplexArray, truth: ComplexArray) -> float:
    """The squared coherence with the truth, at the best shift."""
    cross = fft.fftshift((fft.fft(image) * fft.fft(truth).conj()).sum(axis=0))
    match = np.abs(fft.fft(cross, 8 * len(cross))).max() / len(cross)
    return float(match / np.linalg.norm(image) / np.linalg.norm(truth)) ** 2

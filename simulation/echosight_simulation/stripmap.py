"""Sonar pings from a wandering track, backprojected along the straight one that was planned.

The blur that results changes along the track and with range, and owes nothing to a phase model.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage, signal

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.arrays import ComplexArray, FloatArray, Rng
from echosight_simulation.ground import seabed, speckle

FINER = 3
SWAY_PERIOD_M = 10.0
OVERSAMPLING = 4  # of the pings in range, so that the nearest sample will do


@dataclass(frozen=True)
class Sonar:
    pixel_m: float = 0.03
    near_range_m: float = 10.0
    wavelength_m: float = 0.015
    band: float = 0.8
    """The share of the image's spectrum that holds signal, along each axis."""

    @property
    def half_beam_rad(self) -> float:
        return self.band * self.wavelength_m / (4 * self.pixel_m)

    def track_m(self, shape: tuple[int, int]) -> FloatArray:
        """Where each ping is along the track, from before the first pixel until after the last."""
        far_m = self.near_range_m + shape[0] * self.pixel_m
        run_in = int(far_m * self.half_beam_rad / self.pixel_m) + 2
        return np.arange(-run_in, shape[1] + run_in) * self.pixel_m


def wandering_sway(track_m: FloatArray, rms_m: float, period_m: float, rng: Rng) -> FloatArray:
    """A smooth sideways error with periods of about `period_m`."""
    periods = period_m * rng.uniform(0.7, 1.4, 4)
    waves = np.sin(2 * np.pi * track_m[:, None] / periods + rng.uniform(0, 7, 4)).sum(axis=1)
    return waves * rms_m / waves.std()


def wandering_strip(
    shape: tuple[int, int], sway_m: float, rng: Rng
) -> tuple[ComplexArray, ComplexArray]:
    """A stony seabed imaged twice: from a straight track, and from one that sways."""
    sonar = Sonar()
    stones = (rng.random(shape) < 0.004) * rng.lognormal(2.3, 0.5, shape)
    scene = speckle(shape, rng) * (seabed(shape, rng) + stones)
    track_m = sonar.track_m(shape)
    sway = wandering_sway(track_m, sway_m, SWAY_PERIOD_M, rng)
    return survey_strip(scene, 0 * sway, sonar), survey_strip(scene, sway, sonar)


def strehl_ratio(image: ComplexArray, truth: ComplexArray) -> float:
    """The mean share of their true peak power that the stones reach. 1 is perfect focus.

    Sway also shifts and stretches a strip, which is not blur, so each peak is sought nearby.
    """
    ours, theirs = (_finer_power(each) for each in (image, truth))
    nearby = (FINER * 5, FINER * 25)
    stones = theirs == ndimage.maximum_filter(theirs, nearby)
    stones &= theirs > 40 * np.median(theirs)
    return float(np.mean(ndimage.maximum_filter(ours, nearby)[stones] / theirs[stones]))


def _finer_power(image: ComplexArray) -> FloatArray:
    """Interpolated in range too, for which the carrier must first come off."""
    step = np.angle(np.vdot(image[:-1], image[1:]))
    image = image * np.exp(-1j * step * np.arange(len(image)))[:, None]
    for axis in (0, 1):
        image = signal.resample(image, FINER * image.shape[axis], axis=axis)
    return np.abs(image) ** 2


def survey_strip(scene: ComplexArray, sway_m: FloatArray, sonar: Sonar) -> ComplexArray:
    """Image a (range, azimuth) reflectivity, far range first, from pings displaced by `sway_m`."""
    rows, columns = scene.shape
    track_m = sonar.track_m((rows, columns))
    samples = OVERSAMPLING * fft.next_fast_len(rows + 48)
    pings = np.zeros((len(track_m), samples), np.complex64)
    facts = (sonar.pixel_m, sonar.near_range_m, sonar.wavelength_m, sonar.half_beam_rad)
    _exchange(np.ascontiguousarray(scene[::-1], np.complex64), pings, track_m, sway_m, facts, True)
    position = fft.fftfreq(samples) * OVERSAMPLING / sonar.band
    pulse = (np.abs(position) < 0.5) * (1 - 0.6 * np.sin(np.pi * position) ** 2)
    pings = fft.ifft(fft.fft(pings) * pulse.astype(np.float32))
    image = np.zeros((rows, columns), np.complex64)
    _exchange(image, pings, track_m, np.zeros_like(sway_m), facts, False)
    return image[::-1]


@kernel
def _exchange(
    pixels: ComplexArray,
    pings: ComplexArray,
    track_m: FloatArray,
    sway_m: FloatArray,
    facts: tuple[float, float, float, float],
    transmit: bool,
) -> None:
    """Add each pixel's echo to the pings that see it or, the other way, backproject them."""
    pixel_m, near_m, wavelength_m, half_beam = facts
    for ping in range(len(track_m)):
        for row in range(len(pixels)):
            across = near_m + row * pixel_m
            middle, reach = track_m[ping] / pixel_m, across * half_beam / pixel_m
            for column in range(
                max(0, int(middle - reach) + 1), min(pixels.shape[1], int(middle + reach) + 1)
            ):
                distance = np.hypot(across - sway_m[ping], column * pixel_m - track_m[ping])
                sample = round(((distance - near_m) / pixel_m + 16) * OVERSAMPLING) % pings.shape[1]
                angle = 4 * np.pi * distance / wavelength_m
                turn = complex(np.cos(angle), np.sin(angle))
                if transmit:
                    beam = 1 - 0.6 * ((column - middle) / reach) ** 2
                    pings[ping, sample] += pixels[row, column] * beam * np.conj(turn)
                else:
                    pixels[row, column] += pings[ping, sample] * turn / reach

"""The autofocus kernels again, in plain numpy and double precision, for tests to compare with.

Spectra and images here are (tiles, lines, azimuth).
"""

import numpy as np
from numpy import fft
from scipy import ndimage

from echosight_runtime.focus.pixel_cost import MIXED


def spectra_of(aperture):
    return aperture.lines().astype(complex).reshape(-1, 16, aperture.bins)


def images(spectra, phase):
    return fft.ifft(spectra * np.exp(-1j * phase.astype(float)), norm="forward")


def local_mean(values, passes):
    for _ in range(passes):
        values = ndimage.uniform_filter(values, (1, 3, 3), mode="wrap")
    return values


def pixel_cost(spectra, phase, model):
    intensity = np.abs(images(spectra, phase)) ** 2
    local = local_mean(intensity, model.area_passes)
    points = model.point_tail * np.log(model.point_floor + intensity).sum()
    return points + model.area_tail * np.log(model.area_floor + local).sum()


def derivatives(spectra, phase, model, step=1e-3):
    """By central differences, of a cost that is linear in intensity and touches the true one."""
    intensity = np.abs(images(spectra, phase)) ** 2
    areas = model.area_tail / (model.area_floor + local_mean(intensity, model.area_passes))
    weights = model.point_tail / (model.point_floor + intensity)
    weights += local_mean(areas, model.area_passes)
    before, after = (
        np.array([np.sum(weights * np.abs(images(spectra, phase + d)) ** 2) for d in nudges])
        for nudges in (-step * np.eye(len(phase)), step * np.eye(len(phase)))
    )
    here = np.sum(weights * intensity)
    return (after - before) / (2 * step), (after - 2 * here + before) / step**2


def phase_gradient(spectra, weight, settings):
    """Wahl's steps: centre each line's peak, window it, and integrate the common phase step."""
    lines, bins = spectra[: settings.max_tiles].reshape(-1, len(weight)), len(weight)
    phase, offsets = np.zeros(bins), fft.fftfreq(bins, 1 / bins)

    def detrended(values):
        return values - np.polyval(np.polyfit(offsets, values, 1, w=np.sqrt(weight)), offsets)

    for width in np.geomspace(settings.widest * bins, settings.narrowest_px, settings.iterations):
        image = images(lines, phase)
        centred = np.array([np.roll(line, -np.abs(line).argmax()) for line in image])
        peak, energy = np.abs(centred[:, :1]) ** 2, (np.abs(centred) ** 2).sum(1, keepdims=True)
        if settings.weighted:
            centred *= np.sqrt(peak / energy / (energy - peak + bins))
        windowed = fft.fftshift(fft.fft(centred * (np.abs(offsets) <= width / 2 + 1e-6)), 1)
        steps = np.angle((windowed[:, 1:] * windowed[:, :-1].conj()).sum(0))
        steps *= fft.fftshift(weight)[1:] * bins > 0.003
        step = fft.ifftshift(np.r_[0, np.cumsum(steps)])
        phase += step
        if weight @ detrended(step) ** 2 < settings.settled_rad**2:
            break
    return detrended(phase)


def judge_window(spectra, phase, shape):
    """The middles of the first tiles, one below another. Too few, or too short, tiles repeat."""
    lines = np.abs(images(spectra, phase)).reshape(-1, len(phase)) ** 2
    columns = np.arange(shape[1]) + (len(phase) - shape[1]) // 2
    middles = lines.take(range(shape[0]), 0, mode="wrap").take(columns, 1, mode="wrap")
    return np.log(middles + 0.15) / 2


def measurements(aperture, first, second):
    """Of the step between the versions that have the phases `first` and `second` taken out."""
    spectra, bins, weight = spectra_of(aperture), aperture.bins, aperture.weight.astype(float)
    one, other = (_line_costs(spectra, phase) for phase in (first, second))
    falls, floors = one - other, np.resize([0.05, 1, 20], 10)
    misfits = [_misfits(spectra, phase, aperture.basis) for phase in (first, second)]
    power, energies = np.abs(spectra[0]) ** 2, bins * (np.abs(spectra) ** 2).sum(-1).ravel()
    squares = np.log([np.sum(np.abs(images(spectra, phase)) ** 4) for phase in (first, second)])
    of_points = np.log(energies @ energies / (weight @ weight) / bins)
    terms = (aperture.basis[:4] * weight @ (second - first)) ** 2
    shares = [terms[0], terms[1:].sum(), max(weight @ (second - first) ** 2 - terms.sum(), 0)]
    return {
        "cost_fall": _compress(falls.sum(1) / 4) / 2,
        "significance": 0.4 * falls.sum(1) / np.sqrt((falls**2).sum(1) + 1e-3),
        "votes": 3 * np.mean(falls / (np.abs(falls) + 0.2), axis=1),
        "cost_level": 0.7 * _compress(10 * ((one + other).mean(1) / 2 / bins - np.log1p(floors))),
        "lines": np.log(falls.shape[1] / 64),
        "bins": np.log(bins / 64),
        "misfit": np.c_[np.mean(misfits, 0) - [1, 1, 1, 1, 3], misfits[1] - misfits[0]],
        "roughness": _roughness(second - first, weight),
        "narrowness": 1 + np.log(weight @ weight * bins),
        "line_likeness": 5 * (np.sqrt(power[1:] * power[:-1]).sum() / power[1:].sum() - 0.8),
        "bright_fall": _compress(falls @ energies / energies.sum()) / 2,
        "sharpness": 0.7 * np.r_[squares.mean() - of_points + 2, _compress(5 * np.diff(squares))],
        "brightness": np.log(energies.mean() / bins) / 2,
        "bright_lines": 0.7 * np.log(np.mean(energies**2) / energies.mean() ** 2),
        "spectrum_ripple": np.r_[
            _ripple(weight, 1), _ripple(weight, int(1 / (weight @ weight) / 6 + 1))
        ],
        "phase_terms": 0.4 * np.log(np.array(shares) + 0.01) + 0.7,
    }


def _ripple(weight, lag):
    amplitude = np.sqrt(weight)
    bends = np.roll(amplitude, lag) - 2 * amplitude + np.roll(amplitude, -lag)
    return np.log(bends @ bends + 1e-4) / 2 + 1.5


def _compress(values):
    return np.sign(values) * np.log1p(np.abs(values))


def _line_costs(spectra, phase):
    intensity = np.abs(images(spectra, phase)) ** 2
    costs = [
        np.log(local_mean(intensity, passes) + floor).sum(-1).ravel()
        for passes in (0, 1, 3)
        for floor in (0.05, 1, 20)
    ]
    return np.array([*costs, -np.log((((intensity + 1) / 10) ** 4).sum(-1)).ravel()])


def _misfits(spectra, phase, basis):
    gradient, curvature = derivatives(spectra, phase, MIXED)
    bends = np.abs(basis**2 @ curvature)
    bands = np.add.reduceat((basis @ gradient) ** 2 / (bends + 10), [0, 1, 3, 5])
    return _compress(np.r_[bands, bends.mean()]) / 2


def _roughness(phase, weight):
    lag, sizes = max(round(0.1 / (weight @ weight)), 1), []
    phase, weight = fft.fftshift(phase), fft.fftshift(weight)
    for _ in range(5):
        sizes.append(weight @ phase**2)
        phase, weight = phase[lag:] - phase[:-lag], np.minimum(weight[lag:], weight[:-lag])
    return 0.3 * np.log(np.array(sizes) + 1e-3) + 0.7

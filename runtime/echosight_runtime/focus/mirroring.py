"""An image and its mirror are worked on the same way round, so that they get the same answer."""

import numpy as np

from echosight_runtime.acceleration.compiled import gil_kernel, kernel
from echosight_runtime.acceleration.vector import zeros
from echosight_runtime.arrays import ComplexArray, FloatArray

MAX_LINES = 64


@gil_kernel
def leans_left(image: ComplexArray) -> bool:
    """Whether the energy of a sample of the lines is centred before the middle of azimuth."""
    columns = zeros(image.shape[1], np.float32)
    for row in range(0, len(image), -(-len(image) // MAX_LINES)):
        for column in range(len(columns)):
            pixel = image[row, column]
            columns[column] += pixel.real * pixel.real + pixel.imag * pixel.imag
    moment = 0.0
    for column in range(len(columns)):
        moment += columns[column] * (column - (len(columns) - 1) / 2)
    return moment < 0


@kernel
def mirror(source: ComplexArray, target: ComplexArray) -> None:
    """Fill `target` with `source`, reversed in azimuth."""
    pixels, reversed_pixels = source.view(np.uint64), target.view(np.uint64)  # so it vectorises
    last = source.shape[1] - 1
    for row in range(len(source)):
        for column in range(last + 1):
            reversed_pixels[row, column] = pixels[row, np.uintp(last - column)]


@gil_kernel
def mirrored_phase(phase: FloatArray) -> FloatArray:
    """What a `Refocused.phase` becomes when its image is mirrored: frequencies change sign."""
    alongs, downs, bins = phase.shape
    mirrored = zeros(phase.shape, np.float32)
    for along in range(alongs):
        for down in range(downs):
            for index in range(bins):
                opposite = bins // 2 * 2 - index
                opposite -= bins * (opposite == bins)
                mirrored[alongs - 1 - along, down, index] = phase[along, down, opposite]
    return mirrored

"""How improbable an image is when its pixels are heavy-tailed, and how a phase changes that."""

from typing import Any, NamedTuple

import numpy as np

from echosight_runtime.arrays import ComplexArray, FloatArray
from echosight_runtime.compiled import inner
from echosight_runtime.focus.tile_fft import Tile, read, refocus, transform, unit_phasors, write
from echosight_runtime.focus.vector import LANES, load, split, spread, store, total


class PixelModel(NamedTuple):
    """A pixel costs point_tail * log(point_floor + I) + area_tail * log(area_floor + local I).

    The first term rewards bright points. The second, on the mean intensity round the pixel,
    rewards deep shadows and crisp edges. Clutter has I = 1.
    """

    point_tail: float
    point_floor: float
    area_tail: float
    area_floor: float
    area_passes: int
    """How many 3 x 3 means make the local intensity."""


class Scratch(NamedTuple):
    twiddles: ComplexArray
    turns: FloatArray
    tiles: FloatArray
    maps: FloatArray


@inner
def new_scratch(twiddles: ComplexArray) -> Scratch:
    bins = len(twiddles)
    return Scratch(
        twiddles,
        np.empty((2, bins), np.float32),
        np.empty((2, bins, 2, LANES), np.float32),
        np.ones((3, bins + 2, LANES), np.float32),
    )


@inner
def logarithm(values: Any) -> Any:
    mantissa, exponent = split(values)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    return exponent * 0.69314718 + ratio * (2.0 + square * (0.6656 + square * 0.4435))


@inner
def pixel_cost(
    spectra: FloatArray, phase: FloatArray, model: PixelModel, scratch: Scratch, pull: FloatArray
) -> float:
    """The cost of the tiles with `phase` taken out.

    If `pull` is (2, bins), and not empty, it gets the cost's slope and curvature in each bin.
    """
    unit_phasors(phase, scratch.turns)
    pull[:] = 0
    cost = 0.0
    for index in range(len(spectra)):
        image, spare = refocus(
            spectra[index], scratch.turns, scratch.twiddles, scratch.tiles[0], scratch.tiles[1]
        )
        cost += image_cost(image, model, scratch.maps)
        if len(pull):
            add_pull(spectra[index], image, spare, model, scratch, pull)
    return cost


@inner
def image_cost(image: Tile, model: PixelModel, maps: FloatArray) -> float:
    """Leaves the intensity in maps[0] and its local mean in maps[1], from their row 1."""
    intensity, local = maps[0], maps[1]
    for row in range(len(image)):
        re, im = read(image, row)
        store(intensity, (row + 1) * LANES, re * re + im * im)
    cost = model.point_tail * total(lane_log_sums(intensity, model.point_floor))
    if model.area_tail > 0:
        for done in range(model.area_passes):
            smooth(local if done else intensity, local, maps[2])
        cost += model.area_tail * total(lane_log_sums(local, model.area_floor))
    return cost


@inner
def lane_log_sums(values: FloatArray, floor: float) -> Any:
    sums = spread(0)
    for row in range(1, len(values) - 1, 4):  # one logarithm serves a product of four
        first = (load(values, row * LANES) + floor) * (load(values, (row + 1) * LANES) + floor)
        second = (load(values, (row + 2) * LANES) + floor) * (
            load(values, (row + 3) * LANES) + floor
        )
        sums = sums + logarithm(first * second)
    return sums


@inner
def smooth(values: FloatArray, smoothed: FloatArray, between: FloatArray) -> None:
    """A 3 x 3 mean. Azimuth wraps round, and so, harmlessly, do the first and last lanes."""
    rows = len(values) - 2
    store(values, 0, load(values, rows * LANES))
    store(values, (rows + 1) * LANES, load(values, LANES))
    for at in range(LANES, (rows + 1) * LANES, LANES):
        store(between, at, load(values, at - LANES) + load(values, at) + load(values, at + LANES))
    store(between, 0, load(between, rows * LANES))
    store(between, (rows + 1) * LANES, load(between, LANES))
    for at in range(LANES, (rows + 1) * LANES, LANES):
        store(
            smoothed,
            at,
            (load(between, at - 1) + load(between, at) + load(between, at + 1)) * (1 / 9),
        )


@inner
def add_pull(
    spectrum: Tile, image: Tile, spare: Tile, model: PixelModel, scratch: Scratch, pull: FloatArray
) -> None:
    intensity, local, bins = scratch.maps[0], scratch.maps[1], len(image)
    if model.area_tail > 0:
        for at in range(LANES, (bins + 1) * LANES, LANES):
            store(local, at, model.area_tail / (load(local, at) + model.area_floor))
        for _ in range(model.area_passes):
            smooth(local, local, scratch.maps[2])
    mean_weight = spread(0)
    for row in range(bins):
        weight = model.point_tail / (load(intensity, (row + 1) * LANES) + model.point_floor)
        if model.area_tail > 0:
            weight = weight + load(local, (row + 1) * LANES)
        re, im = read(image, row)
        write(image, row, re * weight, im * weight, np.complex64(1))
        mean_weight = mean_weight + weight
    weighted, _ = transform(image, spare, scratch.twiddles, 1.0)
    for row in range(bins):
        (re, im), (other_re, other_im) = read(spectrum, row), read(weighted, row)
        along, across = re * other_re + im * other_im, im * other_re - re * other_im
        cos, sin = scratch.turns[0, row], scratch.turns[1, row]
        pull[0, row] += 2 * total(along * sin + across * cos)
        pull[1, row] += 2 * total((re * re + im * im) * mean_weight - (along * cos - across * sin))

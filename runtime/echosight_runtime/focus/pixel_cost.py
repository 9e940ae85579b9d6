"""How improbable an image is when its pixels are heavy-tailed, and how a phase changes that."""

from typing import Any, NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import inner, inner_no_alloc
from echosight_runtime.acceleration.tile import Tile, conjugate, power, read, write
from echosight_runtime.acceleration.tile_fft import Plan, refocus, set_turns, transform
from echosight_runtime.acceleration.vector import (
    LANES,
    beside,
    load,
    split,
    spread,
    store,
    total,
    zeros,
)
from echosight_runtime.arrays import FloatArray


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


POINTS = PixelModel(2.0, 2.0, 0.0, 1.0, 0)
MIXED = PixelModel(1.0, 2.0, 0.45, 0.5, 1)
SHADOWS = PixelModel(0.0, 1.0, 0.7, 0.05, 3)


@inner
def new_maps(bins: int) -> FloatArray:
    """Room for the intensity of a tile, and for its local mean."""
    return zeros((2, bins, LANES), np.float32)


@inner_no_alloc
def logarithm(values: Any) -> Any:
    mantissa, exponent = split(values)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    return exponent * 0.69314718 + ratio * (2.0 + square * (0.6656 + square * 0.4435))


@inner_no_alloc
def pixel_cost(
    spectra: FloatArray,
    phase: FloatArray,
    model: PixelModel,
    plan: Plan,
    maps: FloatArray,
    pull: FloatArray,
) -> float:
    """The cost of the tiles with `phase` taken out. maps[0] keeps the last tile's intensity.

    The cost's slope in each bin is added to any pull[0], and its curvature to any pull[1].
    """
    set_turns(phase, plan.turns)
    cost = 0.0
    for index in range(len(spectra)):
        refocus(spectra[index], plan)
        cost += _image_cost(plan.tile, model, maps)
        if len(pull):
            _add_pull(spectra[index], model, plan, maps, pull)
    return cost


@inner_no_alloc
def _image_cost(image: Tile, model: PixelModel, maps: FloatArray) -> float:
    """Leaves the intensity in maps[0] and its local mean in maps[1]."""
    intensity, local, cost = maps[0], maps[1], 0.0
    for row in range(len(image)):
        store(intensity, row * LANES, power(read(image, row)))
    if model.point_tail > 0:
        cost += model.point_tail * total(lane_log_sums(intensity, model.point_floor))
    if model.area_tail > 0:
        for done in range(model.area_passes):
            smooth(local if done else intensity, local)
        cost += model.area_tail * total(lane_log_sums(local, model.area_floor))
    return cost


@inner_no_alloc
def lane_log_sums(values: FloatArray, floor: float) -> Any:
    sums = spread(0)
    for at in range(0, values.size, 4 * LANES):  # one logarithm serves a product of four
        first = (load(values, at) + floor) * (load(values, at + LANES) + floor)
        second = (load(values, at + 2 * LANES) + floor) * (load(values, at + 3 * LANES) + floor)
        sums = sums + logarithm(first * second)
    return sums


@inner_no_alloc
def smooth(values: FloatArray, smoothed: FloatArray) -> None:
    """A 3 x 3 mean, which may be in place. Azimuth wraps round and so, harmlessly, does range."""
    last = values.size - LANES
    before, first = load(values, last), load(values, 0)
    here = first
    for at in range(0, values.size, LANES):
        after = load(values, at + LANES) if at < last else first
        along = before + here + after
        store(smoothed, at, (along + beside(along)) * (1 / 9))
        before, here = here, after


@inner_no_alloc
def _add_pull(
    spectrum: Tile, model: PixelModel, plan: Plan, maps: FloatArray, pull: FloatArray
) -> None:
    intensity, local, tile = maps[0], maps[1], plan.tile
    if model.area_tail > 0:
        for at in range(0, local.size, LANES):
            store(local, at, model.area_tail / (load(local, at) + model.area_floor))
        for _ in range(model.area_passes):
            smooth(local, local)
    weights = spread(0)
    for row in range(len(tile)):
        weight = load(local, row * LANES) if model.area_tail > 0 else spread(0)
        if model.point_tail > 0:
            weight = weight + model.point_tail / (load(intensity, row * LANES) + model.point_floor)
        write(tile, row, read(tile, row) * weight)
        weights = weights + weight
    transform(tile, plan.spare, plan.forward)
    for row in range(len(tile)):
        cross = read(spectrum, row) * plan.turns[row] * conjugate(read(tile, row))
        pull[0, row] += total(cross.imag * 2)
        if len(pull) > 1:
            pull[1, row] += total((power(read(spectrum, row)) * weights - cross.real) * 2)

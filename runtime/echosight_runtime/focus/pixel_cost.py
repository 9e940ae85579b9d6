"""How improbable an image is when its pixels are heavy-tailed, and how a phase changes that.

A cost is a negative log likelihood, in nats.
"""

from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import inner, inner_no_alloc, stage
from echosight_runtime.acceleration.tile import Tile, conjugate, power, read, write
from echosight_runtime.acceleration.tile_fft import (
    Plan,
    form_image,
    new_plan,
    set_factors,
    transform,
)
from echosight_runtime.acceleration.vector import (
    LANES,
    Vector,
    beside,
    load,
    logarithm,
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


class Workspace(NamedTuple):
    """Room for one tile, so that a search allocates nothing."""

    plan: Plan
    intensity: FloatArray
    """(azimuth, 16): of the last tile whose cost was taken."""
    local_mean: FloatArray
    products: Tile
    stiffness: FloatArray
    """Sums over the tiles, from which the gradient and the curvature follow."""


@inner
def new_workspace(bins: int) -> Workspace:
    maps, products = zeros((3, bins, LANES), np.float32), zeros((bins, 2, LANES), np.float32)
    return Workspace(new_plan(bins), maps[0], maps[1], products, maps[2])


@inner_no_alloc
def pixel_cost(spectra: FloatArray, phase: FloatArray, model: PixelModel, work: Workspace) -> float:
    """The cost of the tiles with `phase` taken out."""
    return cost_and_derivatives(spectra, phase, model, work, phase[:0], phase[:0])


@inner_no_alloc
def cost_and_derivatives(
    spectra: FloatArray,
    phase: FloatArray,
    model: PixelModel,
    work: Workspace,
    gradient: FloatArray,
    curvature: FloatArray,
) -> float:
    """As `pixel_cost`, and add its derivatives by the phase of each bin to the last two arrays.

    An empty array skips that work. The curvature holds each pixel's weight fixed.
    """
    set_factors(phase, work.plan.factors)
    cost = 0.0
    for index in range(len(spectra)):
        form_image(spectra[index], work.plan)
        cost += _image_cost(model, work)
        if len(gradient):
            _add_derivatives(spectra[index], model, work, len(curvature) > 0)
    for row in range(len(gradient)):
        sums = read(work.products, row)
        cross = sums * work.plan.factors[row]  # the same for every tile, so it can come last
        gradient[row] += 2 * total(cross.imag)
        write(work.products, row, sums * 0)
        if len(curvature):
            curvature[row] += 2 * total(load(work.stiffness, row * LANES) - cross.real)
            store(work.stiffness, row * LANES, spread(0))
    return cost


@stage
def _image_cost(model: PixelModel, work: Workspace) -> float:
    image, intensity, local, cost = work.plan.tile, work.intensity, work.local_mean, 0.0
    for row in range(len(image)):
        store(intensity, row * LANES, power(read(image, row)))
    if model.point_tail > 0:
        cost += model.point_tail * total(line_log_sums(intensity, model.point_floor))
    if model.area_tail > 0:
        for done in range(model.area_passes):
            smooth(local if done else intensity, local)
        cost += model.area_tail * total(line_log_sums(local, model.area_floor))
    return cost


@inner_no_alloc
def line_log_sums(values: FloatArray, floor: float) -> Vector:
    """The sum of log(values + floor) along each of a tile's lines, as the log of a product."""
    product, exponents = spread(1), spread(0)
    for at in range(0, values.size, 4 * LANES):  # four more factors cannot overflow
        first = (load(values, at) + floor) * (load(values, at + LANES) + floor)
        second = (load(values, at + 2 * LANES) + floor) * (load(values, at + 3 * LANES) + floor)
        product, exponent = split(product * (first * second))
        exponents = exponents + exponent
    return logarithm(product) + exponents * np.log(2)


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


@stage
def _add_derivatives(spectrum: Tile, model: PixelModel, work: Workspace, both: bool) -> None:
    """Weight each pixel by the cost's slope in its intensity, and transform that back."""
    plan, intensity, local, products, stiffness = work
    tile = plan.tile
    if model.area_tail > 0:
        for at in range(0, local.size, 2 * LANES):
            first, second = _slopes(local, at, model.area_tail, model.area_floor)
            store(local, at, first)
            store(local, at + LANES, second)
        for _ in range(model.area_passes):
            smooth(local, local)
    weights = spread(0)
    for row in range(0, len(tile), 2):
        at, first, second = row * LANES, spread(0), spread(0)
        if model.point_tail > 0:
            first, second = _slopes(intensity, at, model.point_tail, model.point_floor)
        if model.area_tail > 0:
            first, second = first + load(local, at), second + load(local, at + LANES)
        write(tile, row, read(tile, row) * first)
        write(tile, row + 1, read(tile, row + 1) * second)
        weights = weights + (first + second)
    transform(tile, plan.spare, plan.forward)
    for row in range(len(tile)):
        write(products, row, read(products, row) + read(spectrum, row) * conjugate(read(tile, row)))
    for row in range(len(tile) if both else 0):
        at = row * LANES
        store(stiffness, at, load(stiffness, at) + power(read(spectrum, row)) * weights)


@stage
def _slopes(values: FloatArray, at: int, tail: float, floor: float) -> tuple[Vector, Vector]:
    """tail / (floor + value) in two rows, for the price of one division."""
    first, second = load(values, at) + floor, load(values, at + LANES) + floor
    shared = tail / (first * second)
    return shared * second, shared * first

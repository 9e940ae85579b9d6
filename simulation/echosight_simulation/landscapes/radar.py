"""Seas, coasts, harbours and fields as a radar sees them, with ships and vehicles."""

import numpy as np
from scipy import ndimage

from echosight_runtime.arrays import BoolArray, ComplexArray, FloatArray, Rng
from echosight_simulation.ground import (
    Shape,
    along,
    log_uniform,
    rough_field,
    smooth_field,
    speckle,
)
from echosight_simulation.imaging import Placement, Sensor, reflectivity, through_aperture
from echosight_simulation.landscapes import sunken
from echosight_simulation.landscapes.relief import Part, Pose, Relief, Scattering
from echosight_simulation.landscapes.scene import Landscape, free_places, heading, speckled
from echosight_simulation.motion import blurred
from echosight_simulation.scenes import STOCK, stock
from echosight_simulation.vehicles import random_car, random_vehicle


def open_sea(shape: Shape, rng: Rng) -> Landscape:
    return _imaged(_sea(shape, rng), np.zeros((0, 4)), rng)


def bare_speckle(shape: Shape, rng: Rng) -> Landscape:
    """Sampled up to six times finer than its resolution, so that its grains pass for objects."""
    band = log_uniform(0.17, 0.8, rng)
    sensor = Sensor(band=(band, min(1.0, band * rng.lognormal(0, 0.2))), taper=rng.random())
    return Landscape(np.abs(through_aperture(speckle(shape, rng), sensor)), np.zeros((0, 4)))


def shoals(shape: Shape, rng: Rng) -> Landscape:
    """A sea with no ships but much that resembles them: islets, breakers and azimuth ghosts."""
    level = _sea(shape, rng)
    if rng.random() < 0.45:
        outline = rough_field(shape, log_uniform(22, 70, rng), rng, rng.uniform(0.45, 0.65))
        land = ndimage.binary_opening(outline > rng.uniform(0.4, 1.4), iterations=2)
        level = np.where(land, _land(shape, rng) * log_uniform(1.4, 4, rng), level)
    ghosts, bearing, peak = Relief.level(shape), heading(rng), log_uniform(1.4, 2.4, rng)
    for row, column in rng.random((rng.integers(2, 14), 2)) * shape:
        width, length = log_uniform(0.04, 0.35, rng), log_uniform(6, 50, rng)
        smear = Part(-0.5, 0, 0.5, 0, width, width * rng.uniform(0.2, 1), 0)
        ghosts.add([smear], Pose(row, column, bearing + rng.normal(0, 0.15), length, peak), True)
    faded = ndimage.gaussian_filter(np.minimum(ghosts.albedo, peak), rng.uniform(1, 2.5))
    return _imaged(level * faded ** (1 + 0.4 * smooth_field(shape, 2, rng)), np.zeros((0, 4)), rng)


def plain_shapes(shape: Shape, rng: Rng) -> Landscape:
    """Even, bright bars and ovals of every size and proportion, as of pontoons and containers."""
    level, shapes = _sea(shape, rng), Relief.level(shape)
    lengths = [rng.uniform(30, 0.8 * min(shape))]
    lengths += [log_uniform(8, 100, rng) for _ in range(rng.integers(1, 6))]
    for row, column, length in free_places(shape, lengths, rng):
        turn = np.pi / 2 * int(rng.integers(2)) if rng.random() < 0.5 else rng.uniform(0, np.pi)
        if length > 40:
            half = log_uniform(0.03, 0.3, rng)
            parts = [Part(-0.5, 0, 0.5, 0, half, half, 0)]
        else:
            parts = sunken.slab(rng)
        shapes.add(parts, Pose(row, column, turn, length, log_uniform(3.3, 20, rng)))
    return Landscape(speckled((level * shapes.albedo) ** 2, rng), _boxes(shapes))


def _boxes(relief: Relief) -> FloatArray:
    slices = filter(None, ndimage.find_objects(relief.owner))
    return np.array([[x.start, y.start, x.stop, y.stop] for y, x in slices], float).reshape(-1, 4)


def shipping(shape: Shape, rng: Rng) -> Landscape:
    """Ships at sea, off a coast, or moored side by side along its quays."""
    water, fleet = _sea(shape, rng), Relief.level(shape)
    usual = log_uniform(9, 120, rng)
    land, berths = np.zeros(shape, bool), list[Pose]()
    if rng.random() < 0.55:
        land, berths = _coast(shape, usual, rng)
    lengths = [
        min(max(usual * rng.lognormal(0, 0.45), 7), 0.9 * min(shape))
        for _ in range(rng.integers(1, 9))
    ]
    under_way = [
        Pose(row, column, heading(rng), length)
        for row, column, length in free_places(shape, lengths, rng)
    ]
    ashore = _land(shape, rng) * log_uniform(1.5, 7, rng) if land.any() else water
    gain = log_uniform(3.6, 25, rng)
    for pose in berths + under_way:
        if _is_clear(land | (fleet.owner > 0), pose):
            fleet.add(
                _ship(pose in berths, rng), pose._replace(albedo=gain * rng.lognormal(0, 0.2))
            )
    afloat = fleet.owner > 0
    fittings = smooth_field(shape, int(np.clip(usual / 14, 1, 5)), rng) * max(
        rng.uniform(-0.15, 0.8), 0
    )
    level = np.where(land, ashore, water)
    level = np.where(afloat, np.hypot(fleet.albedo * np.exp(fittings), water), level)
    return _imaged(level, _boxes(fleet) + np.array([-0.5, -0.5, 0.5, 0.5]), rng)


def _sea(shape: Shape, rng: Rng) -> FloatArray:
    """Mean amplitude: wind, swell, slicks and breaking crests."""
    if rng.random() < 0.2:
        return np.ones(shape, np.float32)
    level = rough_field(shape, log_uniform(10, 150, rng), rng, 0.6) * rng.uniform(0, 0.3)
    if rng.random() < 0.4:
        wavelength = log_uniform(5, 40, rng)
        phase = along(shape, rng.uniform(0, 7)) * (2 * np.pi / wavelength)
        level += np.sin(phase + 2 * smooth_field(shape, int(2 * wavelength), rng)) * rng.uniform(
            0, 0.35
        )
    if rng.random() < 0.4:
        level += smooth_field(
            shape, (int(rng.integers(1, 4)), int(log_uniform(1, 12, rng))), rng
        ) * rng.uniform(0, 0.36)
    if rng.random() < 0.2:
        slicks = rough_field(shape, log_uniform(20, 100, rng), rng) - rng.uniform(0, 1.5)
        level -= np.clip(4 * slicks, 0, 1) * rng.uniform(0.3, 1.3)
    return np.exp(level)


def _land(shape: Shape, rng: Rng) -> FloatArray:
    """Mean amplitude: plain, hilly or built up."""
    if rng.random() < 0.15:
        return np.ones(shape, np.float32)
    level = rough_field(shape, log_uniform(4, 40, rng), rng, rng.uniform(0.6, 1)) * rng.uniform(
        0.15, 0.7
    )
    if rng.random() < 0.5:
        bearing, block = rng.uniform(0, 7), log_uniform(5, 30, rng)
        streets = [
            np.sin(along(shape, bearing + turn) * (2 * np.pi / block / stretch))
            for turn, stretch in ((0, 1), (np.pi / 2, rng.uniform(1, 3)))
        ]
        town = np.clip(smooth_field(shape, 60, rng) + rng.uniform(0, 1), 0, 1)
        level += town * (
            np.minimum(*streets) * rng.uniform(0, 0.7) + 0.6 * smooth_field(shape, 2, rng) + 0.4
        )
    return np.exp(level)


def _coast(shape: Shape, ship_px: float, rng: Rng) -> tuple[BoolArray, list[Pose]]:
    """Where the land is, and the berths along its piers."""
    bearing, shore = heading(rng), rng.uniform(-0.05, 0.35) * min(shape)
    inland, built = along(shape, bearing) - shore, ship_px > 24 and rng.random() < 0.7
    ragged = rough_field(shape, log_uniform(30, 120, rng), rng, 0.45) * rng.uniform(
        0, 4 if built else 55
    )
    land, berths = inland + ragged > 0, []
    aside = along(shape, bearing + np.pi / 2)
    offsets = np.arange(-0.5 * min(shape), 0.5 * min(shape), ship_px * rng.uniform(1.2, 3) + 10)
    cos, sin = np.cos(bearing), np.sin(bearing)
    for offset in offsets if built else ():
        half, reach = rng.uniform(1, 2 + ship_px / 9), ship_px * rng.uniform(1.2, 2.5)
        land |= (np.abs(aside - offset) < half) & (inland > -reach)
        side, out = rng.choice([-1, 1]), half + 1.0
        for _ in range(rng.integers(4)):
            length = ship_px * rng.uniform(0.75, 1.1)
            x, y = (
                shore - reach + length * rng.uniform(0.4, 0.6),
                offset + side * (out + 0.09 * length),
            )
            row, column = shape[0] / 2 + x * sin + y * cos, shape[1] / 2 + x * cos - y * sin
            berths.append(Pose(row, column, bearing + np.pi * rng.integers(2), length))
            out += 0.18 * length + rng.uniform(1.5, 5)
    return land, berths


def _is_clear(taken: BoolArray, pose: Pose) -> bool:
    keel = np.linspace(-0.55, 0.55, 9) * pose.length_px
    rows = np.clip(pose.row + keel * np.sin(pose.heading_rad), 0, len(taken) - 1)
    columns = np.clip(pose.column + keel * np.cos(pose.heading_rad), 0, taken.shape[1] - 1)
    return not taken[rows.astype(int), columns.astype(int)].any()


def _ship(moored: bool, rng: Rng) -> list[Part]:
    if not moored and rng.random() < 0.25:
        return sunken.slab(rng)
    beam = rng.uniform(0.13, 0.18 if moored else 0.32)
    breadths = sunken.half_breadths(beam, rng)
    parts = (
        sunken.hull(breadths, 0.01) + sunken.hull(0.7 * breadths, 0.02, rng.uniform(0.35, 1))[1:-1]
    )
    for x in np.r_[-0.4, np.linspace(-0.25, 0.3, rng.integers(7))]:
        end = x + rng.uniform(0.01, 0.07)
        parts.append(Part(x, 0, end, 0, 0.4 * beam, 0.4 * beam, 0.03, rng.lognormal(0.4, 0.4)))
    return parts


def _imaged(level: FloatArray, boxes: FloatArray, rng: Rng) -> Landscape:
    if rng.random() < 0.55:
        return Landscape(speckled(level**2, rng, most_looks=10), boxes)
    scene = level * speckle((level.shape[0], level.shape[1]), rng)
    for left, top, right, bottom in boxes[rng.random(len(boxes)) < 0.3]:
        row, column = int((top + bottom) / 2), int((left + right) / 2)
        scene[row, column] *= log_uniform(3, 40, rng)  # a glint, whose side lobes make a cross
    return Landscape(_focused(scene, rng, blur_chance=0.1), boxes)


def _focused(scene: ComplexArray, rng: Rng, blur_chance: float, blur_rad: float = 3) -> FloatArray:
    band = rng.uniform(0.45, 1)
    sensor = Sensor(band=(band, min(1.0, band * rng.uniform(0.7, 1.3))), taper=rng.uniform(0.2, 1))
    image = through_aperture(scene, sensor)
    if rng.random() < blur_chance:
        image = blurred(image, rng.uniform(0.5, blur_rad), rng)
    power = np.abs(image).astype(np.float32) ** 2
    return np.sqrt(
        ndimage.gaussian_filter(power, rng.uniform(0.5, 1.1)) if rng.random() < 0.3 else power
    )


def traffic(shape: Shape, rng: Rng) -> Landscape:
    """Vehicles among fields and trees, scattered or parked in rows."""
    sensor = Sensor(
        pixel_m=log_uniform(0.14, 0.42, rng),
        depression_deg=rng.uniform(13, 48),
        noise=rng.uniform(0.08, 0.45),
        penumbra_px=rng.uniform(0.5, 1.8),
    )
    ground, parked = _countryside(shape, sensor, rng), rng.random() < 0.4
    make = random_car if rng.random() < (0.75 if parked else 0.2) else random_vehicle
    length = (5.5 if make is random_car else 8.5) / sensor.pixel_m
    if parked:
        places, paved = _car_park(shape, length, sensor, rng)
    else:
        paved = rough_field(shape, 120, rng, 0.2) > (0 if make is random_car else 1.5)
        spots = free_places(shape, [length] * int(rng.integers(1, 10)), rng)
        places = [(row, column, rng.uniform(0, 7)) for row, column, _ in spots]
    ground = np.where(paved, np.float32(log_uniform(0.25, 1, rng)), ground)
    gain = log_uniform(0.5, 2, rng)
    vehicles = [
        Placement(stock(make, int(rng.integers(STOCK))), *place, gain * rng.lognormal(0, 0.2))
        for place in places
    ]
    boxes = np.array([_footprint(each, sensor) for each in vehicles]).reshape(-1, 4)
    scene = reflectivity(ground, vehicles, sensor, rng)
    return Landscape(_focused(scene, rng, 0.35, 1.2 if parked else 3.0), boxes)


def _countryside(shape: Shape, sensor: Sensor, rng: Rng) -> FloatArray:
    """Mean amplitude of fields, tracks and woods, with shadows pointing up."""
    turned = shape[1], shape[0]
    relief = Relief.level(turned)
    relief.albedo *= np.exp(
        rough_field(turned, log_uniform(3, 40, rng), rng, 0.9) * rng.uniform(0, 0.3)
    )
    for _ in range(rng.integers(4)):
        offset = along(turned, heading(rng)) + rng.normal(0, shape[0] / 3)
        beyond = offset > 0 if rng.random() < 0.5 else np.abs(offset) < log_uniform(1, 16, rng)
        relief.albedo[beyond] *= rng.lognormal(-0.2, 0.45)
    if rng.random() < 0.3:
        woods = np.clip(3 * (rough_field(turned, 60, rng) - rng.uniform(0.6, 1.5)), 0, 1)
        crowns = 1 + 0.3 * rough_field(turned, 2.5 / sensor.pixel_m, rng)
        relief.height += np.sqrt(woods) * crowns * (rng.uniform(1, 6) / sensor.pixel_m)
    slopes = np.full(shape[0], np.tan(np.radians(sensor.depression_deg)))
    return np.sqrt(np.rot90(relief.seen(slopes, Scattering())[0]).clip(0, 8))


def _car_park(
    shape: Shape, length: float, sensor: Sensor, rng: Rng
) -> tuple[list[tuple[float, float, float]], BoolArray]:
    """The row, column and heading of each vehicle, and where the paving is."""
    bearing, bays, rows = heading(rng), rng.integers(4, 22), rng.integers(1, 5)
    bearing += rng.normal(0, 0.15)
    pitch, aisle = length * rng.uniform(0.47, 0.8), length * rng.uniform(1.1, 3)
    x, y = np.meshgrid(
        (np.arange(rows) - (rows - 1) / 2) * aisle, (np.arange(bays) - (bays - 1) / 2) * pitch
    )
    taken = rng.random(x.shape) < rng.uniform(0.25, 1)
    x, y = x[taken] + rng.normal(0, 0.04 * length, taken.sum()), y[taken]
    cos, sin, foreshortening = (
        np.cos(bearing),
        np.sin(bearing),
        np.cos(np.radians(sensor.depression_deg)),
    )
    places: list[tuple[float, float, float]] = [
        (
            shape[0] / 2 - down * foreshortening,
            shape[1] / 2 + across,
            bearing + np.pi * rng.integers(2) + rng.normal(0, 0.04),
        )
        for across, down in zip(x * cos - y * sin, x * sin + y * cos, strict=True)
    ]
    paved = np.abs(along(shape, -bearing)) < (rows + rng.uniform(0, 3)) * aisle / 2
    return places, paved & (np.abs(along(shape, np.pi / 2 - bearing)) < (bays + 2) * pitch / 2)


def _footprint(placed: Placement, sensor: Sensor) -> list[float]:
    """The box round a vehicle as it appears in slant range, less a thin gun or mast."""
    x, y, z = placed.target.skin[::5, :3].T / sensor.pixel_m
    cos, sin, depression = (
        np.cos(placed.heading_rad),
        np.sin(placed.heading_rad),
        np.radians(sensor.depression_deg),
    )
    columns = np.sort(placed.column + x * cos - y * sin)
    rows = np.sort(placed.row - (x * sin + y * cos) * np.cos(depression) + z * np.sin(depression))
    trim = len(rows) // 80
    return [columns[trim] - 0.5, rows[trim] - 0.5, columns[-1 - trim] + 1.5, rows[-1 - trim] + 1.5]

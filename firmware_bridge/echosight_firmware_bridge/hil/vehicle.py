"""What the played vehicle sees, and where it all truly is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from echosight_firmware_bridge.hil.scenario import Scenario
from echosight_runtime.arrays import Array, ComplexArray, Rng
from echosight_runtime.data.chip import Chip, Sensor
from echosight_runtime.data.geometry import Navigation, Position, SideLooking
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.files import read_chips
from echosight_runtime.files.readers.folders import labelled_files
from echosight_simulation.survey import CLASSES, SENSOR, Fleet, Planted

MAX_DISTINCT = 400
CENTRE = Position(57.8, 10.5)
TURN_RADIUS_M, ALTITUDE_M, CRAB_DEG = 2000.0, 110.0, 10.0


@dataclass(frozen=True)
class Sight:
    chip: Chip
    label: str
    beyond_m: float = 0.0
    """How far the object is past the chip's middle, in slant range."""


@dataclass(frozen=True)
class Pass:
    """One chip as it is sent, and the truth about it."""

    chip: Chip
    label: str
    side: str
    position: Position


class Vehicle:
    def __init__(self, scenario: Scenario, data: Path) -> None:
        rng = np.random.default_rng(scenario.seed)
        count = min(max(scenario.chips, 1), MAX_DISTINCT)
        if recorded := scenario.recorded:
            self.examples = _recorded(
                data / recorded.examples, recorded.sensor, scenario.shots, rng
            )
            each = -(-count * scenario.shots // len(self.examples))
            self.sights = _recorded(data / recorded.chips, recorded.sensor, each, rng)
        else:
            fleet = Fleet()
            examples = zip(*fleet.examples(scenario.shots, rng), strict=True)
            self.examples = [Sight(_upright_chip(image), label) for image, label in examples]
            self.sights = [_simulated(fleet, rng) for _ in range(count)]
        self._passes = _circuit(self.sights)

    def passing(self, index: int, identity: str, time_s: float) -> Pass:
        made = self._passes[index % len(self._passes)]
        return replace(made, chip=replace(made.chip, id=identity, time=time_s))


def _on_earth(origin: Position, places: Array) -> list[Position]:
    """From north + i east, in metres. By PROJ, so that the truth owes nothing to what it checks."""
    from rasterio.warp import transform

    plane = f"+proj=aeqd +lat_0={origin.latitude} +lon_0={origin.longitude} +datum=WGS84"
    longitudes, latitudes = transform(plane, "EPSG:4326", places.imag, places.real)
    return list(map(Position, latitudes, longitudes))


def _circuit(sights: Sequence[Sight]) -> list[Pass]:
    """Round a circle, crabbing, with synthetic aperture chips to alternate sides."""
    numbers = np.arange(2 * len(sights))
    outward = np.exp(2j * np.pi * numbers / len(numbers))
    ranges_m, sides = 300.0 + 10 * (numbers % 20), np.where(numbers % 2, 1, -1)
    beyond_m = np.tile([sight.beyond_m for sight in sights], 2)
    ground_m = np.sqrt((ranges_m + beyond_m) ** 2 - ALTITUDE_M**2)
    vehicles, aheads, truths = (
        _on_earth(CENTRE, outward * offset)
        for offset in (TURN_RADIUS_M, TURN_RADIUS_M + 1j, TURN_RADIUS_M - sides * ground_m)
    )
    passes = []
    for number, (vehicle, ahead, truth) in enumerate(zip(vehicles, aheads, truths, strict=True)):
        north, east = vehicle.offset_m(ahead)
        course_deg, sight = math.degrees(math.atan2(east, north)), sights[number % len(sights)]
        geometry = SideLooking(
            side="starboard" if sides[number] > 0 else "port",
            range_m=ranges_m[number],
            aperture="synthetic",
            navigation=Navigation(
                latitude=vehicle.latitude,
                longitude=vehicle.longitude,
                heading_deg=course_deg + CRAB_DEG,
                course_deg=course_deg,
                altitude_m=ALTITUDE_M,
            ),
        )
        passes.append(
            Pass(replace(sight.chip, geometry=geometry), sight.label, geometry.side, truth)
        )
    return passes


def _recorded(folder: Path, sensor: Sensor, each: int, rng: Rng) -> list[Sight]:
    """So many chips of each class, shuffled. Positions need a spacing, so one is assumed."""
    facts = {"pixel_spacing": SENSOR.pixel_m} | sensor.facts()
    sights = [
        Sight(read_chips(files[index])[0].with_defaults(**facts), label)
        for label, files in labelled_files(folder).items()
        for index in rng.permutation(len(files))[:each]
    ]
    if not sights:
        raise InputError(f"{folder}: holds no chips")
    return [sights[index] for index in rng.permutation(len(sights))]


def _simulated(fleet: Fleet, rng: Rng) -> Sight:
    label, beyond_px = str(rng.choice(list(CLASSES))), rng.uniform(-30, 15)
    planted = [Planted(label, 63.5 - beyond_px, 63.5)]
    image = fleet.image((128, 128), planted, rng.uniform(0, 2), rng)
    return Sight(_upright_chip(image), label, beyond_px * SENSOR.pixel_m)


def _upright_chip(image: ComplexArray) -> Chip:
    return Chip(image, range_direction="up", pixel_spacing=SENSOR.pixel_m)

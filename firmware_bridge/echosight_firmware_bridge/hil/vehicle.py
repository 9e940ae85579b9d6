"""What the played vehicle sees, and where it all truly is."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pyproj import Geod

from echosight_firmware_bridge.hil.scenario import Scenario
from echosight_runtime.arrays import ComplexArray, Rng
from echosight_runtime.data.chip import Chip, Sensor
from echosight_runtime.data.geometry import Navigation, Position, SideLooking
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.files import read_chips
from echosight_runtime.files.readers.folders import labelled_files
from echosight_simulation.survey import CLASSES, SENSOR, Fleet, Planted

MAX_DISTINCT = 400
START = (10.5, 57.8)  # longitude, latitude
HEADING_DEG, ALTITUDE_M, SPEED_M_S = 35.0, 110.0, 20.0
EARTH = Geod(ellps="WGS84")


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
        self._scenario, rng = scenario, np.random.default_rng(scenario.seed)
        count = min(scenario.chips, MAX_DISTINCT)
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

    def passing(self, index: int, identity: str, time_s: float) -> Pass:
        """Chips alternate between the sides. The true position comes from pyproj."""
        sight, port = self.sights[index % len(self.sights)], index % 2 == 0
        longitude, latitude, back = EARTH.fwd(
            *START, HEADING_DEG, SPEED_M_S * index / self._scenario.rate_hz
        )
        heading, range_m = (back + 180) % 360, 300.0 + 10 * (index % 20)
        ground_m = math.sqrt((range_m + sight.beyond_m) ** 2 - ALTITUDE_M**2)
        east, north, _ = EARTH.fwd(longitude, latitude, heading + (-90 if port else 90), ground_m)
        navigation = Navigation(
            latitude=latitude, longitude=longitude, heading_deg=heading, altitude_m=ALTITUDE_M
        )
        geometry = SideLooking(
            side="port" if port else "starboard", range_m=range_m, navigation=navigation
        )
        chip = replace(sight.chip, id=identity, time=time_s, geometry=geometry)
        return Pass(chip, sight.label, geometry.side, Position(north, east))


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

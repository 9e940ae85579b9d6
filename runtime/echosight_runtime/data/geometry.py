"""From a pixel to a place on the Earth."""

import math
from typing import Annotated, Literal, Protocol

import msgspec
from msgspec import Meta

from echosight_runtime.settings import Settings

EQUATOR_RADIUS_M = 6378137.0
ECCENTRICITY_SQUARED = 6.69437999014e-3
_STEPS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}

Direction = Literal["up", "down", "left", "right"]
Latitude = Annotated[float, Meta(ge=-90, le=90)]
Longitude = Annotated[float, Meta(ge=-180, le=360)]
Metres = Annotated[float, Meta(ge=0, le=1e8)]


class Position(msgspec.Struct, frozen=True):
    """WGS 84, in degrees."""

    latitude: Latitude
    longitude: Longitude

    def moved(self, north_m: float, east_m: float) -> "Position":
        north_radius, east_radius = self._radii_m()
        return _on_earth(
            self.latitude + math.degrees(north_m / north_radius),
            self.longitude + math.degrees(east_m / east_radius),
        )

    def toward(self, other: "Position", share: float) -> "Position":
        east = (other.longitude - self.longitude + 180) % 360 - 180
        north = other.latitude - self.latitude
        return _on_earth(self.latitude + share * north, self.longitude + share * east)

    def distance_m(self, other: "Position") -> float:
        """Over the local tangent plane, so good for a few tens of kilometres."""
        north_radius, east_radius = self._radii_m()
        east = (other.longitude - self.longitude + 180) % 360 - 180
        north = other.latitude - self.latitude
        return math.hypot(math.radians(north) * north_radius, math.radians(east) * east_radius)

    def _radii_m(self) -> tuple[float, float]:
        latitude = math.radians(self.latitude)
        flattening = 1 - ECCENTRICITY_SQUARED * math.sin(latitude) ** 2
        normal = EQUATOR_RADIUS_M / math.sqrt(flattening)
        return normal * (1 - ECCENTRICITY_SQUARED) / flattening, normal * math.cos(latitude)


def _on_earth(latitude: float, longitude: float) -> Position:
    return Position(min(max(latitude, -90.0), 90.0), (longitude + 180) % 360 - 180)


class Grid(Protocol):
    """How an image's pixels are laid out. A `Chip` is one."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def range_direction(self) -> Direction | None: ...

    @property
    def spacing_m(self) -> tuple[float, float] | None: ...


class Geometry(Protocol):
    def locate(self, grid: Grid, row: float, column: float) -> Position | None:
        """Where a pixel of the image lies, if that can be known."""


class Corners(Settings, frozen=True):
    """The positions of an image's corner pixels, for one small enough to interpolate between."""

    top_left: Position
    top_right: Position
    bottom_left: Position
    bottom_right: Position

    def locate(self, grid: Grid, row: float, column: float) -> Position | None:
        down, across = (
            at / max(side - 1, 1) for at, side in zip((row, column), grid.shape, strict=True)
        )
        top = self.top_left.toward(self.top_right, across)
        return top.toward(self.bottom_left.toward(self.bottom_right, across), down)


class Navigation(Settings, frozen=True):
    """The vehicle, when the middle of a chip was abeam."""

    latitude: Latitude
    longitude: Longitude
    heading_deg: Annotated[float, Meta(ge=-360, le=360)]
    """Clockwise from true north."""
    altitude_m: Metres
    """Above the ground or seabed that is imaged."""


class SideLooking(Settings, frozen=True):
    """A slant-range image taken abeam of a straight track, over level ground."""

    side: Literal["port", "starboard", "both"]
    """With `both`, the track runs down the middle and `range_direction` points to starboard."""
    range_m: Metres = 0.0
    """Slant range to the middle of the chip."""
    navigation: Navigation | None = None
    ahead: Direction | None = None
    """Where the vehicle is going in the array. By default the array is as seen from above."""

    def locate(self, grid: Grid, row: float, column: float) -> Position | None:
        if not (self.navigation and grid.range_direction and grid.spacing_m):
            return None
        offset = (row - (grid.shape[0] - 1) / 2, column - (grid.shape[1] - 1) / 2)
        outward = _STEPS[grid.range_direction]
        starboard = -1 if self.side == "port" else 1
        ahead = (
            _STEPS[self.ahead] if self.ahead else (-starboard * outward[1], starboard * outward[0])
        )
        slant = self.range_m + grid.spacing_m[0] * (offset[0] * outward[0] + offset[1] * outward[1])
        along = grid.spacing_m[1] * (offset[0] * ahead[0] + offset[1] * ahead[1])
        ground = math.sqrt(max(slant**2 - self.navigation.altitude_m**2, 0))
        across = starboard * math.copysign(ground, slant)
        heading = math.radians(self.navigation.heading_deg)
        cos, sin = math.cos(heading), math.sin(heading)
        vehicle = Position(self.navigation.latitude, self.navigation.longitude)
        return vehicle.moved(along * cos - across * sin, along * sin + across * cos)

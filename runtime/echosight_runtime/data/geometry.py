"""From a pixel to a place on the Earth."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, Protocol

import msgspec
from msgspec import Meta

from echosight_runtime.data.checked import check_fields
from echosight_runtime.errors import InputError
from echosight_runtime.settings import Settings

EQUATOR_RADIUS_M = 6378137.0
ECCENTRICITY_SQUARED = 6.69437999014e-3
STEPS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
"""A step each way, in rows and columns."""

Direction = Literal["up", "down", "left", "right"]
Latitude = Annotated[float, Meta(ge=-90, le=90)]
Longitude = Annotated[float, Meta(ge=-180, le=360)]
Metres = Annotated[float, Meta(ge=0, le=1e8)]
Degrees = Annotated[float, Meta(ge=-360, le=360)]
Offset = Annotated[float, Meta(ge=-1e4, le=1e4)]
Aperture = Literal["real", "synthetic"]


class Position(msgspec.Struct, frozen=True):
    """WGS 84, in degrees."""

    latitude: Latitude
    longitude: Longitude

    def __post_init__(self) -> None:
        check_fields(self)

    def moved(self, north_m: float, east_m: float) -> "Position":
        north_radius, east_radius = self.radii_m()
        return _on_earth(
            self.latitude + math.degrees(north_m / north_radius),
            self.longitude + math.degrees(east_m / east_radius),
        )

    def moved_along(self, bearing_deg: float, ahead_m: float, starboard_m: float) -> "Position":
        cos, sin = math.cos(math.radians(bearing_deg)), math.sin(math.radians(bearing_deg))
        return self.moved(ahead_m * cos - starboard_m * sin, ahead_m * sin + starboard_m * cos)

    def toward(self, other: "Position", share: float) -> "Position":
        east = (other.longitude - self.longitude + 180) % 360 - 180
        north = other.latitude - self.latitude
        return _on_earth(self.latitude + share * north, self.longitude + share * east)

    def distance_m(self, other: "Position") -> float:
        return math.hypot(*self.offset_m(other))

    def offset_m(self, other: "Position") -> tuple[float, float]:
        """North and east to `other`, over the tangent plane: good for tens of kilometres."""
        north_radius, east_radius = self.radii_m()
        east = (other.longitude - self.longitude + 180) % 360 - 180
        north = other.latitude - self.latitude
        return math.radians(north) * north_radius, math.radians(east) * east_radius

    def radii_m(self) -> tuple[float, float]:
        """Metres a radian of latitude, and of longitude."""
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

    @property
    def is_complex(self) -> bool: ...


class Geometry(Protocol):
    def locate(self, grid: Grid, row: float, column: float) -> Position | None:
        """Where a pixel of the image lies, if that can be known."""


class Corners(Settings, frozen=True):
    """The positions of an image's corner pixels, for one small enough to interpolate between."""

    top_left: Position
    top_right: Position
    bottom_left: Position
    bottom_right: Position

    def __post_init__(self) -> None:
        check_fields(self)

    def locate(self, grid: Grid, row: float, column: float) -> Position | None:
        down, across = (
            at / max(side - 1, 1) for at, side in zip((row, column), grid.shape, strict=True)
        )
        top = self.top_left.toward(self.top_right, across)
        return top.toward(self.bottom_left.toward(self.bottom_right, across), down)


@dataclass(frozen=True)
class Cutout:
    """The geometry of a part of a scene: the scene's own, from another corner."""

    geometry: Geometry
    scene: Grid
    top: int
    left: int

    def locate(self, grid: Grid, row: float, column: float) -> Position | None:
        return self.geometry.locate(self.scene, row + self.top, column + self.left)


class Navigation(Settings, frozen=True, omit_defaults=True):
    """The vehicle, when the middle of a chip was abeam."""

    latitude: Latitude
    longitude: Longitude
    heading_deg: Degrees
    """Where its nose points, clockwise from true north."""
    altitude_m: Metres
    """Above the ground or seabed that is imaged."""
    course_deg: Degrees | None = None
    """Where it is going over the ground, if wind or current make that differ."""

    def __post_init__(self) -> None:
        check_fields(self)


class Mounting(Settings, frozen=True, omit_defaults=True):
    """Where the sensor sits, from the point that the navigation gives, and how it is turned."""

    forward_m: Offset = 0.0
    starboard_m: Offset = 0.0
    down_m: Offset = 0.0
    yaw_deg: Degrees = 0.0
    """Clockwise, seen from above."""
    pitch_deg: Annotated[float, Meta(ge=-45, le=45)] = 0.0
    """Nose up."""

    def __post_init__(self) -> None:
        check_fields(self)


class SideLooking(Settings, frozen=True, omit_defaults=True):
    """A slant-range image taken abeam of a straight track, over level ground."""

    side: Literal["port", "starboard", "both"]
    """With `both`, the track runs down the middle and `range_direction` points to starboard."""
    range_m: Metres | None = None
    """Slant range to the middle of the chip. Only `both` can do without."""
    navigation: Navigation | None = None
    ahead: Direction | None = None
    """Where the vehicle is going in the array. By default the array is as seen from above."""
    aperture: Aperture | None = None
    """A real one looks square to the heading, and a synthetic one square to the course.
    By default a complex image is synthetic, and any other real."""
    mounting: Mounting | None = None

    def __post_init__(self) -> None:
        check_fields(self)
        if self.range_m is None and self.side != "both":
            raise InputError(
                f"a chip to {self.side} needs range_m, the slant range to its middle, in metres"
            )

    def locate(self, grid: Grid, row: float, column: float) -> Position | None:
        vehicle, mounting = self.navigation, self.mounting or _CENTRED
        if not (vehicle and grid.range_direction and grid.spacing_m):
            return None
        if self.side != "both" and not self.range_m:  # 0.1.0 stored 0 where none was given
            return None
        offset = (row - (grid.shape[0] - 1) / 2, column - (grid.shape[1] - 1) / 2)
        outward = STEPS[grid.range_direction]
        starboard = -1 if self.side == "port" else 1
        ahead = (
            STEPS[self.ahead] if self.ahead else (-starboard * outward[1], starboard * outward[0])
        )
        beyond = grid.spacing_m[0] * (offset[0] * outward[0] + offset[1] * outward[1])
        slant = (self.range_m or 0.0) + beyond
        along = grid.spacing_m[1] * (offset[0] * ahead[0] + offset[1] * ahead[1])
        course = vehicle.heading_deg if vehicle.course_deg is None else vehicle.course_deg
        synthetic = self.aperture == "synthetic" if self.aperture else grid.is_complex
        facing = course if synthetic else vehicle.heading_deg + mounting.yaw_deg
        height = max(vehicle.altitude_m - mounting.down_m, 0)
        squint = 0.0 if synthetic else height * math.tan(math.radians(mounting.pitch_deg))
        ground = math.sqrt(max(slant**2 - height**2 - squint**2, 0))
        return (
            Position(vehicle.latitude, vehicle.longitude)
            .moved_along(vehicle.heading_deg, mounting.forward_m, mounting.starboard_m)
            .moved_along(course, along, 0)
            .moved_along(facing, squint, starboard * math.copysign(ground, slant))
        )


_CENTRED = Mounting()


def is_two_sided(geometry: Geometry | None) -> bool:
    """Whether the track runs down the middle of the image, with shadows pointing away from it."""
    return getattr(geometry, "side", None) == "both"

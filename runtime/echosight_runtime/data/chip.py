"""An image, and what is known about it."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from numbers import Integral, Real
from os import PathLike
from typing import Annotated, Any, Literal, get_args

import msgspec
import numpy as np
from msgspec import Meta, field

from echosight_runtime.arrays import Array
from echosight_runtime.data.geometry import Corners, Direction, Geometry, Position, SideLooking
from echosight_runtime.data.lazy_image import LazyImage
from echosight_runtime.data.swath import Swath
from echosight_runtime.errors import InputError
from echosight_runtime.settings import Settings

Scale = Literal["amplitude", "power", "decibels"]
Spacing = float | tuple[float, float]
Box = tuple[float, float, float, float]
"""Left, top, right and bottom. The last two lie just past the object."""

MAX_ID_LENGTH = 1024
LATEST_TIME_S = 2**32 - 1
MAX_CHIP_PIXELS = 2**26
"""8,192 x 8,192. Larger images are scenes, which only detection reads, a tile at a time."""


class Detection(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where in its scene an object was found, and its size."""

    row: float
    column: float
    length_px: float
    width_px: float
    contrast_db: float
    # A default that comes from a factory is written all the same, as programs expect of these.
    top: int = field(default_factory=int)
    left: int = field(default_factory=int)
    """Where in the scene the chip begins."""
    length_m: float | None = field(default_factory=lambda: None)
    width_m: float | None = field(default_factory=lambda: None)
    position: Position | None = field(default_factory=lambda: None)
    box: Box | None = None
    """In the scene's own pixels. Results stored by 0.1.0 have none, and no score."""
    score: float | None = None
    """The probability that it is an object that is sought."""
    orientation_deg: float | None = None
    """Of its length on the ground, clockwise from true north, from 0 to 180."""
    height_m: float | None = None
    """From the length of its shadow."""
    scene_correction_rad: float | None = None
    """The root mean square of the phase that was removed from its scene, before the search."""

    @property
    def bounds(self) -> Box:
        """Its box, or else a square as long as it is."""
        half, row, column = self.length_px / 2, self.row + 0.5, self.column + 0.5
        return self.box or (column - half, row - half, column + half, row + half)

    def shifted(self, rows: int, columns: int) -> "Detection":
        """As counted from a corner so far above and to the left."""
        box = self.box
        return msgspec.structs.replace(
            self,
            row=self.row + rows,
            column=self.column + columns,
            top=self.top + rows,
            left=self.left + columns,
            box=box and (box[0] + columns, box[1] + rows, box[2] + columns, box[3] + rows),
        )


@dataclass(frozen=True, eq=False)
class Chip:
    """A 2-D image, complex or magnitude, of any size and gain."""

    image: Array
    _: KW_ONLY
    id: str | None = None
    source: str | None = None
    range_direction: Direction | None = None
    """Where shadows point in the array."""
    pixel_spacing: Spacing | None = None
    """Metres: one figure, or (range, azimuth)."""
    scale: Scale | None = None
    """What the values of a magnitude image mean."""
    time: float | None = None
    """Seconds since 1970, UTC."""
    geometry: Geometry | None = None
    geocoded: bool = False
    """Resampled to a map, so that azimuth is no longer an axis and it cannot be refocused."""
    detection: Detection | None = None
    unlocated: str | None = None
    """Why its file gives no geometry, where a reader knows."""
    origin: tuple[int, int] = (0, 0)
    """The row and column of its file's scene at which it begins, if only a window was read."""
    seems_inverted: bool = False
    """A grey picture that is bright with dark specks, as inverted grey and decibels both are."""
    grazing_deg: float | None = None
    """How steeply the sensor looks down: the angle between its line of sight and the ground."""

    def __post_init__(self) -> None:
        if not isinstance(self.image, (np.ndarray, LazyImage)):
            object.__setattr__(self, "image", _as_array(self.image))
        shape, dtype = self.image.shape, self.image.dtype
        if len(shape) != 2 or 0 in shape:
            raise InputError(f"shape {shape} is not a chip; expected a 2-D array with pixels in it")
        if dtype.kind not in "iufc":
            raise InputError(f"values of type {dtype} are not pixels; expected real or complex")
        self._check(_CHECKS)

    def _check(self, names: Iterable[str]) -> None:
        """Check these facts, and store each in its plain form."""
        facts = vars(self)
        for name in names:
            if facts[name] is not None and name in _CHECKS:
                facts[name] = _CHECKS[name](facts[name])

    @property
    def spacing_m(self) -> tuple[float, float] | None:
        return None if self.pixel_spacing is None else _spacing_pair(self.pixel_spacing)

    @property
    def shape(self) -> tuple[int, int]:
        return self.image.shape[0], self.image.shape[1]

    @property
    def is_complex(self) -> bool:
        return self.image.dtype.kind == "c"

    def with_defaults(self, **facts: Any) -> "Chip":
        """This chip, with the facts that it does not state filled in."""
        lacking = {
            name: value
            for name, value in facts.items()
            if value is not None and getattr(self, name) is None
        }
        if not lacking:
            return self
        chip = object.__new__(type(self))  # `replace` would check every other field again
        vars(chip).update(vars(self), **lacking)
        chip._check(lacking)
        return chip

    def loaded(self) -> "Chip":
        """This chip with its pixels in memory."""
        rows, columns = self.image.shape
        if rows * columns > MAX_CHIP_PIXELS:
            raise InputError(
                f"{rows:,} x {columns:,} is past the limit of {MAX_CHIP_PIXELS:,} pixels for one "
                "chip; find the objects in it with --detect, or refocus it with `echosight focus`"
            )
        return self if isinstance(self.image, np.ndarray) else replace(self, image=self.image[:, :])


class Sensor(Settings, frozen=True, omit_defaults=True):
    """What holds for every chip from one sensor."""

    range_direction: Direction | None = None
    scale: Scale | None = None
    pixel_spacing: Spacing | None = None
    grazing_deg: float | None = None

    def __post_init__(self) -> None:
        if self.grazing_deg is not None:
            msgspec.structs.force_setattr(self, "grazing_deg", _checked_grazing(self.grazing_deg))
        # Not by Meta: a constrained float in a union with a tuple crashes msgspec 0.23.
        if self.pixel_spacing is not None:
            _spacing_pair(self.pixel_spacing)

    @property
    def spacing_m(self) -> tuple[float, float] | None:
        return None if self.pixel_spacing is None else _spacing_pair(self.pixel_spacing)

    def over(self, defaults: "Sensor") -> "Sensor":
        """With `defaults` standing for whatever this one leaves unstated."""
        return Sensor(**defaults.facts() | self.facts())

    def facts(self) -> dict[str, Any]:
        return {k: value for k, value in msgspec.structs.asdict(self).items() if value is not None}


class Metadata(Sensor, frozen=True):
    """What can be said of a bare array, on the wire or in a sidecar file."""

    id: Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)] | None = None
    time: Annotated[float, Meta(ge=0, le=LATEST_TIME_S)] | None = None
    geometry: SideLooking | None = None
    corners: Corners | None = None
    swath: Swath | None = None
    geocoded: bool | None = None

    def facts(self) -> dict[str, Any]:
        facts = super().facts()
        other = facts.pop("swath", facts.pop("corners", None))
        return {"geometry": other} | facts if other else facts

    @classmethod
    def of(cls, chip: Chip) -> "Metadata":
        """A geometry that only its file can give is reduced to the corners."""
        side_looking = chip.geometry if isinstance(chip.geometry, SideLooking) else None
        swath = chip.geometry if isinstance(chip.geometry, Swath) else None
        corners = None
        if chip.geometry and not (side_looking or swath):
            rows, columns = chip.image.shape
            places = [
                chip.geometry.locate(chip, r, c) for r in (0, rows - 1) for c in (0, columns - 1)
            ]
            named = dict(zip(Corners.__struct_fields__, places, strict=True))
            corners = Corners(**named) if all(places) else None  # type: ignore[arg-type]
        return cls(
            range_direction=chip.range_direction,
            scale=chip.scale,
            pixel_spacing=chip.spacing_m,
            grazing_deg=chip.grazing_deg,
            id=chip.id,
            time=chip.time,
            geometry=side_looking,
            corners=corners,
            swath=swath,
            geocoded=chip.geocoded or None,
        )


def why_unlocated(chip: Chip) -> str:
    """What to say if the chip's geometry gives no position."""
    if chip.unlocated:
        return chip.unlocated
    if chip.geometry is None:
        return "nothing says where the image lies: it has no georeferencing, geometry or corners"
    if isinstance(chip.geometry, SideLooking):
        needs = {
            "navigation": chip.geometry.navigation,
            "range_m": chip.geometry.range_m or chip.geometry.side == "both",
            "range_direction": chip.range_direction,
            "pixel_spacing": chip.pixel_spacing,
        }
        if lacking := [name for name, value in needs.items() if not value]:
            return f"its side-looking geometry also needs {' and '.join(lacking)}"
    return "its geometry gives no place on the ground for that pixel"


def _spacing_pair(spacing: Any) -> tuple[float, float]:
    pair = np.ravel([spacing, spacing] if isinstance(spacing, Real) else spacing).tolist()
    if len(pair) != 2 or not all(isinstance(m, Real) and 1e-6 <= float(m) <= 1e6 for m in pair):
        raise InputError(f"pixel_spacing is {spacing!r}; expected metres, or (range, azimuth)")
    return float(pair[0]), float(pair[1])


def _as_array(image: Any) -> Array:
    try:
        return np.asarray(image)
    except ValueError as error:
        raise InputError("its rows differ in length; expected a 2-D array") from error


def _checked_name(name: Any) -> str:
    """Numbers and paths become text, as labels do."""
    if not isinstance(name, str | Integral | PathLike):
        raise InputError(f"{name!r} cannot be an id or a source; expected text or a whole number")
    return str(name)


def _checked_choice(name: str, choices: tuple[str, ...], value: Any) -> str:
    if str(value) not in choices:
        raise InputError(f"{name} is {value!r}; expected one of {', '.join(choices)}")
    return str(value)


def _checked_grazing(angle: Any) -> float:
    if not (isinstance(angle, Real) and 0 < float(angle) < 90):
        raise InputError(f"grazing_deg is {angle!r}; expected degrees, between 0 and 90")
    return float(angle)


def _checked_spacing(spacing: Any) -> Spacing:
    pair = _spacing_pair(spacing)
    return pair[0] if isinstance(spacing, Real) else pair


def _checked_time(time: Any) -> float:
    if not (isinstance(time, Real) and 0 <= float(time) <= LATEST_TIME_S):
        raise InputError(f"time is {time!r}; expected seconds since 1970, and before 2106")
    return float(time)


def _checked_geometry(geometry: Any) -> Geometry:
    if not hasattr(geometry, "locate"):
        raise InputError(f"geometry is {geometry!r}; expected a SideLooking")
    return geometry


def _checked_flag(geocoded: Any) -> bool:
    if geocoded not in (True, False):
        raise InputError(f"geocoded is {geocoded!r}; expected True or False")
    return bool(geocoded)


# Each gives a plain Python value, since numpy's scalars can be neither sent nor saved.
_CHECKS: dict[str, Callable[[Any], Any]] = {
    "id": _checked_name,
    "source": _checked_name,
    "range_direction": partial(_checked_choice, "range_direction", get_args(Direction)),
    "scale": partial(_checked_choice, "scale", get_args(Scale)),
    "grazing_deg": _checked_grazing,
    "pixel_spacing": _checked_spacing,
    "time": _checked_time,
    "geometry": _checked_geometry,
    "geocoded": _checked_flag,
}

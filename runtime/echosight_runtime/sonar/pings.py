"""What a side-scan sonar and its vehicle report, and what a user can add to that."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from echosight_runtime.arrays import Array
from echosight_runtime.data.checked import check_fields
from echosight_runtime.data.geometry import Aperture, Degrees, Latitude, Longitude, Mounting
from echosight_runtime.errors import InputError
from echosight_runtime.settings import Settings

MIN_SAMPLES, MAX_SAMPLES = 16, 2**17
MIN_RANGE_M, MAX_RANGE_M = 0.5, 20_000.0
LAST_TIME = 2**32 - 1

Distance = Annotated[float, Meta(ge=0, le=MAX_RANGE_M)]


class Sonar(Settings, frozen=True, omit_defaults=True):
    """What pings do not say about themselves."""

    mounting: Mounting | None = None
    """By default, what a recording's header says."""
    aperture: Aperture = "real"
    """A real one looks square to the heading, and a synthetic one square to the course."""
    layback_m: Distance | None = None
    """How far the sonar is towed behind the navigation. By default, what each fix says."""
    altitude: Literal["echoes", "altimeter"] = "echoes"
    """Which to believe. The other stands in where this one has nothing to say."""
    pixel_m: Annotated[float, Meta(ge=0.005, le=50)] | None = None
    """By default it follows from the range."""
    crs: Annotated[str, Meta(pattern=r"^(EPSG|epsg):[0-9]{1,6}$")] | int | None = None
    """The projection of a recording whose navigation is in metres, such as EPSG:32619."""

    def __post_init__(self) -> None:
        check_fields(self)


class Fix(Settings, frozen=True, omit_defaults=True):
    """The vehicle at one moment. Whatever it does not know is left out."""

    time: Annotated[float, Meta(ge=0, le=LAST_TIME)]
    latitude: Latitude | None = None
    longitude: Longitude | None = None
    heading_deg: Degrees | None = None
    """Where its nose points, clockwise from true north."""
    altitude_m: Distance | None = None
    """Above the seabed."""
    pitch_deg: Annotated[float, Meta(ge=-90, le=90)] | None = None
    """Nose up."""
    speed_m_s: Annotated[float, Meta(ge=0, le=50)] | None = None
    layback_m: Distance | None = None

    def __post_init__(self) -> None:
        check_fields(self)
        if (self.latitude is None) != (self.longitude is None):
            raise InputError("a fix needs both latitude and longitude, or neither")


@dataclass(frozen=True, eq=False)
class Ping:
    time: float
    """Seconds since 1970, on the same clock as the fixes."""
    range_m: float
    """The slant range at which the samples end."""
    port: Array | None
    starboard: Array | None
    """Amplitudes of any gain, evenly spaced from near to far. One side may be missing."""
    _: KW_ONLY
    fix: Fix | None = None
    """The latest one. It has its own time, so it may be older than the ping, and may repeat."""
    start_m: float = 0.0
    """The slant range at which the samples begin."""
    on_ground: bool = False
    """The sonar has corrected slant range itself, so both ranges are over the ground."""

    def __post_init__(self) -> None:
        if not 0 <= self.time <= LAST_TIME:
            raise InputError(f"a ping's time is {self.time}; expected seconds since 1970")
        if not MIN_RANGE_M <= self.start_m + MIN_RANGE_M <= self.range_m <= MAX_RANGE_M:
            raise InputError(
                f"a ping reaches from {self.start_m:g} to {self.range_m:g} m; expected from "
                f"{MIN_RANGE_M:g} to {MAX_RANGE_M:,.0f} m of slant range"
            )
        if self.port is None and self.starboard is None:
            raise InputError("a ping needs samples to port, to starboard or both")
        for name in ("port", "starboard"):
            if getattr(self, name) is None:
                continue
            object.__setattr__(self, name, samples := np.asarray(getattr(self, name)))
            is_row = samples.ndim == 1 and MIN_SAMPLES <= samples.size <= MAX_SAMPLES
            if not is_row or samples.dtype.kind not in "iuf":
                raise InputError(
                    f"a ping has {samples.shape} {samples.dtype} to {name}; expected a row of "
                    f"{MIN_SAMPLES} to {MAX_SAMPLES:,} real amplitudes"
                )

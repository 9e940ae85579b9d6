"""A few seconds of a line: which rows its pings fill, where those lie, and their pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.arrays import Array, BoolArray, FloatArray
from echosight_runtime.data.swath import ROWS_A_POSE, Pose
from echosight_runtime.sonar.echoes import Echoes
from echosight_runtime.sonar.gain import Gain
from echosight_runtime.sonar.navigation import ASSUMED_M_S, FASTEST_M_S, Track
from echosight_runtime.sonar.pings import Ping

PIXEL_TYPE = np.dtype(np.uint16)
SEABED_LEVEL = 1000.0
"""What plain seabed comes to. Zero is no data."""
PIXELS_A_CELL = 8
"""Gain is worked out in cells of ground range."""
NADIR_PX = 2.0
"""How far past the first echo, in slant range, the altitude's own error reaches."""
WIDEST_GAP_M, WIDEST_GAP_STEPS = 1.0, 4
"""Rows between pings that are further apart than both hold no data."""
SLOWEST_ADVANCE = 0.3
"""Of the vehicle's own. Pitching can sweep the beam backwards, but rows must stay in order."""


@dataclass(frozen=True)
class Stretch:
    """All but the samples. Its last ping is the first of the next stretch."""

    line: int
    first_ping: int
    """Counted from the first ping of the stream."""
    pixel_m: float
    half_columns: int
    along_px: FloatArray
    """How far along the line each ping lies."""
    bridged: BoolArray
    """Whether each ping is close enough to the next to fill the rows between."""
    altitude_m: FloatArray
    gain: Gain
    ping_levels: FloatArray

    @property
    def rows(self) -> range:
        return range(math.ceil(self.along_px[0]), math.ceil(self.along_px[-1]))

    def render(self, pings: Sequence[Ping]) -> Array:
        """(rows, 2 x half_columns), from its own pings."""
        slant = uncorrected_m(pings, self.altitude_m)
        ground = Echoes.of(pings).resampled(slant, self.pixel_m)
        levels = self.gain.levels(self.altitude_m, ground.shape[2] // PIXELS_A_CELL + 2)
        gains = SEABED_LEVEL * np.exp(-(levels + self.ping_levels[..., None]), dtype=float)
        image = np.zeros((len(self.rows), 2 * self.half_columns), PIXEL_TYPE)
        _flatten(ground, gains)
        _level_nadir(ground, slant / self.pixel_m)
        _fill_rows(ground, self.along_px - self.rows.start, self.bridged, image)
        return image

    def poses(self, track: Track, reach_m: FloatArray) -> list[Pose]:
        """reach_m: (pings, sides)."""
        rows = np.arange(
            self.rows.start + -self.rows.start % ROWS_A_POSE, self.rows.stop, ROWS_A_POSE
        )
        at = np.interp(rows, self.along_px, np.arange(len(self.along_px)))
        before = np.minimum(at.astype(int), len(self.bridged) - 1)
        reach = np.maximum(reach_m[before], reach_m[before + 1]) * self.bridged[before, None]
        time, middle, facing, altitude = (
            np.interp(at, np.arange(len(values)), values)
            for values in (
                track.time,
                beam_middle(track, self.altitude_m) + track.jumped,
                track.facing_rad,
                self.altitude_m,
            )
        )
        degrees: Array = np.full((len(rows), 2), None)
        if origin := track.origin:
            north_radius, east_radius = origin.radii_m()
            latitude = np.clip(origin.latitude + np.degrees(middle.real / north_radius), -90, 90)
            longitude = (origin.longitude + np.degrees(middle.imag / east_radius) + 180) % 360 - 180
            located = track.located[before] & track.located[before + 1]
            degrees[located] = np.c_[latitude, longitude].round(8)[located]
        rounded = np.c_[np.degrees(facing) % 360, altitude, reach].round(3)
        return [Pose(*row) for row in np.c_[time.round(3), degrees, rounded].tolist()]


def uncorrected_m(pings: Sequence[Ping], altitude_m: FloatArray) -> FloatArray:
    """The altitude that is still in each ping's ranges."""
    return np.where([ping.on_ground for ping in pings], 0, altitude_m)


def beam_middle(track: Track, altitude_m: FloatArray) -> Array:
    """Where the fan of the beam first meets the seabed: ahead of a sonar whose nose is up."""
    return track.place + altitude_m * np.sin(track.pitch_rad) * np.exp(1j * track.facing_rad)


def advances_m(track: Track, altitude_m: FloatArray) -> tuple[FloatArray, BoolArray]:
    """How far the beam moves square to itself after each ping, and whether that leaves no gap."""
    ahead = np.exp(-1j * track.facing_rad[:-1])
    moved, swept = np.diff(track.place), np.diff(beam_middle(track, altitude_m))
    backwards = np.sum(moved * ahead).real < 0
    advance = np.maximum(
        (swept * ahead).real * (-1 if backwards else 1), SLOWEST_ADVANCE * np.abs(moved)
    )
    # A jump in the navigation is no distance over the seabed.
    period = np.diff(track.time)
    advance = np.where(advance > FASTEST_M_S * period, ASSUMED_M_S * period, advance)
    return advance, advance <= max(WIDEST_GAP_M, WIDEST_GAP_STEPS * float(np.median(advance)))


def nadir_m(altitude_m: float, pixel_m: float) -> float:
    """How far to each side of the track the seabed is levelled to grey, and shows nothing."""
    return math.sqrt((abs(altitude_m) + NADIR_PX * pixel_m) ** 2 - altitude_m**2)


def _level_nadir(ground: FloatArray, altitude_px: FloatArray) -> None:
    """Under the sonar a few samples are drawn out over many pixels, so the least error in altitude
    would paint a black or a bright blot there. Those pixels keep only their finest texture.
    """
    columns = int(np.sqrt(4 * NADIR_PX * (altitude_px.max() + NADIR_PX))) + 1
    nadir = ground[..., :columns]
    depth_px = np.hypot(np.arange(nadir.shape[2]), altitude_px[:, None]) - altitude_px[:, None]
    share = np.clip(2 - depth_px / NADIR_PX, 0, 1)[:, None] * (altitude_px > 0)[:, None, None]
    local = ndimage.uniform_filter1d(nadir, 3, axis=0)
    texture = np.clip(nadir / np.maximum(local, 1e-3), 0.85, 1.15)
    nadir += (nadir > 0) * share * (SEABED_LEVEL * texture - nadir)


def stacked(parts: Sequence[Array], half_columns: int) -> Array:
    """Rendered rows, joined with their middles in line."""
    image, top = np.zeros((sum(map(len, parts)), 2 * half_columns), PIXEL_TYPE), 0
    for part in parts:
        margin = half_columns - part.shape[1] // 2
        image[top : top + len(part), margin : margin + part.shape[1]] = part
        top += len(part)
    return image


@kernel
def _flatten(ground: FloatArray, gains: FloatArray) -> None:
    """Multiply by gains that are given for the middles of cells."""
    for ping in range(len(ground)):
        for side in range(2):
            for column in range(ground.shape[2]):
                at = max((column + 0.5) / PIXELS_A_CELL - 0.5, 0.0)
                cell = np.uintp(at)
                near, far = gains[ping, side, cell], gains[ping, side, cell + np.uintp(1)]
                ground[ping, side, column] *= near + (at - cell) * (far - near)


@kernel
def _fill_rows(ground: FloatArray, along: FloatArray, bridged: BoolArray, image: Array) -> None:
    """Each row is the mean, over its own length of track, of a line drawn from ping to ping."""
    half, columns = image.shape[1] // 2, min(image.shape[1] // 2, ground.shape[2])
    sums, weights = np.empty(columns, np.float32), np.empty(columns, np.float32)
    levels, first = np.empty(columns, np.uint16), 0
    for row in range(len(image)):
        while along[first + 1] <= row - 0.5:
            first += 1
        for side in range(2):
            sums[:], weights[:] = 0, 0
            for ping in range(first, len(along) - 1):
                start, stop = max(along[ping], row - 0.5), min(along[ping + 1], row + 0.5)
                if start >= row + 0.5:
                    break
                if stop <= start or not bridged[ping]:
                    continue
                share = (0.5 * (start + stop) - along[ping]) / (along[ping + 1] - along[ping])
                for later in range(2):
                    weight = np.float32((stop - start) * (share if later else 1 - share))
                    values = ground[ping + later, side]
                    for column in range(columns):
                        value = values[column]
                        sums[column] += weight * value
                        weights[column] += weight if value > 0 else np.float32(0)
            for column in range(columns):
                mean = sums[column] / max(weights[column], np.float32(1e-9))
                level = min(mean + np.float32(1), np.float32(65535)) if mean > 0 else np.float32(0)
                levels[column] = np.int32(level)
            for column in range(columns):
                image[row, np.uintp(half + column if side else half - 1 - column)] = levels[column]

"""A scene on the map: the ground that it covers, and a side-scan line as a north-up GeoTIFF."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.arrays import Array, FloatArray
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.geometry import Position
from echosight_runtime.data.swath import ROWS_A_POSE, Pose, Swath
from echosight_runtime.errors import InputError
from echosight_runtime.files.atomic import whole_file
from echosight_runtime.sonar.stretch import SEABED_LEVEL, nadir_m
from echosight_runtime.streaming import map_ahead

POINTS_A_SIDE = 8
POSES_A_CORNER = 8
LARGEST_TURN_DEG = 90
"""A footprint is cut into rings that turn no more than this, so that none crosses itself."""
SOFTWARE = "EchoSight"
TILE_PX = 512
POSES_A_READ = 32
WIDEST_PX = 2**20
WHITE_LEVEL, GAMMA = 4 * SEABED_LEVEL, 0.6
FILL_STEP_PX = 0.7
"""Samples this close leave no hole in a grid, whichever way it is turned."""


class _Seen(NamedTuple):
    """The ground that one side of a row shows, in metres to starboard."""

    pose: Pose
    near_m: float
    far_m: float

    @property
    def is_any(self) -> bool:
        return self.pose.latitude is not None and self.far_m != self.near_m


def footprint(scene: Chip) -> list[list[Position]]:
    """Closed, anticlockwise rings round the ground that was seen, if it has a place."""
    if isinstance(scene.geometry, Swath):
        rings = list(_swath_rings(scene.geometry, scene.shape[0]))
    else:
        rings = [ring] if (ring := _border(scene)) else []
    return [_anticlockwise([*ring, ring[0]]) for ring in rings if len(ring) > 2]


def write_geotiff(scene: Chip, path: Path, threads: int = 1) -> None:
    """A side-scan line in its UTM zone, in 8 bits with 0 for no data, written a tile at a time."""
    import rasterio
    from rasterio.windows import Window

    swath = scene.geometry
    if not isinstance(swath, Swath) or not (rings := footprint(scene)):
        raise InputError("only a side-scan line with positions can be written as a map")
    crs, pixel_m = _utm_zone(rings[0][0]), swath.pixel_m
    ends = _row_ends(scene, swath, crs) / pixel_m
    west, north = np.floor(np.nanmin(ends[..., 0])), np.ceil(np.nanmax(ends[..., 1]))
    ends = (ends - [west, north]) * [1, -1]
    width, height = (np.nanmax(ends, axis=(0, 1)).astype(int) + 1).tolist()
    if max(width, height) > WIDEST_PX:
        raise InputError(f"its map would be {width:,} x {height:,}, past {WIDEST_PX:,} pixels")
    profile = {
        "driver": "GTiff",
        "width": width,
        "height": height,
        "count": 1,
        "dtype": "uint8",
        "nodata": 0,
        "crs": crs,
        "transform": rasterio.Affine(pixel_m, 0, west * pixel_m, 0, -pixel_m, north * pixel_m),
        "tiled": True,
        "blockxsize": TILE_PX,
        "blockysize": TILE_PX,
        "compress": "deflate",
        "zlevel": 1,
        "sparse_ok": True,
        "bigtiff": "if_safer",
    }
    with (
        rasterio.Env(GDAL_CACHEMAX=2**25, GDAL_PAM_ENABLED=False),
        whole_file(path) as draft,
        rasterio.open(draft, "w", **profile) as raster,
    ):
        raster.update_tags(TIFFTAG_SOFTWARE=SOFTWARE)
        for left, top, tile in _tiles(scene, ends, threads):
            tile = tile[: height - top, : width - left]
            raster.write(tile, 1, window=Window(left, top, tile.shape[1], len(tile)))
        # Overviews read the empty tiles too, of which a long slanting line has far too many.
        if width * height <= 16 * math.prod(scene.shape):
            factors = [4**level for level in range(1, 6) if max(width, height) > 256 * 4**level]
            raster.build_overviews(factors, rasterio.enums.Resampling.average)


def is_our_geotiff(path: Path) -> bool:
    import rasterio

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            with rasterio.open(path, driver="GTiff") as raster:
                return raster.tags().get("TIFFTAG_SOFTWARE") == SOFTWARE
    except rasterio.errors.RasterioError:
        return False


def _border(scene: Chip) -> list[Position]:
    if scene.geometry is None:
        return []
    rows, columns = scene.shape
    corners = np.array([(0, 0), (0, columns), (rows, columns), (rows, 0), (0, 0)]) - 0.5
    pixels = np.linspace(corners[:-1], corners[1:], POINTS_A_SIDE, endpoint=False, axis=1)
    places = (scene.geometry.locate(scene, *pixel) for pixel in pixels.reshape(-1, 2).tolist())
    return [place for place in places if place]


def _swath_rings(swath: Swath, rows: int) -> Iterator[list[Position]]:
    """Each side by itself. Nadir, gaps in the pings and stretches with no position are left out."""
    first, stop = swath.own_rows or (0, rows)
    poses = [*swath.poses[first // ROWS_A_POSE : -(-stop // ROWS_A_POSE)], swath.pose(stop)]
    for side in (-1, 1):
        rows_seen = (_seen(pose, side, swath.pixel_m) for pose in poses)
        for is_seen, run in groupby(rows_seen, lambda row: row.is_any):
            piece: list[_Seen] = []
            for row in run if is_seen else ():
                piece.append(row)
                turn_deg = (row.pose.heading_deg - piece[0].pose.heading_deg + 180) % 360 - 180
                if abs(turn_deg) > LARGEST_TURN_DEG:
                    yield _ring(piece)
                    piece = [row]
            if len(piece) > 1:
                yield _ring(piece)


def _seen(pose: Pose, side: int, pixel_m: float) -> _Seen:
    far_m = pose.starboard_m if side > 0 else pose.port_m
    return _Seen(pose, side * min(nadir_m(pose.altitude_m, pixel_m), far_m), side * far_m)


def _ring(piece: Sequence[_Seen]) -> list[Position]:
    poses, near_m, far_m = zip(*piece, strict=True)
    return _edge(poses, near_m) + _edge(poses, far_m)[::-1]


def _edge(poses: Sequence[Pose], reach: Sequence[float]) -> list[Position]:
    """On the inside of a tight turn the edge runs backwards, and those points are dropped."""
    edge: list[Position] = []
    jumps = np.abs(np.diff(reach, prepend=np.inf, append=np.inf)) > 1
    start, end = poses[0].position, poses[-1].position
    assert start
    assert end
    forward = np.sign(_ahead_m(start, end, poses[len(poses) // 2]))
    for index, pose in enumerate(poses):
        if index % POSES_A_CORNER == 0 or jumps[index] or jumps[index + 1]:
            middle = pose.position
            assert middle
            place = middle.moved_along(pose.heading_deg, 0, reach[index])
            if not edge or forward * _ahead_m(edge[-1], place, pose) > 0:
                edge.append(place)
    return edge


def _ahead_m(start: Position, end: Position, pose: Pose) -> float:
    (north, east), heading = start.offset_m(end), math.radians(pose.heading_deg)
    return north * math.cos(heading) + east * math.sin(heading)


def _anticlockwise(ring: list[Position]) -> list[Position]:
    north, east = np.array([ring[0].offset_m(place) for place in ring]).T
    return ring if east[:-1] @ north[1:] >= north[:-1] @ east[1:] else ring[::-1]


def _utm_zone(place: Position) -> str:
    zone = int((place.longitude + 180) % 360 // 6) + 1
    return f"EPSG:{(32600 if place.latitude >= 0 else 32700) + zone}"


def _row_ends(scene: Chip, swath: Swath, crs: str) -> FloatArray:
    """(poses, 2, 2): x and y of the first and last pixel of each posed row, or NaN."""
    from rasterio.warp import transform

    rows, columns = scene.shape
    pixels = product(range(0, rows + ROWS_A_POSE, ROWS_A_POSE), (0, columns - 1))
    places = (swath.locate(scene, *pixel) for pixel in pixels)
    ends = np.fromiter(
        ((p.longitude, p.latitude) if p else (np.nan,) * 2 for p in places), (float, 2)
    )
    known = np.isfinite(ends[:, 0])
    ends[known] = np.transpose(transform("EPSG:4326", crs, *ends[known].T))
    return ends.reshape(-1, 2, 2)


def _tiles(scene: Chip, ends: FloatArray, threads: int) -> Iterator[tuple[int, int, Array]]:
    """Left, top and pixels of each tile that the line touches, in the order of the line."""
    placed: Array = np.asarray(np.isfinite(ends).all(axis=(1, 2)))
    usable = placed[:-1] & placed[1:]
    touching: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for first in range(0, len(usable), POSES_A_READ):
        if usable[first : first + POSES_A_READ].any():
            corners = ends[first : first + POSES_A_READ + 1] // TILE_PX
            low, high = np.nanmin(corners, axis=(0, 1)), np.nanmax(corners, axis=(0, 1))
            for place in product(*map(range, low.astype(int), high.astype(int) + 1)):
                touching[place].append(first)
    levels = np.minimum(np.arange(2**16) / WHITE_LEVEL, 1) ** GAMMA
    greys, ends = np.ceil(255 * levels).astype(np.uint8), np.nan_to_num(ends)

    def painted(place: tuple[int, ...]) -> tuple[int, int, Array]:
        across, down = place
        tile, left, top = np.zeros((TILE_PX, TILE_PX), np.uint8), across * TILE_PX, down * TILE_PX
        for first in touching[place]:
            stop = first + POSES_A_READ
            rows = np.ascontiguousarray(
                scene.image[first * ROWS_A_POSE : stop * ROWS_A_POSE, :], np.uint16
            )
            _paint(rows, ends[first : stop + 1] - [left, top], usable[first:stop], greys, tile)
        return left, top, tile

    return (each for each in map_ahead(painted, touching, threads) if each[2].any())


@kernel
def _paint(rows: Array, ends: FloatArray, usable: Array, greys: Array, tile: Array) -> None:
    """Draw each row across the tile, with more rows between them where a turn fans them out."""
    for pose in range(len(usable)):
        here, there = ends[pose], ends[pose + 1]
        moved = max(
            math.hypot(there[0, 0] - here[0, 0], there[0, 1] - here[0, 1]),
            math.hypot(there[1, 0] - here[1, 0], there[1, 1] - here[1, 1]),
        )
        strokes = int(moved / FILL_STEP_PX) + 1 if usable[pose] else 0
        for stroke in range(strokes):
            share = stroke / strokes
            row = min(int((pose + share) * ROWS_A_POSE + 0.5), len(rows) - 1)
            x = here[0, 0] + share * (there[0, 0] - here[0, 0])
            y = here[0, 1] + share * (there[0, 1] - here[0, 1])
            dx = (here[1, 0] + share * (there[1, 0] - here[1, 0]) - x) / (rows.shape[1] - 1) + 1e-12
            dy = (here[1, 1] + share * (there[1, 1] - here[1, 1]) - y) / (rows.shape[1] - 1) + 1e-12
            x0, x1, y0, y1 = -x / dx, (TILE_PX - x) / dx, -y / dy, (TILE_PX - y) / dy
            first = max(min(x0, x1), min(y0, y1), 0.0)
            last = min(max(x0, x1), max(y0, y1), rows.shape[1] - 1.0)
            if first >= last:
                continue
            for step in range(int(first / FILL_STEP_PX), int(last / FILL_STEP_PX) + 1):
                column = step * FILL_STEP_PX
                across, down = x + column * dx, y + column * dy
                if 0 <= across < TILE_PX and 0 <= down < TILE_PX:
                    level = rows[row, np.uintp(column + 0.5)]
                    if level:
                        tile[np.uintp(down), np.uintp(across)] = greys[level]

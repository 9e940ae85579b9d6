import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import pyxtf
import rasterio
from pyproj import Geod, Transformer
from sonar_support import SHORT, assert_found, highlights, simulated, strips

from echosight import Chip, InputError, Mounting, Position, Sonar
from echosight_runtime.files.map_files import footprint, is_our_geotiff, write_geotiff
from echosight_runtime.files.readers.files import open_chips
from echosight_runtime.files.readers.stored import Choice
from echosight_runtime.files.readers.xtf_packets import Recording
from echosight_simulation.xtf_writer import file_header, ping_header, record, write_xtf

TO_UTM = Transformer.from_crs(4326, 32632, always_xy=True)


def sides(ping, convert=lambda samples: samples):
    return [convert(ping.port[::-1]), convert(ping.starboard)]


def plain(header, ping):
    return record(header, ping.range_m, sides(ping))


def written(folder, packet=plain, header=None, dive=SHORT):
    pings = simulated(dive)[1]
    packets = (packet(ping_header(ping, n), ping) for n, ping in enumerate(pings))
    (path := folder / "line.xtf").write_bytes(bytes(header or file_header()) + b"".join(packets))
    return path


def check(path, dive=SHORT, **choice):
    [scene] = open_chips(path, Choice(**choice))
    assert_found(highlights(scene), simulated(dive)[0], dive)
    return scene


def header_with(sample_bytes=2, **fields):
    header = file_header(1, sample_bytes)
    for name, value in fields.items():
        for target in [header] if hasattr(header, name) else header.ChanInfo[:2]:
            setattr(target, name, value)
    return header


def as_ibm(samples):
    """Normalised with an exponent of 16**4, or 16**3 for small values."""
    small = samples < 4096
    words = samples.astype("<u4") << np.where(small, 12, 8).astype("<u4")
    return words | np.where(small, 67 << 24, 68 << 24).astype("<u4")


@pytest.mark.parametrize(
    ("header", "convert"),
    [
        (header_with(1), lambda x: np.minimum(x // 60, 255).astype("u1")),
        (header_with(2, UniPolar=0), lambda x: np.minimum(x * 4.0, 65535).astype("<u2")),
        (header_with(2, UniPolar=0), lambda x: (x // 4 * np.resize([1, -1], len(x))).astype("<i2")),
        (header_with(4), lambda x: x.astype("<u4") * 1000),
        (header_with(4, SampleFormat=5), lambda x: (x * 1e-9).astype("<f4")),
        (header_with(4), lambda x: (x * 1e-3).astype("<f4")),
        (header_with(4, SampleFormat=1), as_ibm),
        (header_with(NavUnits=0), lambda x: x),
    ],
)
def test_every_kind_of_sample_gives_the_same_contacts(tmp_path, header, convert):
    check(written(tmp_path, lambda h, ping: record(h, 30, sides(ping, convert)), header))


def ship_only(header, ping):
    header.ShipXcoordinate, header.SensorXcoordinate = header.SensorXcoordinate, 0
    header.ShipYcoordinate, header.SensorYcoordinate = header.SensorYcoordinate, 0
    return plain(header, ping)


def whole_seconds(header, ping):
    header.HSeconds = 0
    return plain(header, ping)


def separate_navigation(header, ping):
    fix = pyxtf.XTFPosRawNavigation()
    for name in ("Year", "Month", "Day", "Hour", "Minute", "Second"):
        setattr(fix, name, getattr(header, name))
    fix.RawXcoordinate, fix.RawYcoordinate = ping.fix.longitude, ping.fix.latitude
    fix.Heading, fix.NumBytesThisRecord = header.SensorHeading, len(bytes(fix))
    header.SensorXcoordinate = header.SensorYcoordinate = header.SensorHeading = 0
    return (bytes(fix) if header.PingNumber % 12 == 0 else b"") + plain(header, ping)


def damaged(header, ping):
    header.Month *= header.PingNumber != 40
    good = plain(header, ping)
    return {
        10: b"\0\0" + good[2:],
        20: good[:10] + (2**25).to_bytes(4, "little") + good[14:],
        30: good + b"\xce\xfa junk" * 9,
        359: good[:999],
    }.get(header.PingNumber, good)


def shortened_range(header, ping):
    kept = 512 if 60 < header.PingNumber < 330 else 300
    cut = replace(ping, port=ping.port[:kept], starboard=ping.starboard[:kept])
    return record(header, 30 * kept / 512, sides(cut))


def layback_applied(header, ping):
    header.ShipXcoordinate, header.Layback = header.SensorXcoordinate, 33
    header.ShipYcoordinate = header.SensorYcoordinate + 3e-4
    return plain(header, ping)


@pytest.mark.parametrize(
    "packet",
    [
        ship_only,
        whole_seconds,
        separate_navigation,
        damaged,
        shortened_range,
        layback_applied,
        lambda h, ping: record(h, 30, [ping.port, ping.starboard]),
        lambda h, ping: record(h, 30, [ping.port[::-1]]) + record(h, 30, [ping.starboard], 1),
    ],
)
def test_the_habits_of_writers_give_the_same_contacts(tmp_path, packet):
    check(written(tmp_path, packet))


def test_samples_that_are_already_in_ground_range_are_not_corrected_twice(tmp_path):
    def corrected(header, ping):
        slant = np.hypot((np.arange(512) + 0.5) * 28 / 512, header.SensorPrimaryAltitude)
        port, starboard = (x[(slant * 512 / 30).astype(int)] for x in (ping.port, ping.starboard))
        return record(header, 28, [port[::-1], starboard])

    check(written(tmp_path, corrected, header_with(CorrectionFlags=2)))


def test_layback_is_applied_where_the_position_is_the_ships(tmp_path):
    dive = replace(SHORT, weave_deg=0)

    def towed(header, ping):
        ship = Position(ping.fix.latitude, ping.fix.longitude).moved_along(dive.course_deg, 40, 0)
        header.SensorXcoordinate, header.SensorYcoordinate = ship.longitude, ship.latitude
        header.CableOut, header.SensorDepth = 50, 30
        return plain(header, ping)

    check(written(tmp_path, towed, dive=dive), dive)


def test_the_headers_lever_arms_are_applied(tmp_path):
    dive = replace(SHORT, mounting=Mounting(forward_m=-3, starboard_m=1, yaw_deg=4))
    check(written(tmp_path, plain, header_with(NavOffsetY=3, OffsetX=1, OffsetYaw=4), dive), dive)


def test_projected_navigation_needs_its_projection_named(tmp_path):
    def projected(header, ping):
        place = TO_UTM.transform(ping.fix.longitude, ping.fix.latitude)
        header.SensorXcoordinate, header.SensorYcoordinate = place
        return plain(header, ping)

    path = written(tmp_path, projected, header_with(NavUnits=0))
    with pytest.raises(InputError, match="--sonar crs="):
        open_chips(path)
    with pytest.raises(InputError, match="cannot be read as EPSG:1"):
        open_chips(path, Choice(sonar=Sonar(crs="EPSG:1")))
    check(path, sonar=Sonar(crs="EPSG:32632"))
    check(path, sonar=Sonar(crs=32632))
    check(written(tmp_path, projected, header_with(NavUnits=0, NoteString=b"UTM zone 32N")))


@pytest.mark.parametrize("together", [True, False])
def test_each_frequency_is_a_scene(tmp_path, together):
    def two(header, ping):
        coarse = sides(ping, lambda x: x[::2])
        if together:
            return record(header, 30, coarse + sides(ping))
        return record(header, 30, coarse) + record(header, 30, sides(ping), 2)

    path = written(tmp_path, two, file_header(2))
    assert [scene.pixel_spacing for scene in open_chips(path)] == [0.15, 0.075]
    assert check(path, band=2).pixel_spacing == 0.075
    with pytest.raises(InputError, match="no band 3"):
        open_chips(path, Choice(band=3))


def test_one_side_alone_and_no_navigation_still_make_a_picture(tmp_path):
    def bare(header, ping):
        header.SensorXcoordinate = header.SensorYcoordinate = header.Year = 0
        return record(header, 30, [ping.starboard], 1)

    [scene] = open_chips(written(tmp_path, bare))
    assert scene.unlocated
    assert not footprint(scene)
    assert not scene.image[:, : scene.shape[1] // 2].any()
    assert np.median(scene.image[:, scene.shape[1] // 2 :]) == pytest.approx(1000, rel=0.1)


@pytest.mark.parametrize(
    ("length", "words"), [(500, "truncated"), (1500, "no side-scan"), (4000, "too little ground")]
)
def test_a_stump_of_a_file_says_what_it_lacks(tmp_path, length, words):
    path = written(tmp_path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=words):
        open_chips(path)


def test_a_growing_file_gives_each_ping_once_and_strips_equal_to_the_whole(tmp_path):
    whole, path = written(tmp_path).read_bytes(), tmp_path / "growing.xtf"
    recording, offset, pings = None, 0, []
    for length in [*range(700, len(whole), 99_991), len(whole)]:
        path.write_bytes(whole[:length])
        if recording := recording or Recording.open(path, Sonar()):
            for packet in recording.packets(offset):
                pings, offset = [*pings, packet.ping], packet.end
    [scene], [strip] = open_chips(path), strips(pings)
    assert len(pings) == SHORT.count
    assert (strip.chip.image == scene.image[:, :]).all()
    assert (strip.chip.image[100:333, 7:99] == scene.image[100:333, 7:99]).all()
    assert strip.chip.geometry.poses == scene.geometry.poses


def test_the_samples_of_a_long_recording_are_not_kept(tmp_path):
    ping, path = simulated()[1][0], tmp_path / "long.xtf"
    wide = replace(ping, port=ping.port.repeat(8), starboard=ping.starboard.repeat(8), fix=None)
    write_xtf(path, (replace(wide, time=1e9 + n / 5) for n in range(2500)))
    open_chips(written(tmp_path))  # compiled before memory is traced
    tracemalloc.start()
    open_chips(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < path.stat().st_size / 2


def test_the_geotiff_shows_each_object_at_its_place_within_the_footprint(tmp_path):
    [scene] = open_chips(written(tmp_path))
    write_geotiff(scene, path := tmp_path / "line.tif")
    port, starboard = footprint(scene)
    area = sum(
        Geod(ellps="WGS84").polygon_area_perimeter(
            [place.longitude for place in ring], [place.latitude for place in ring]
        )[0]
        for ring in (port, starboard)
    )
    # A small object is not seen straight below the sonar, so no ring may claim that ground.
    nadir_m = min(one.distance_m(other) for one in port for other in starboard)
    assert nadir_m == pytest.approx(2.5, abs=0.4)
    area += 45 * nadir_m
    with rasterio.open(path) as raster:
        assert (raster.crs.to_epsg(), raster.transform.b, raster.nodata) == (32632, 0, 0)
        grey = raster.read(1)
        assert np.count_nonzero(grey) * raster.res[0] ** 2 == pytest.approx(area, rel=0.02)
        assert area == pytest.approx(45 * 59, rel=0.05)
        for body in simulated()[0]:
            place = SHORT.position(body.place)
            row, column = raster.index(*TO_UTM.transform(place.longitude, place.latitude))
            assert grey[row - 4 : row + 5, column - 4 : column + 5].max() > 220
    assert is_our_geotiff(path)
    assert not is_our_geotiff(tmp_path / "line.xtf")
    with pytest.raises(InputError, match="side-scan line"):
        write_geotiff(Chip(grey), path)


def test_a_real_recording_follows_its_bottom_and_a_multibeam_one_is_named(data):
    [scene] = open_chips(data / "recordings/scotsman-iver2.xtf")
    poses = scene.geometry.poses
    assert (poses[0].altitude_m, poses[-1].altitude_m) == pytest.approx((13.3, 3.1), abs=0.5)
    assert poses[0].position.distance_m(poses[-1].position) == pytest.approx(57, abs=3)
    with pytest.raises(InputError, match="no side-scan pings, only multibeam"):
        open_chips(data / "recordings/r2sonic-multibeam.xtf")

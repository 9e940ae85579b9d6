"""Which of the vehicle's messages are believed. The flags are those that the autopilots send."""

import math
import time
from contextlib import ExitStack, closing

import pytest
from mavlink_support import BOAT, KEY, QUADROTOR, SUBMARINE, Onboard, Peer, free_port
from pymavlink.dialects.v20.ardupilotmega import MAVLink
from support import eventually

from echosight import InputError
from echosight_firmware_bridge.mavlink.codec import Codec, Component
from echosight_firmware_bridge.mavlink.settings import Mavlink
from echosight_firmware_bridge.mavlink.signing import Refusal
from echosight_firmware_bridge.mavlink.telemetry import Telemetry

MAKE = MAVLink(None)
NOON = 1_800_000_000


def position(boot_ms=0, latitude=57.0, above_home_m=40, heading=9000, velocity=(0, 0)):
    place = round(1e7 * latitude), 10**8, 0, round(1e3 * above_home_m)
    return MAKE.global_position_int_encode(boot_ms, *place, *velocity, 0, heading)


def distance(centimetres, quality=0, orientation=25):
    fields = 0, 20, 5000, centimetres, 0, 0, orientation, 0
    return MAKE.distance_sensor_encode(*fields, signal_quality=quality)


def beat(kind):
    return MAKE.heartbeat_encode(kind, 3, 0, 0, 4)


def ardupilot(flags):
    return MAKE.ekf_status_report_encode(flags, 0, 0, 0, 0, 0)


def px4(flags):
    return MAKE.estimator_status_encode(0, flags, *[0] * 8)


def gps(fix_type):
    return MAKE.gps_raw_int_encode(0, fix_type, *[0] * 8)


def fix_after(*messages, telemetry=None):
    telemetry = telemetry or Telemetry(vehicle_clock=False)
    return [telemetry.take(message) for message in messages][-1]


@pytest.fixture
def keep():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.mark.parametrize(
    ("kind", "messages", "altitude_m"),
    [
        (QUADROTOR, [], 40),
        (SUBMARINE, [], None),
        (BOAT, [], None),
        (SUBMARINE, [distance(750)], 7.5),
        (SUBMARINE, [distance(750, quality=2)], 7.5),
        (SUBMARINE, [distance(750, quality=1)], None),
        (SUBMARINE, [distance(5000)], None),
        (SUBMARINE, [distance(750, orientation=0)], None),
        (SUBMARINE, [MAKE.rangefinder_encode(6.5, 0)], 6.5),
        (SUBMARINE, [MAKE.rangefinder_encode(0, 0)], None),
        (SUBMARINE, [MAKE.rangefinder_encode(7.5, 0), distance(750, quality=1)], None),
        (SUBMARINE, [distance(750, quality=1), MAKE.rangefinder_encode(7.5, 0)], None),
        (QUADROTOR, [MAKE.altitude_encode(0, 0, 0, 0, 0, 0, 12)], 12),
        (QUADROTOR, [MAKE.altitude_encode(0, 0, 0, 0, 0, 0, math.nan)], 40),
    ],
)
def test_the_altitude_is_a_valid_range_or_else_an_aircrafts_height(kind, messages, altitude_m):
    assert fix_after(beat(kind), *messages, position()).altitude_m == altitude_m


def test_a_vehicle_that_has_yet_to_say_what_it_is_may_be_a_submarine_on_a_wave():
    assert fix_after(position(above_home_m=0.4)).altitude_m is None


@pytest.mark.parametrize(
    ("kind", "messages", "believed"),
    [
        (QUADROTOR, [ardupilot(831)], True),
        (QUADROTOR, [ardupilot(831), ardupilot(167)], False),  # in constant position mode
        (QUADROTOR, [ardupilot(167), ardupilot(831)], True),
        (QUADROTOR, [ardupilot(1024)], False),
        (QUADROTOR, [ardupilot(303)], False),  # only a relative position
        (SUBMARINE, [ardupilot(303), gps(1)], True),  # likewise, from a velocity log
        (SUBMARINE, [ardupilot(167)], False),
        (QUADROTOR, [px4(959)], True),  # at rest
        (QUADROTOR, [px4(831 + 1024)], True),  # this bit is a GPS glitch, which it rides out
        (QUADROTOR, [px4(165)], False),
        (QUADROTOR, [gps(1)], False),
        (QUADROTOR, [gps(1), px4(831)], True),
    ],
)
def test_a_position_is_refused_once_the_estimator_has_lost_its_fix(kind, messages, believed):
    telemetry = Telemetry(vehicle_clock=False)
    assert bool(fix_after(beat(kind), *messages, position(), telemetry=telemetry)) == believed
    assert telemetry.condition().ok == believed


def test_a_fix_is_dated_by_time_sync_and_has_attitude_and_speed():
    telemetry, now = Telemetry(vehicle_clock=False), time.time()
    telemetry.clock.synchronised(time.monotonic_ns(), 100 * 10**9)
    attitude = MAKE.attitude_encode(0, 0, math.radians(5), -math.pi / 2, 0, 0, 0)
    moving = position(97_000, heading=65535, velocity=(120, -160))
    fix = fix_after(attitude, moving, telemetry=telemetry)
    assert fix.time == pytest.approx(now - 3, abs=0.5)
    assert (fix.heading_deg, fix.pitch_deg, fix.speed_m_s) == pytest.approx((270, 5, 2))


def test_the_vehicles_time_from_before_a_reboot_is_not_used():
    telemetry = Telemetry(vehicle_clock=True)
    dated = MAKE.system_time_encode(NOON * 10**6, 600_000)
    assert fix_after(dated, position(601_000), telemetry=telemetry).time == NOON + 1
    assert telemetry.take(position(9000)) is None
    assert telemetry.condition() == (False, "the autopilot has not given the time")


def test_only_the_autopilot_is_believed_and_status_follows_it(tmp_path, keep):
    vehicle = keep(Peer())
    onboard = keep(Onboard(tmp_path, vehicle.address, clock="vehicle", component=192))
    [first, *_] = eventually(lambda: vehicle.hears("HEARTBEAT"))
    assert first.get_srcComponent() == 192
    vehicle.codec.system_time_send(NOON * 10**6, 0)
    for system, component in ((1, 191), (2, 1)):
        other = MAVLink(vehicle, system, component)
        other.system_time_send((NOON + 300) * 10**6, 0)
        other.send(position(1000, latitude=3))
    vehicle.codec.send(position(0, latitude=57))
    vehicle.codec.send(position(2000, latitude=57.0002))
    eventually(lambda: vehicle.beat() and "fix_age_s" in onboard.link().figures)
    assert onboard.navigation.at(NOON + 1).latitude == pytest.approx(57.0001, abs=1e-7)
    eventually(lambda: vehicle.beat() and onboard.link().detail == "positions have stopped")
    assert not onboard.link().ok
    assert onboard.link().figures["fix_age_s"] >= 3


@pytest.fixture
def key_file(tmp_path):
    (tmp_path / "key").write_text(KEY.hex())
    return tmp_path / "key"


def signed(ticks, key=KEY, link=0):
    codec = MAVLink(None, 1, 1)
    signing = codec.signing
    signing.secret_key, signing.sign_outgoing, signing.timestamp = key, bool(key), ticks
    signing.link_id = link
    return beat(SUBMARINE).pack(codec)


def test_signatures_need_no_gps_time_and_a_forgery_from_the_future_changes_nothing(key_file):
    codec, hour = Codec(Component(1, 191), key_file), 3600 * 10**5
    for frame, refusal in (
        (signed(hour), None),
        (signed(2**47, key=bytes(32)), Refusal.WRONG_KEY),
        (signed(hour + 1), None),
        (signed(hour + 1), Refusal.OUT_OF_DATE),
        (signed(5, link=1), Refusal.OUT_OF_DATE),
        (signed(hour + 2, key=None), Refusal.UNSIGNED),
    ):
        assert [heard.refusal for heard in codec.decode(frame)] == [refusal]
    ours = int.from_bytes(codec.encode(beat(18))[-12:-6], "little")
    assert ours == pytest.approx((time.time() - 1420070400) * 1e5, abs=hour)


def test_a_signing_vehicle_that_reboots_without_gps_is_given_the_time(tmp_path, key_file, keep):
    port = free_port()
    onboard = keep(Onboard(tmp_path, f"udpin:127.0.0.1:{port}", signing_key=str(key_file)))
    before = keep(Peer(key=KEY, port=port))
    eventually(lambda: before.beat().hears("HEARTBEAT") and before.beat() and onboard.link().ok)
    after = keep(Peer(key=KEY, port=port))  # its signing time is 0 again, and its port is new
    eventually(lambda: after.beat().hears("HEARTBEAT"))
    eventually(lambda: after.beat() and onboard.link().figures["heartbeat_age_s"] < 1)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"address": "udpin:127.0.0.1:99999"}, "expected udpin"),
        ({"address": "udpin:127.0.0.1:9", "component": 1}, "must differ"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        Mavlink(**settings)

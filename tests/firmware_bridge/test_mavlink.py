import json
import os
import select
import socket
import time
import tty
from dataclasses import replace

import pytest
from pymavlink.dialects.v20.common import MAVLink
from support import eventually

from echosight import Navigation, SideLooking
from echosight_firmware_bridge.contact import LOCATED, SIZE, Contact, class_code
from echosight_firmware_bridge.mavlink.telemetry import Telemetry
from echosight_firmware_bridge.mavlink.track import Track

HARMLESS = {"HEARTBEAT", "TIMESYNC", "STATUSTEXT", "NAMED_VALUE_INT", "TUNNEL"}
KEY = bytes(range(32))


def fix(latitude, heading_deg):
    return Navigation(latitude=latitude, longitude=0, heading_deg=heading_deg, altitude_m=10)


def test_the_track_interpolates_through_north_and_never_guesses_across_a_gap():
    track = Track()
    for time_s, navigation in (
        (10, fix(1, 350)),
        (11, fix(2, 10)),
        (60, fix(3, 0)),
        (61, fix(4, 0)),
    ):
        track.add(time_s, navigation)
    assert (track.at(10.25).latitude, track.at(10.25).heading_deg) == (1.25, 355)
    assert [track.at(time_s) for time_s in (9, 30, 63)] == [None] * 3
    track.add(10.5, fix(7, 350))  # the clock stepped back
    assert (track.at(10.25).latitude, track.at(60.5)) == (4, None)


def test_time_sync_dates_a_fix_by_when_it_was_measured_and_an_altimeter_gives_its_height():
    telemetry, codec = Telemetry(vehicle_clock=False), MAVLink(None)
    now = time.time()
    telemetry.synchronised(time.monotonic_ns(), 100 * 10**9)
    telemetry.take(codec.distance_sensor_encode(0, 10, 5000, 750, 0, 0, 25, 0))
    for boot_ms, latitude_e7 in ((97_000, 10**7), (99_000, 3 * 10**7)):
        telemetry.take(
            codec.global_position_int_encode(boot_ms, latitude_e7, 5, 0, -40_000, 0, 0, 0, 9000)
        )
    found = telemetry.track.at(now - 2)
    assert (found.latitude, found.altitude_m, found.heading_deg) == pytest.approx(
        (2, 7.5, 90), abs=0.2
    )


def test_mavsdk_as_the_vehicle_gives_navigation_and_gets_a_contact(start, chips):
    mavsdk = pytest.importorskip("mavsdk")
    from mavsdk.plugins.mavlink_direct.mavlink_direct import MavlinkDirect, MavlinkMessage

    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    _, client = start(f"mavlink.address=udpout:127.0.0.1:{port}", "mavlink.clock=vehicle")
    heard = []
    with mavsdk.Mavsdk(mavsdk.Configuration.create_manual(1, 1, True)) as vehicle:
        vehicle.add_any_connection(f"udpin://127.0.0.1:{port}")
        [system] = eventually(vehicle.get_systems)
        link = MavlinkDirect(system)
        link.subscribe_message("", lambda message, _: heard.append(message))

        def say(name, **fields):
            link.send_message(MavlinkMessage(name, 1, 1, 0, 0, json.dumps(fields)))

        say("SYSTEM_TIME", time_unix_usec=1_800_000_000 * 10**6, time_boot_ms=5000)
        for boot_ms, latitude_e7 in ((5000, 0), (7000, 2000)):
            still = dict.fromkeys(("alt", "vx", "vy", "vz", "hdg"), 0)
            say(
                "GLOBAL_POSITION_INT",
                time_boot_ms=boot_ms,
                lat=latitude_e7,
                lon=10**8,
                relative_alt=300_000,
                **still,
            )
        eventually(lambda: sum(message.message_name == "HEARTBEAT" for message in heard) > 1)
        geometry = SideLooking(side="starboard", range_m=500)
        list(
            client.send(
                [replace(chips(1)[0], time=1_800_000_001, pixel_spacing=0.2, geometry=geometry)]
            )
        )
        [tunnel] = eventually(
            lambda: [message for message in heard if message.message_name == "TUNNEL"]
        )
    contact = Contact.unpack(bytes(json.loads(tunnel.fields_json)["payload"][:SIZE]))
    assert (contact.flags & LOCATED, contact.nearest_code) == (LOCATED, class_code("dozer"))
    # Half way between the fixes, and 400 m to the east.
    assert (contact.latitude_e7, contact.longitude_e7) == pytest.approx(
        (1000, 10**8 + 35_933), abs=300
    )
    assert {message.message_name for message in heard} <= HARMLESS


class SerialVehicle:
    def __init__(self, device, key):
        self.ours, self.theirs = os.openpty()
        tty.setraw(self.theirs)
        device.unlink(missing_ok=True)
        device.symlink_to(os.ttyname(self.theirs))
        self.codec, self.heard = MAVLink(self, 1, 1), []
        self.codec.robust_parsing = True
        self.codec.signing.secret_key, self.codec.signing.sign_outgoing = key, bool(key)
        self.codec.signing.timestamp = int((time.time() - 1420070400) * 1e5)

    def write(self, content):
        os.write(self.ours, content)

    def hears(self, kind):
        self.codec.heartbeat_send(12, 3, 0, 0, 4)
        self.codec.timesync_send(0, 777)
        while select.select([self.ours], [], [], 0.05)[0]:
            self.heard += self.codec.parse_buffer(os.read(self.ours, 4096)) or []
        return [message for message in self.heard if message.get_type() == kind]

    def unplug(self):
        os.close(self.ours)
        os.close(self.theirs)


def test_a_signed_serial_link_ignores_the_unsigned_and_resumes_when_plugged_in_again(
    start, state, chips
):
    (state / "key").write_text(KEY.hex() + "\n")
    impostor = SerialVehicle(state / "tty", None)
    _, client = start(
        f"mavlink.address=serial:{state / 'tty'}:115200", f"mavlink.signing_key={state / 'key'}"
    )
    list(client.send(chips(2)))
    eventually(lambda: len(impostor.hears("HEARTBEAT")) > 2)
    assert not impostor.hears("TUNNEL")
    impostor.unplug()
    vehicle = SerialVehicle(state / "tty", KEY)
    eventually(lambda: len(vehicle.hears("TUNNEL")) == 2 and vehicle.hears("STATUSTEXT"))
    assert [Contact.unpack(bytes(m.payload[:SIZE])).sequence for m in vehicle.hears("TUNNEL")] == [
        1,
        2,
    ]
    assert any(message.ts1 == 777 and message.tc1 for message in vehicle.hears("TIMESYNC"))
    assert {(m.get_type(), m.get_signed()) for m in vehicle.heard} == {
        (kind, True) for kind in HARMLESS
    }
    vehicle.unplug()

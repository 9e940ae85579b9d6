"""The real daemon on MAVLink, with other implementations as its vehicle."""

import json
import os
import select
import socket
import time
import tty
from dataclasses import replace

import pytest
from pymavlink.dialects.v20.common import MAVLink
from support import command, eventually

from echosight import SideLooking
from echosight_firmware_bridge.contact import LOCATED, SIZE, Contact, class_code

HARMLESS = {"HEARTBEAT", "TIMESYNC", "STATUSTEXT", "NAMED_VALUE_INT", "TUNNEL"}
KEY = bytes(range(32))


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
    daemon, client = start(
        f"mavlink.address=serial:{state / 'tty'}:115200", f"mavlink.signing_key={state / 'key'}"
    )
    list(client.send(chips(2)))
    eventually(lambda: len(impostor.hears("HEARTBEAT")) > 2)
    assert not impostor.hears("TUNNEL")
    eventually(lambda: impostor.hears("") or "unsigned" in client.status().links["mavlink"].detail)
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
    eventually(lambda: vehicle.hears("") or client.status().state == "ok")
    vehicle.unplug()
    eventually(lambda: client.status().state == "degraded")
    shown = command("status", "--address", client.endpoint.address).stdout
    assert "NOT OK: no heartbeat from the autopilot" in shown
    assert "no heartbeat from the autopilot: its messages are unsigned" in daemon.log.read_text()

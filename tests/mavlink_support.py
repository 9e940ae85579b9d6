"""A daemon's MAVLink link with no models behind it, and peers that speak plain pymavlink."""

import select
import socket
import time
from threading import Event, Thread
from types import SimpleNamespace

from pymavlink.dialects.v20.ardupilotmega import MAVLink

from echosight import Detection, Position
from echosight_firmware_bridge.contact import SIZE, Contact
from echosight_firmware_bridge.mavlink.link import MavlinkLink
from echosight_firmware_bridge.mavlink.settings import Mavlink
from echosight_runtime.daemon.health import LinkStates
from echosight_runtime.daemon.navigation import NavigationHistory
from echosight_runtime.daemon.store import Store
from echosight_runtime.data.records import FocusRecord, Record

KEY = bytes(range(32))
QUADROTOR, BOAT, SUBMARINE = 2, 11, 12


def result(name="dozer", confidence=0.9, score=None, named=True, **more):
    return Record(
        1,
        str(time.monotonic_ns()),
        "",
        focus=FocusRecord("none", 1, 0, 0, None),
        label=name if named else None,
        nearest=name,
        confidence=confidence,
        detection=None if score is None else Detection(0, 0, 9, 4, 10, score=score),
        position=Position(57.8, -10.5),
        time=1_800_000_000,
        **more,
    )


def open_store(folder):
    return Store(folder / "mission.sqlite", 2**28, 100)


def add_results(store, records):
    with store.transaction(synced=False):
        return [store.add_failure(record) for record in records]


def free_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Onboard:
    """What the link needs of the daemon's service, with a real mission log."""

    def __init__(self, folder, address, classes=(), **settings):
        self.store, self.stopping, self.classes = open_store(folder), Event(), list(classes)
        self.links, self.navigation = LinkStates(), NavigationHistory()
        link = MavlinkLink(Mavlink(address=address, **settings))
        self._thread = Thread(target=link.run, args=[self])
        self._thread.start()

    def health(self):
        return SimpleNamespace(state="ok", uptime_s=1, waiting=0, results=0, classes=self.classes)

    def link(self, name="mavlink"):
        return self.links.now().get(name, SimpleNamespace(ok=None, detail="", figures={}))

    def close(self):
        if not self.stopping.is_set():
            self.stopping.set()
            self._thread.join()
            self.store.close()


class Peer:
    """On a loopback port of its own. It writes to `port`, or else to whoever wrote last."""

    def __init__(self, system=1, component=1, key=None, port=None):
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.address = "udpout:{}:{}".format(*self.socket.getsockname())
        self.other = port and ("127.0.0.1", port)
        self.codec, self.heard = MAVLink(self, system, component), []
        self.codec.robust_parsing = True
        self.codec.signing.secret_key, self.codec.signing.sign_outgoing = key, bool(key)

    def write(self, content):
        if self.other:
            self.socket.sendto(content, self.other)

    def hears(self, kind):
        while select.select([self.socket], [], [], 0)[0]:
            content, self.other = self.socket.recvfrom(4096)
            self.heard += self.codec.parse_buffer(content) or []
        return [message for message in self.heard if message.get_type() == kind]

    def beat(self, kind=QUADROTOR):
        self.hears("")
        self.codec.heartbeat_send(kind, 3, 0, 0, 4)
        return self

    def tunnel(self, payload_type, payload, to=(0, 0)):
        self.hears("")
        self.codec.tunnel_send(*to, payload_type, len(payload), payload.ljust(128, b"\0"))
        return self

    def payloads(self, payload_type):
        tunnels = (each for each in self.hears("TUNNEL") if each.payload_type == payload_type)
        return [bytes(each.payload[: each.payload_length]) for each in tunnels]

    def sequences(self):
        return [Contact.unpack(packed[:SIZE]).sequence for packed in self.payloads(0xEC01)]

    def close(self):
        self.socket.close()

"""The daemon's MAVLink link. It sends heartbeats, time sync, status and contacts: no command."""

import logging
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from pymavlink.dialects.v20 import common as dialect

from echosight_firmware_bridge.contact import SIZE, Contact
from echosight_firmware_bridge.mavlink.settings import Mavlink
from echosight_firmware_bridge.mavlink.telemetry import Telemetry
from echosight_firmware_bridge.mavlink.transport import Transport, open_transport
from echosight_runtime.daemon.database import StoreError
from echosight_runtime.daemon.service import Service
from echosight_runtime.errors import InputError

CONTACT_PAYLOAD = 0xEC01  # TUNNEL types above 32767 are free for local use
SILENCE_S = 3.0
SIGNING_EPOCH_S = 1420070400  # 2015
BOOKMARK = "last contact sent by MAVLink"
log = logging.getLogger("echosight.mavlink")


class MavlinkLink:
    def __init__(self, settings: Mavlink) -> None:
        self._settings = settings
        self.telemetry = Telemetry(settings.clock == "vehicle")
        self.codec: Any = dialect.MAVLink(
            None, settings.system, dialect.MAV_COMP_ID_ONBOARD_COMPUTER
        )
        self.codec.robust_parsing = True
        if settings.signing_key:
            self.codec.signing.secret_key = _read_key(Path(settings.signing_key))
            self.codec.signing.sign_outgoing = True
        self._heard = self._reported = self._contact_due = -SILENCE_S
        self._state, self._sent, self._sync_ns = "", 0, 0

    def run(self, service: Service) -> None:
        self._sent, trouble = service.store.note(BOOKMARK) or 0, ""
        while not service.stopping.is_set():
            try:
                with closing(open_transport(self._settings.address)) as transport:
                    self.codec.file = transport
                    self._converse(transport, service)
            except OSError as error:
                if str(error) != trouble:
                    log.warning("MAVLink is down; retrying", extra={"facts": {"error": str(error)}})
                trouble, self._heard = str(error), -SILENCE_S
                service.stopping.wait(0.5)

    def receive(self, content: bytes) -> bool:
        """Take in any bytes at all. Returns whether the vehicle spoke in them."""
        spoke = False
        for message in self.codec.parse_buffer(content) or ():
            ours = (
                message.get_type() != "BAD_DATA"
                and message.get_srcSystem() == self._settings.system
            )
            if ours and message.get_srcComponent() != self.codec.srcComponent:
                spoke = True
                self._hear(message)
        return spoke

    def _converse(self, transport: Transport, service: Service) -> None:
        while not service.stopping.is_set():
            if self.receive(transport.read(0.02)):
                transport.trust_sender()
            now = time.monotonic()
            if now - self._reported >= 1:
                self._reported = now
                self._report(service)
            if now - self._heard < SILENCE_S:  # or else they wait in the log
                with suppress(StoreError):
                    self._send_contacts(service, now)

    def _hear(self, message: Any) -> None:
        kind = message.get_type()
        if kind == "HEARTBEAT":
            self._heard = time.monotonic()
        elif kind != "TIMESYNC":
            self.telemetry.take(message)
        elif message.tc1 == 0:
            self.codec.timesync_send(time.monotonic_ns(), message.ts1)
        elif (
            message.ts1 == self._sync_ns
            and message.get_srcComponent() == dialect.MAV_COMP_ID_AUTOPILOT1
        ):
            self.telemetry.synchronised(message.ts1, message.tc1)

    def _report(self, service: Service) -> None:
        health, signing = service.health(), self.codec.signing
        signing.timestamp = max(signing.timestamp, int((time.time() - SIGNING_EPOCH_S) * 1e5))
        state = dialect.MAV_STATE_CRITICAL if health.state == "full" else dialect.MAV_STATE_ACTIVE
        self.codec.heartbeat_send(
            dialect.MAV_TYPE_ONBOARD_CONTROLLER, dialect.MAV_AUTOPILOT_INVALID, 0, 0, state
        )
        self._sync_ns = time.monotonic_ns()
        self.codec.timesync_send(0, self._sync_ns)
        for name, value in ((b"ES_WAITING", health.waiting), (b"ES_RESULTS", health.results)):
            self.codec.named_value_int_send(int(1e3 * health.uptime_s) % 2**32, name, value % 2**31)
        if health.state != self._state and time.monotonic() - self._heard < SILENCE_S:
            severity = (
                dialect.MAV_SEVERITY_INFO if health.state == "ok" else dialect.MAV_SEVERITY_WARNING
            )
            self.codec.statustext_send(severity, f"EchoSight: {health.state}".encode())
            self._state = health.state
        with suppress(StoreError):
            if self._sent != (service.store.note(BOOKMARK) or 0):
                service.store.set_notes({BOOKMARK: self._sent}, synced=False)

    def _send_contacts(self, service: Service, now: float) -> None:
        while self._sent < service.store.sequence and self._contact_due <= now:
            # Where a damaged log was replaced, the numbers have a gap.
            if (record := next(iter(service.store.results(self._sent, 1)), None)) is None:
                return
            if contact := Contact.of(record):
                self.codec.tunnel_send(
                    0, 0, CONTACT_PAYLOAD, SIZE, contact.pack().ljust(128, b"\0")
                )
                self._contact_due = (
                    max(self._contact_due, now - 0.05) + 1 / self._settings.contacts_a_second
                )
            self._sent = record.sequence or 0


def _read_key(path: Path) -> bytes:
    try:
        if len(key := bytes.fromhex(path.read_text("utf-8-sig"))) == 32:
            return key
    except (OSError, ValueError):
        pass
    raise InputError(f"{path}: expected a signing key of 64 hexadecimal digits")

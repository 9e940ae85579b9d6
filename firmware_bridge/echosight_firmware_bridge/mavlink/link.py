"""The daemon's MAVLink link. It sends heartbeats, time sync, status and contacts: no command."""

import logging
import math
import time
from contextlib import closing, suppress
from pathlib import Path

from echosight_firmware_bridge.contact import SIZE, class_code
from echosight_firmware_bridge.mavlink import payloads
from echosight_firmware_bridge.mavlink.budget import Budget
from echosight_firmware_bridge.mavlink.codec import Codec, Component, Heard, dialect
from echosight_firmware_bridge.mavlink.outbox import UNNAMED, Outbox
from echosight_firmware_bridge.mavlink.payloads import ClassName, Receipt
from echosight_firmware_bridge.mavlink.settings import Address, Mavlink
from echosight_firmware_bridge.mavlink.signing import Refusal
from echosight_firmware_bridge.mavlink.telemetry import Condition, Telemetry
from echosight_firmware_bridge.mavlink.transport import Transport, open_transport
from echosight_runtime.daemon.database import StoreError
from echosight_runtime.daemon.service import Service

SILENCE_S, TOPSIDE_SILENCE_S = 3.0, 10.0
REOPEN_S = 0.5
HOUSEKEEPING_SHARE = 0.25
"""Of a budget of bytes, the most that goes to heartbeats and status."""
log = logging.getLogger("echosight.mavlink")


class MavlinkLink:
    def __init__(self, settings: Mavlink) -> None:
        self._settings = settings
        key_file = Path(settings.signing_key) if settings.signing_key else None
        self._codec = Codec(Component(settings.system, settings.component), key_file)

    def run(self, service: Service) -> None:
        outbox = None
        while outbox is None:
            with suppress(StoreError):
                outbox = Outbox(self._settings, service.store)
            if outbox is None and service.stopping.wait(REOPEN_S):
                return
        listed = {*self._settings.first, *self._settings.ignore}
        if strange := listed - {UNNAMED, *service.health().classes}:
            facts = {"classes": sorted(strange)}
            log.warning("[mavlink] names classes that the gallery lacks", extra={"facts": facts})
        conversation = Conversation(self._settings, self._codec, service, outbox)
        address = Address.parse(self._settings.address)
        while not service.stopping.is_set():
            try:
                with closing(open_transport(address)) as transport:
                    while not service.stopping.is_set():
                        conversation.take_turn(transport)
            except OSError as error:
                conversation.broken(error)
                service.stopping.wait(REOPEN_S)
        with suppress(StoreError):
            outbox.ledger.save()


class Conversation:
    def __init__(self, settings: Mavlink, codec: Codec, service: Service, outbox: Outbox) -> None:
        self._codec, self._service, self._outbox = codec, service, outbox
        self._autopilot = Component(settings.system, settings.autopilot)
        self._telemetry = Telemetry(settings.clock == "vehicle")
        self._bytes = Budget(settings.bytes_a_second)
        self._contacts = Budget(settings.contacts_a_second)
        self._contact_bytes = len(codec.tunnel(payloads.CONTACT, b"\xff" * SIZE))
        self._heartbeat_at = self._topside_at = self._reviewed_at = self._greet_at = -math.inf
        self._hint, self._hinted_at = "", -math.inf
        """Why the autopilot may seem silent."""
        self._wanted_names: set[int] = set()
        self._state, self._sync_ns = "", 0

    def take_turn(self, transport: Transport) -> None:
        content, now = transport.read(), time.monotonic()
        for heard in self._codec.decode(content):
            self._hear(heard, transport, now)
        topside_listens = now - self._topside_at < TOPSIDE_SILENCE_S
        vehicle_listens = now - self._heartbeat_at < SILENCE_S
        if self._greet_at <= now and self._bytes.is_free(now):
            self._greet(transport, now, vehicle_listens)
        self._send_names(transport, now)
        with suppress(StoreError):
            has_more = self._outbox.read_log(topside_listens)
            if not has_more and (vehicle_listens or topside_listens):
                self._send_contacts(transport, now, topside_listens)
        if now - self._reviewed_at >= 1:
            self._review(now)

    def broken(self, error: OSError) -> None:
        now = time.monotonic()
        self._heartbeat_at = -math.inf
        self._topside_at = min(self._topside_at, now - TOPSIDE_SILENCE_S)
        self._hint, self._hinted_at = error.strerror or str(error), now
        self._review(now)

    def _hear(self, heard: Heard, transport: Transport, now: float) -> None:
        message = heard.message
        if heard.sender == self._autopilot and heard.refusal:
            self._hint, self._hinted_at = f"its messages are {heard.refusal.value}", now
            # After a reboot without GPS, it sets its signing time by the first that it hears.
            if heard.refusal is Refusal.OUT_OF_DATE and now - self._heartbeat_at > SILENCE_S:
                transport.answer_sender("autopilot")
        elif heard.refusal:
            return
        elif heard.sender == self._autopilot:
            transport.answer_sender("autopilot")
            self._hear_autopilot(heard, transport, now)
        elif receipt := Receipt.unpack(heard.tunnelled(payloads.RECEIPT) or b""):
            transport.answer_sender("topside")
            self._topside_at = now
            if (message.target_system, message.target_component) == self._codec.own:
                self._wanted_names |= self._outbox.names.keys() & receipt.wanted
                for acknowledgement in receipt.acknowledged:
                    self._outbox.acknowledge(acknowledgement)
        elif message.get_type() == "GLOBAL_POSITION_INT" and now - self._hinted_at > SILENCE_S - 1:
            self._hint = "positions come from system {} component {}".format(*heard.sender)
            self._hinted_at = now

    def _hear_autopilot(self, heard: Heard, transport: Transport, now: float) -> None:
        message = heard.message
        if message.get_type() == "HEARTBEAT":
            self._heartbeat_at = now
        if message.get_type() != "TIMESYNC":
            if fix := self._telemetry.take(message):
                self._service.navigation.add([fix])
        elif message.tc1:
            if message.ts1 == self._sync_ns:
                self._telemetry.clock.synchronised(message.ts1, message.tc1)
        elif self._bytes.a_second == math.inf:  # PX4 asks ten times a second, and can do without
            answer = dialect.MAVLink_timesync_message(time.monotonic_ns(), message.ts1)
            transport.write(self._codec.encode(answer))

    def _greet(self, transport: Transport, now: float, vehicle_listens: bool) -> None:
        health, self._sync_ns = self._service.health(), time.monotonic_ns()
        state = dialect.MAV_STATE_CRITICAL if health.state == "full" else dialect.MAV_STATE_ACTIVE
        uptime_ms = int(1e3 * health.uptime_s) % 2**32
        messages = [
            dialect.MAVLink_heartbeat_message(
                dialect.MAV_TYPE_ONBOARD_CONTROLLER, dialect.MAV_AUTOPILOT_INVALID, 0, 0, state, 3
            ),
            dialect.MAVLink_timesync_message(0, self._sync_ns),
            dialect.MAVLink_named_value_int_message(uptime_ms, b"ES_WAITING", health.waiting),
            dialect.MAVLink_named_value_int_message(
                uptime_ms, b"ES_RESULTS", health.results % 2**31
            ),
        ]
        if health.state != self._state and vehicle_listens:
            is_ok, self._state = health.state == "ok", health.state
            severity = dialect.MAV_SEVERITY_INFO if is_ok else dialect.MAV_SEVERITY_WARNING
            text = f"EchoSight: {health.state}".encode()
            messages.append(dialect.MAVLink_statustext_message(severity, text))
        frames = [self._codec.encode(message) for message in messages]
        share = HOUSEKEEPING_SHARE * self._bytes.a_second
        self._greet_at = now + max(1.0, sum(map(len, frames)) / share)
        for frame in frames:
            self._write(transport, frame, now)

    def _send_names(self, transport: Transport, now: float) -> None:
        while self._wanted_names and self._bytes.is_free(now):
            code = self._wanted_names.pop()
            # Two classes may share a code, and topside must not be sure of the wrong one.
            alike = {name for name in self._service.health().classes if class_code(name) == code}
            name = ClassName(code, " or ".join(sorted(alike | self._outbox.names[code])))
            self._write(transport, self._codec.tunnel(payloads.NAME, name.pack()), now)

    def _send_contacts(self, transport: Transport, now: float, topside_listens: bool) -> None:
        capacity = min(self._contacts.a_second, self._bytes.a_second / self._contact_bytes)
        while self._contacts.is_free(now) and self._bytes.is_free(now):
            if (entry := self._outbox.next(now, topside_listens, capacity)) is None:
                return
            self._write(transport, self._codec.tunnel(payloads.CONTACT, entry.contact.pack()), now)
            self._contacts.spend(1, now)
            self._outbox.sent(entry, now)

    def _write(self, transport: Transport, frame: bytes, now: float) -> None:
        transport.write(frame)
        self._bytes.spend(len(frame), now)

    def _review(self, now: float) -> None:
        """Show the link in the daemon's status, and save what has been sent."""
        self._reviewed_at, links = now, self._service.links
        if now - self._heartbeat_at < SILENCE_S:
            condition = self._telemetry.condition()
        else:
            hint = f": {self._hint}" if now - self._hinted_at < SILENCE_S else ""
            condition = Condition(False, f"no heartbeat from the autopilot{hint}")
        ages = {"fix_age_s": self._telemetry.fix_age_s, "heartbeat_age_s": now - self._heartbeat_at}
        figures = {name: round(age_s, 1) for name, age_s in ages.items() if age_s < math.inf}
        figures["unsent"] = self._outbox.unsent
        links.report("mavlink", condition.ok, condition.detail, **figures)
        if (silent_s := now - self._topside_at) < math.inf:
            listens, lacking = silent_s < TOPSIDE_SILENCE_S, len(self._outbox.ledger.open)
            links.report(
                "topside",
                listens or not lacking,
                "listening" if listens else "silent",
                silent_s=round(silent_s, 1),
                unacknowledged=lacking,
            )
        with suppress(StoreError):
            self._outbox.ledger.save()

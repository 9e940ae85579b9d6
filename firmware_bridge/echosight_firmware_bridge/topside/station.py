"""Topside's end of the link. It sends receipts, and nothing else.

It sends no heartbeat, which an autopilot could take for its pilot's, and so miss a failsafe.
"""

import logging
import math
import time
from contextlib import closing, suppress
from threading import Event

from echosight_firmware_bridge.contact import Contact
from echosight_firmware_bridge.mavlink import payloads
from echosight_firmware_bridge.mavlink.codec import EVERYONE, Codec, Heard
from echosight_firmware_bridge.mavlink.payloads import ClassName, Receipt
from echosight_firmware_bridge.mavlink.settings import Address
from echosight_firmware_bridge.mavlink.transport import Transport, open_transport
from echosight_firmware_bridge.topside.inbox import Inbox
from echosight_runtime.errors import InputError

SHORTEST_PAUSE_S, LONGEST_PAUSE_S = 0.25, 1.0
"""Between receipts."""
SILENCE_S, REOPEN_S = 10.0, 0.5
log = logging.getLogger("echosight.topside")


class Station:
    def __init__(self, address: Address, codec: Codec, inbox: Inbox) -> None:
        self._address, self._codec, self._inbox = address, codec, inbox
        self._heard_at = self._greeted_at = self._answered_at = self._stored_at = -math.inf
        self._started_at, self._hint, self._said = time.monotonic(), "", ""

    def run(self, transport: Transport, stopping: Event) -> None:
        """Listen until `stopping` is set. The transport is opened again whenever it fails."""
        opened: Transport | None = transport
        try:
            while not stopping.is_set():
                try:
                    with closing(opened or open_transport(self._address)) as transport:
                        opened = None
                        while not stopping.is_set():
                            self._exchange(transport)
                            self._keep_up()
                except BrokenPipeError:  # nobody reads what is printed
                    raise
                except OSError as error:
                    self._hint = error.strerror or str(error)
                    self._keep_up()
                    stopping.wait(REOPEN_S)
        finally:
            self._inbox.store(time.monotonic(), closing=True)

    def _exchange(self, transport: Transport) -> None:
        content, now = transport.read(), time.monotonic()
        for heard in self._codec.decode(content):
            self._hear(heard, transport, now)
        if now - self._greeted_at >= LONGEST_PAUSE_S:
            self._greeted_at = now
            transport.write(self._codec.tunnel(payloads.RECEIPT, Receipt().pack(), EVERYONE))
        pause_s = SHORTEST_PAUSE_S if self._inbox.has_news else LONGEST_PAUSE_S
        if now - self._answered_at >= pause_s:
            self._answered_at = now
            for to, receipt in self._inbox.receipts():
                transport.write(self._codec.tunnel(payloads.RECEIPT, receipt.pack(), to))

    def _hear(self, heard: Heard, transport: Transport, now: float) -> None:
        if heard.refusal:
            if heard.message.get_type() != "RADIO_STATUS":  # which radios never sign
                self._hint = f"messages are {heard.refusal.value}"
            return
        transport.answer_sender(heard.sender)
        if heard.message.get_type() == "NAMED_VALUE_INT" and heard.message.name[:3] == "ES_":
            self._heard_at, self._hint = now, ""
        elif name := ClassName.unpack(heard.tunnelled(payloads.NAME) or b""):
            self._inbox.take_name(heard.sender, name)
        elif packed := heard.tunnelled(payloads.CONTACT):
            self._heard_at, self._hint = now, ""
            with suppress(InputError):
                self._inbox.take_contact(heard.sender, Contact.unpack(packed), now)
        elif heard.message.get_type() == "GLOBAL_POSITION_INT" and not self._hint:
            self._hint = "the autopilot is heard, so check that it forwards messages"

    def _keep_up(self) -> None:
        now = time.monotonic()
        if now - self._stored_at < SHORTEST_PAUSE_S:
            return
        self._stored_at = now
        self._inbox.store(now)
        if now - self._heard_at < SILENCE_S:
            self._say("EchoSight is heard")
        elif now - self._started_at > SILENCE_S:
            self._say("EchoSight is not heard" + (f": {self._hint}" if self._hint else ""))

    def _say(self, state: str) -> None:
        if state != self._said:
            log.info(state)
        self._said = state

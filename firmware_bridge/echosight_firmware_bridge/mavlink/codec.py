"""MAVLink 2 frames, for the daemon and topside alike."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

# The common messages, and also RANGEFINDER and EKF_STATUS_REPORT.
from pymavlink.dialects.v20 import ardupilotmega as dialect

from echosight_firmware_bridge.mavlink.signing import Refusal, Signatures

__all__ = ["EVERYONE", "Codec", "Component", "Heard", "dialect"]
TUNNEL_BYTES = 128


class Component(NamedTuple):
    system: int
    component: int


EVERYONE = Component(0, 0)


class Heard(NamedTuple):
    sender: Component
    message: Any
    refusal: Refusal | None

    def tunnelled(self, payload_type: int) -> bytes | None:
        message = self.message
        if message.get_type() == "TUNNEL" and message.payload_type == payload_type:
            return bytes(message.payload[: message.payload_length])
        return None


class Codec:
    def __init__(self, own: Component, key_file: Path | None = None) -> None:
        self.own, self._signatures = own, Signatures(key_file) if key_file else None
        self._reader: Any = dialect.MAVLink(None)
        self._reader.robust_parsing = True
        self._writer: Any = dialect.MAVLink(None, *own)
        if self._signatures:
            self._writer.signing.secret_key = self._signatures.key
            self._writer.signing.sign_outgoing = True

    def decode(self, content: bytes) -> Iterator[Heard]:
        """Take in any bytes at all."""
        for message in self._reader.parse_buffer(content) or ():
            if message.get_msgId() >= 0:  # neither noise nor of an unknown type
                sender = Component(message.get_srcSystem(), message.get_srcComponent())
                refusal = self._signatures.refusal(message) if self._signatures else None
                yield Heard(sender, message, refusal)

    def encode(self, message: Any) -> bytes:
        writer = self._writer
        if self._signatures:
            writer.signing.timestamp = max(writer.signing.timestamp, self._signatures.now())
        frame = bytes(message.pack(writer))
        writer.seq = (writer.seq + 1) % 256
        return frame

    def tunnel(self, payload_type: int, payload: bytes, to: Component = EVERYONE) -> bytes:
        padded = payload.ljust(TUNNEL_BYTES, b"\0")
        return self.encode(dialect.MAVLink_tunnel_message(*to, payload_type, len(payload), padded))

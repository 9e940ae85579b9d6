"""Bytes over UDP or a serial port. Every failure is an OSError, after which the link reopens."""

import select
import socket
from collections.abc import Hashable
from typing import Any, Protocol

from echosight_firmware_bridge.mavlink.settings import Address

WAIT_S = 0.02


class Transport(Protocol):
    def read(self) -> bytes:
        """Whatever has arrived, after a wait of at most `WAIT_S`."""

    def write(self, content: bytes) -> None: ...

    def answer_sender(self, peer: Hashable) -> None:
        """From now on, write for this peer to wherever the last bytes came from."""

    def close(self) -> None: ...


def open_transport(address: Address) -> Transport:
    if address.kind == "serial":
        return _Serial(address.place, address.number)
    return _Udp((address.place, address.number), address.kind == "udpin")


class _Udp:
    def __init__(self, place: tuple[str, int], listening: bool) -> None:
        self._socket, self._listening = socket.socket(socket.AF_INET, socket.SOCK_DGRAM), listening
        self._peers: dict[Hashable, tuple[str, int]] = {}
        self._sender = place
        try:
            (self._socket.bind if listening else self._socket.connect)(place)
        except OSError:
            self._socket.close()
            raise

    def read(self) -> bytes:
        if not select.select([self._socket], [], [], WAIT_S)[0]:
            return b""
        content, self._sender = self._socket.recvfrom(65536)
        return content

    def write(self, content: bytes) -> None:
        if not self._listening:
            self._socket.send(content)
            return
        for place in set(self._peers.values()):
            self._socket.sendto(content, place)

    def answer_sender(self, peer: Hashable) -> None:
        self._peers[peer] = self._sender

    def close(self) -> None:
        self._socket.close()


class _Serial:
    def __init__(self, device: str, baud: int) -> None:
        import serial

        self._port: Any = serial.Serial(device, baud, timeout=WAIT_S, write_timeout=1)

    def read(self) -> bytes:
        return self._port.read(self._port.in_waiting or 1)

    def write(self, content: bytes) -> None:
        self._port.write(content)

    def answer_sender(self, peer: Hashable) -> None:
        """A wire has only one other end."""

    def close(self) -> None:
        self._port.close()

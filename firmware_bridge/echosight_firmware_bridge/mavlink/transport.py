"""Bytes to and from the vehicle. Every failure is an OSError, after which the link reopens."""

import select
import socket
from typing import Any, Protocol


class Transport(Protocol):
    def read(self, wait_s: float) -> bytes: ...

    def write(self, content: bytes) -> None: ...

    def trust_sender(self) -> None:
        """The last bytes read came from the vehicle."""

    def close(self) -> None: ...


def open_transport(address: str) -> Transport:
    kind, _, rest = address.partition(":")
    place, _, number = rest.rpartition(":")
    return (
        _Serial(place, int(number))
        if kind == "serial"
        else _Udp((place, int(number)), kind == "udpin")
    )


class _Udp:
    def __init__(self, place: tuple[str, int], listening: bool) -> None:
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._peer = self._sender = None if listening else place
        try:
            (self._socket.bind if listening else self._socket.connect)(place)
        except OSError:
            self._socket.close()
            raise

    def read(self, wait_s: float) -> bytes:
        if not select.select([self._socket], [], [], wait_s)[0]:
            return b""
        content, self._sender = self._socket.recvfrom(65536)
        return content

    def write(self, content: bytes) -> None:
        if self._peer:
            self._socket.sendto(content, self._peer)

    def trust_sender(self) -> None:
        self._peer = self._sender

    def close(self) -> None:
        self._socket.close()


class _Serial:
    def __init__(self, device: str, baud: int) -> None:
        import serial

        self._port: Any = serial.Serial(device, baud, timeout=0, write_timeout=1)

    def read(self, wait_s: float) -> bytes:
        return self._port.read(4096) if select.select([self._port], [], [], wait_s)[0] else b""

    def write(self, content: bytes) -> None:
        self._port.write(content)

    def trust_sender(self) -> None:
        """A wire has only one other end."""

    def close(self) -> None:
        self._port.close()

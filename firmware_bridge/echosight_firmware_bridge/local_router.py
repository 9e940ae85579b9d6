"""The daemon's end of its local socket, which ZeroMQ's clients take for a ROUTER.

libzmq gathers every frame of a message before it hands over the first, with no limit on their
number, so one sender could take all the memory. This reads the same protocol, ZMTP 3.0 with the
NULL mechanism (rfc.zeromq.org/spec/23), and holds one frame at most for each sender.
"""

import selectors
import socket
from collections.abc import Generator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

MAX_PEERS = 256
MAX_UNSENT_BYTES = 2**23  # past this, replies to a peer that reads none are dropped
READ_BYTES = 2**12
_MORE, _LONG, _COMMAND = 1, 2, 4
_GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x00" + b"NULL".ljust(52, b"\0")
_READY = b"\x05READY\x0bSocket-Type\x00\x00\x00\x06ROUTER"
_MECHANISM = slice(12, 32)


class Peer:
    """One connection. A reply to one that has closed goes nowhere."""

    def __init__(self, connection: socket.socket, max_frame_bytes: int) -> None:
        connection.setblocking(False)
        self.connection, self._max_frame_bytes = connection, max_frame_bytes
        self.unsent = bytearray(_GREETING + _frame(_READY, _COMMAND))
        self.is_midway = False
        """A message has begun to arrive."""
        self._ahead, self._reader = b"", self._messages()

    def next_message(self) -> "Message | None":
        """None until more arrives. Raises `OSError` once the peer has gone, or must go."""
        return next(self._reader)

    def flush(self) -> None:
        try:
            del self.unsent[: self.connection.send(self.unsent, socket.MSG_NOSIGNAL)]
        except BlockingIOError:
            pass
        except OSError:  # it has gone, but what it sent first is still to be read
            self.unsent.clear()

    def _messages(self) -> "Generator[Message | None, None, None]":
        greeting = yield from self._read(len(_GREETING))
        if greeting[0] != 0xFF or greeting[_MECHANISM] != _GREETING[_MECHANISM]:
            raise ConnectionError("not a ZeroMQ peer without keys")
        frames, delimited = 0, False
        while True:
            flags, size = yield from self._read(2)
            self.is_midway = True
            if flags & _LONG:
                size = size << 56 | int.from_bytes((yield from self._read(7)), "big")
            if size > self._max_frame_bytes:
                raise ConnectionError("a frame is past the limit")
            body = yield from self._read(size)
            self.is_midway = bool(flags & _MORE)
            if flags & _COMMAND:
                if bytes(body[:5]) == b"\x04PING" and len(self.unsent) < MAX_UNSENT_BYTES:
                    self.unsent += _frame(b"\x04PONG" + body[7:23], _COMMAND)
            elif flags & _MORE:  # REQ sockets begin with an empty frame; any other is dropped
                frames, delimited = frames + 1, delimited or (frames == 0 and size == 0)
            else:
                yield Message(Route(self, delimited), body, is_one_frame=frames == delimited)
                frames, delimited = 0, False
            del body

    def _read(self, size: int) -> Generator[None, None, memoryview]:
        while len(self._ahead) < size <= READ_BYTES:
            spare = memoryview(bytearray(READ_BYTES))
            self._ahead += spare[: (yield from self._receive(spare))]
        taken, self._ahead = self._ahead[:size], self._ahead[size:]
        if (filled := len(taken)) == size:
            return memoryview(taken)
        body = np.empty(size, np.uint8).data  # untouched pages cost no memory
        body[:filled] = taken
        while filled < size:
            filled += yield from self._receive(body[filled:])
        return body

    def _receive(self, buffer: memoryview) -> Generator[None, None, int]:
        while True:
            with suppress(BlockingIOError):
                if count := self.connection.recv_into(buffer):
                    return count
                raise ConnectionError("closed")
            yield None


class Route(NamedTuple):
    """The way back to whoever asked."""

    peer: Peer | bytes
    delimited: bool
    """It is a REQ socket, whose replies begin with an empty frame."""


class Message(NamedTuple):
    route: Route
    body: memoryview
    is_one_frame: bool


class LocalRouter:
    def __init__(self, listener: socket.socket, max_frame_bytes: int) -> None:
        listener.setblocking(False)
        self._listener, self._max_frame_bytes = listener, max_frame_bytes
        self._selector = selectors.DefaultSelector()
        self._selector.register(listener, selectors.EVENT_READ)
        self._peers: set[Peer] = set()
        self._readable: dict[Peer, None] = {}  # in turn, so that no sender starves another

    def close(self) -> None:
        self.flush()
        for peer in list(self._peers):
            self._drop(peer)
        self._selector.close()
        self._listener.close()

    def wake_on(self, other: socket.socket) -> None:
        self._selector.register(other, selectors.EVENT_READ)

    @property
    def is_midway(self) -> bool:
        return any(peer.is_midway for peer in self._peers)

    def wait(self, timeout_s: float) -> bool:
        """Returns whether there may be something to receive."""
        for key, events in self._selector.select(0 if self._readable else timeout_s):
            if key.fileobj is self._listener:
                self._accept()
            elif key.data and events & selectors.EVENT_READ:
                self._readable[key.data] = None
        return bool(self._readable)

    def receive(self) -> Message | None:
        for peer in list(self._readable):
            del self._readable[peer]
            try:
                message = peer.next_message()
            except OSError:
                self._drop(peer)
                continue
            if message:
                self._readable[peer] = None
                return message
        return None

    def send(self, route: Route, body: bytes) -> None:
        peer = route.peer
        if isinstance(peer, Peer) and len(peer.unsent) < MAX_UNSENT_BYTES:
            peer.unsent += _frame(b"", _MORE) * route.delimited + _frame(body, 0)

    def flush(self) -> None:
        for peer in self._peers:
            if peer.unsent:
                peer.flush()
            events = selectors.EVENT_READ | selectors.EVENT_WRITE * bool(peer.unsent)
            self._selector.modify(peer.connection, events, peer)

    def _accept(self) -> None:
        with suppress(OSError):
            connection, _ = self._listener.accept()
            if len(self._peers) >= MAX_PEERS:
                connection.close()
                return
            self._peers.add(peer := Peer(connection, self._max_frame_bytes))
            self._selector.register(connection, selectors.EVENT_READ, peer)

    def _drop(self, peer: Peer) -> None:
        self._selector.unregister(peer.connection)
        peer.connection.close()
        self._peers.remove(peer)


def _frame(body: bytes, flags: int) -> bytes:
    if len(body) < 256:
        return bytes((flags, len(body))) + body
    return bytes((flags | _LONG,)) + len(body).to_bytes(8, "big") + body

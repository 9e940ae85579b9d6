"""The daemon's end of a socket that needs keys: libzmq's own ROUTER, with CURVE."""

import socket
from contextlib import suppress
from typing import Any

import zmq
from zmq.utils.monitor import recv_monitor_message

from echosight_firmware_bridge.local_router import Message, Route

WATCH_PERIOD_S = 0.02
_BYTES_RECEIVED = slice(128, 136)  # in Linux's tcp_info


class KeyedRouter:
    """libzmq limits a frame but not a message, so the kernel's count of bytes is watched too."""

    is_midway = False

    def __init__(self, router: Any, max_message_bytes: int) -> None:
        """Give it the socket before that is bound."""
        self._router, self._max_message_bytes = router, max_message_bytes
        self._events = router.get_monitor_socket(zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED)
        self._poller = zmq.Poller()
        self._poller.register(router, zmq.POLLIN)
        self._poller.register(self._events, zmq.POLLIN)
        self._settled: dict[int, int] = {}
        """For each connection, how many bytes had come when its last whole message was read."""
        self._heard: set[int] = set()

    def close(self) -> None:
        self._router.disable_monitor()
        self._events.close()

    def wake_on(self, other: socket.socket) -> None:
        self._poller.register(other, zmq.POLLIN)

    def wait(self, timeout_s: float) -> bool:
        """Returns whether there may be something to receive."""
        wait_s = min(timeout_s, WATCH_PERIOD_S) if self._settled else timeout_s
        self._poller.poll(round(1000 * wait_s))
        while self._events.poll(0):
            event = recv_monitor_message(self._events)
            self._settled.pop(descriptor := int(event["value"]), None)
            if event["event"] == zmq.EVENT_ACCEPTED:
                self._settled[descriptor] = 0
        if self._router.poll(0):
            return True
        self._hang_up_on_oversized()
        return False

    def receive(self) -> Message | None:
        try:
            sender, *envelope, body = self._router.recv_multipart(zmq.NOBLOCK, copy=False)
        except zmq.Again:
            return None
        with suppress(zmq.ZMQError):
            self._heard.add(body.get(zmq.SRCFD))
        delimited = bool(envelope) and not len(envelope[0])
        return Message(Route(sender.bytes, delimited), body.buffer, len(envelope) == delimited)

    def send(self, route: Route, body: bytes) -> None:
        self._router.send_multipart([route.peer, *[b""] * route.delimited, body])

    def flush(self) -> None:
        """libzmq's own thread does the sending."""

    def _hang_up_on_oversized(self) -> None:
        """With no whole message waiting, what has come since the last is all one message."""
        for descriptor, settled in self._settled.items():
            with suppress(OSError), socket.fromfd(descriptor, -1, socket.SOCK_STREAM) as connection:
                counters = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256)
                received = int.from_bytes(counters[_BYTES_RECEIVED], "little")
                if descriptor in self._heard:
                    self._settled[descriptor] = received
                # The kernel's own buffer may hold the start of the next.
                elif received - settled > 2 * self._max_message_bytes:
                    connection.shutdown(socket.SHUT_RDWR)
        self._heard.clear()

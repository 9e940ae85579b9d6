"""The daemon's ZeroMQ link: requests on one socket, and results and health published on another."""

import logging
import socket
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import msgspec
import zmq
from zmq.auth.thread import ThreadAuthenticator

from echosight_firmware_bridge import wire
from echosight_firmware_bridge.contact import Contact
from echosight_firmware_bridge.endpoints import Endpoint
from echosight_runtime.daemon.health import Health
from echosight_runtime.daemon.service import Service
from echosight_runtime.daemon.steward import Steward
from echosight_runtime.daemon.submission import MAX_PIXEL_BYTES, Ack, Submission
from echosight_runtime.data.records import Record
from echosight_runtime.errors import EchoSightError, InputError

GROUP_CHIPS = 64
log = logging.getLogger("echosight.daemon")

Route = list[bytes]
"""The frames that lead a reply back to whoever asked."""


class ZeroMqLink:
    def __init__(self, endpoint: Endpoint) -> None:
        """Binds at once, so that a wrong address stops the start."""
        self._outbox: deque[tuple[Any, list[bytes]]] = deque()
        with ExitStack() as stack:
            context = stack.enter_context(zmq.Context())
            if endpoint.keys:
                guard = ThreadAuthenticator(context)
                guard.start()
                stack.callback(guard.stop)
                guard.configure_curve("*", str(endpoint.keys))
            self._requests, self._results = (
                stack.enter_context(context.socket(kind)) for kind in (zmq.ROUTER, zmq.PUB)
            )
            self._requests.rcvhwm = 8  # with the limit on a message, this bounds memory
            self._bind(self._requests, endpoint, endpoint.address, wire.MAX_MESSAGE_BYTES)
            self._bind(self._results, endpoint, endpoint.results_address, 4096)
            self._bell, self._ear = (stack.enter_context(end) for end in socket.socketpair())
            self._bell.setblocking(False)
            self._cleanup = stack.pop_all()

    def run(self, service: Service) -> None:
        service.listeners.append(self._publish)
        poller = zmq.Poller()
        poller.register(self._requests, zmq.POLLIN)
        poller.register(self._ear, zmq.POLLIN)
        with self._cleanup:
            while not service.stopping.is_set():
                ready = dict(poller.poll(200))
                if self._ear.fileno() in ready:
                    self._ear.recv(4096)
                if self._requests in ready:
                    self._serve_group(service)
                while self._outbox:
                    outlet, frames = self._outbox.popleft()
                    outlet.send_multipart(frames)

    @staticmethod
    def _bind(outlet: Any, endpoint: Endpoint, address: str, max_bytes: int) -> None:
        # ZeroMQ drops a peer as soon as a frame's header claims more, before allocating anything.
        outlet.maxmsgsize, outlet.linger = max_bytes, 200
        endpoint.secure_server(outlet)
        try:
            outlet.bind(address)
        except zmq.ZMQError as error:
            raise InputError(f"{address}: cannot listen there ({error.strerror})") from error
        if address.startswith("ipc://") and not address.startswith("ipc://@"):
            Path(address.removeprefix("ipc://")).chmod(0o660)

    def _serve_group(self, service: Service) -> None:
        """Everything that has arrived shares one commit."""
        group: list[tuple[Route, Submission]] = []
        size = 0
        for _ in range(GROUP_CHIPS):
            try:
                *envelope, body = self._requests.recv_multipart(zmq.NOBLOCK, copy=False)
            except zmq.Again:
                # Behind a backlog, waiting for a fuller group delays no result.
                if service.store.waiting > 2 * GROUP_CHIPS and self._requests.poll(1):
                    continue
                break
            route = [envelope[0].bytes] + [b""] * (len(envelope) == 2 and not len(envelope[1]))
            try:
                if len(route) < len(envelope):
                    raise wire.WireError("a message must be one frame")
                request = wire.decode_request(body.buffer)
            except wire.WireError as error:
                service.tally.counts["refused"] += 1
                self._reply(
                    route, Ack("refused", error.sender.id, str(error)), error.sender.request
                )
                continue
            if not isinstance(request, Submission):
                self._answer(route, request, service)
                continue
            group.append((route, request))
            if (size := size + len(body)) >= MAX_PIXEL_BYTES:
                break
        acks = service.submit([submission for _, submission in group]) if group else []
        for (route, submission), ack in zip(group, acks, strict=True):
            self._reply(route, ack, submission.header.request)

    def _answer(self, route: Route, request: wire.Request, service: Service) -> None:
        if isinstance(request, wire.Status):
            return self._reply(route, service.health(), request.request)
        if isinstance(request, wire.Fetch):
            return self._reply(
                route,
                wire.Results(service.store.results(request.after, request.limit)),
                request.request,
            )

        def done(change: "Future[None]") -> None:
            error = change.exception()
            if error:
                trace = None if isinstance(error, EchoSightError) else error
                log.error("the models stay as they were: %s", error, exc_info=trace)
            self._reply(
                route,
                Ack("refused", detail=str(error)) if error else service.health(),
                request.request,
            )
            self._ring()

        return service.change(_as_change(request)).add_done_callback(done)

    def _reply(self, route: Route, reply: wire.Reply, request: int) -> None:
        self._outbox.append(
            (self._requests, [*route, wire.encode(msgspec.structs.replace(reply, request=request))])
        )

    def _publish(self, messages: Sequence[Record | Health]) -> None:
        for message in messages:
            topic = b"result" if isinstance(message, Record) else b"health"
            self._outbox.append((self._results, [topic, msgspec.json.encode(message)]))
            if isinstance(message, Record) and (contact := Contact.of(message)):
                self._outbox.append((self._results, [b"contact", contact.pack()]))
        self._ring()

    def _ring(self) -> None:
        """ZeroMQ's sockets belong to one thread, so others leave it messages and wake it."""
        with suppress(OSError):
            self._bell.send(b"!")


def _as_change(request: wire.Reload | wire.Enroll) -> Callable[[Steward], None]:
    if isinstance(request, wire.Enroll):
        return lambda steward: steward.enrol(request.ids, request.label)
    gallery, bundle = (Path(path) if path else None for path in (request.gallery, request.bundle))
    return lambda steward: steward.reload(gallery, bundle)

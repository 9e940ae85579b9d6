"""The daemon's ZeroMQ link: requests on one socket, and results and health published on another."""

import logging
import socket
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import msgspec
import zmq
from zmq.auth.thread import ThreadAuthenticator

from echosight_firmware_bridge import wire
from echosight_firmware_bridge.contact import Contact
from echosight_firmware_bridge.endpoints import Endpoint, refuse_taken, socket_file
from echosight_firmware_bridge.keyed_router import KeyedRouter
from echosight_firmware_bridge.local_router import LocalRouter, Message, Route
from echosight_runtime.daemon.database import StoreError
from echosight_runtime.daemon.health import Health
from echosight_runtime.daemon.model_manager import ModelManager
from echosight_runtime.daemon.ping_batch import PingBatch
from echosight_runtime.daemon.service import Service
from echosight_runtime.daemon.submission import MAX_PIXEL_BYTES, Ack, Submission
from echosight_runtime.data.records import Record, printable
from echosight_runtime.errors import EchoSightError, InputError, describe

GROUP_CHIPS = 64
GROUP_PATIENCE_S = 0.001
log = logging.getLogger("echosight.daemon")


class ZeroMqLink:
    def __init__(self, endpoint: Endpoint) -> None:
        """Binds at once, so that a wrong address stops the start."""
        self._replies: deque[tuple[Route, bytes]] = deque()
        self._publications: deque[tuple[bytes, bytes]] = deque()
        self._chips: list[tuple[Route, Submission]] = []
        refuse_taken(endpoint)
        with ExitStack() as stack:
            context = stack.enter_context(zmq.Context())
            self._router = _open_router(endpoint, context, stack)
            self._publisher = stack.enter_context(context.socket(zmq.PUB))
            _bind(self._publisher, endpoint, endpoint.results_address, 4096)
            self._bell, self._ear = (stack.enter_context(end) for end in socket.socketpair())
            self._bell.setblocking(False)
            self._ear.setblocking(False)
            self._router.wake_on(self._ear)
            self._cleanup = stack.pop_all()

    def run(self, service: Service) -> None:
        self._service = service
        service.listeners.append(self._publish)
        with self._cleanup:
            while not service.stopping.is_set():
                readable = self._router.wait(0.2)
                with suppress(BlockingIOError):
                    self._ear.recv(4096)
                if readable:
                    self._serve_group()
                while self._replies:
                    self._router.send(*self._replies.popleft())
                self._router.flush()
                while self._publications:
                    topic, body = self._publications.popleft()
                    self._publisher.send(topic, zmq.SNDMORE)
                    self._publisher.send(body)

    def _serve_group(self) -> None:
        """Everything that has arrived shares one commit."""
        size = 0
        for _ in range(4 * GROUP_CHIPS):
            if message := self._router.receive():
                self._serve(message)
                size += len(message.body)
                if size >= MAX_PIXEL_BYTES or len(self._chips) >= GROUP_CHIPS:
                    break
                continue
            # Behind a backlog, waiting for a fuller group delays no result.
            backlog = self._service.store.committed.waiting > 2 * GROUP_CHIPS
            if not self._router.wait(GROUP_PATIENCE_S * (backlog or self._router.is_midway)):
                break
        self._commit()

    def _serve(self, message: Message) -> None:
        try:
            if not message.is_one_frame:
                raise wire.WireError("a message must be one frame")
            request = wire.decode_request(message.body)
        except wire.WireError as error:
            [refusal] = self._service.answered([Ack("refused", error.sender.id, str(error))])
            return self._reply(message.route, refusal, error.sender.request)
        if isinstance(request, Submission):
            return self._chips.append((message.route, request))
        number = (request.header if isinstance(request, PingBatch) else request).request
        try:
            if isinstance(request, PingBatch):
                return self._reply(message.route, self._service.submit_pings(request), number)
            return self._answer(message.route, request)
        except Exception as error:
            return self._reply(message.route, self._service.answered([_refusal(error)])[0], number)

    def _commit(self) -> None:
        group, self._chips = self._chips, []
        acks = self._submit([submission for _, submission in group]) if group else []
        for (route, submission), ack in zip(group, acks, strict=True):
            self._reply(route, ack, submission.header.request)

    def _submit(self, submissions: list[Submission]) -> list[Ack]:
        try:
            return self._service.submit(submissions)
        except Exception as error:  # nothing was stored, and one chip must not cost the others
            if len(submissions) == 1:
                return [_refusal(error, submissions[0].id)]
        return [ack for submission in submissions for ack in self._submit([submission])]

    def _answer(self, route: Route, request: wire.Request) -> None:
        service = self._service
        if isinstance(request, wire.Fetch):
            records = service.store.results(request.after, request.limit)
            return self._reply(route, wire.Results(records), request.request)
        if isinstance(request, wire.Status):
            return self._reply(route, service.health(), request.request)
        if isinstance(request, wire.Navigate):
            return self._reply(route, service.pings.accept_fixes(request.fixes), request.request)
        self._commit()  # the chips that came before the request are stored before it
        if isinstance(request, wire.StartMission):
            service.start_mission(request.name)
            return self._reply(route, service.health(), request.request)

        def done(change: "Future[None]") -> None:
            error = change.exception()
            if error:
                log.error("the models stay as they were: %s", error)
            self._reply(route, _refusal(error) if error else service.health(), request.request)
            self._ring()

        return service.change(_as_change(request)).add_done_callback(done)

    def _reply(self, route: Route, reply: wire.Reply, request: int) -> None:
        self._replies.append((route, wire.encode(msgspec.structs.replace(reply, request=request))))

    def _publish(self, messages: Sequence[Record | Health]) -> None:
        for message in messages:
            topic = b"result" if isinstance(message, Record) else b"health"
            self._publications.append((topic, msgspec.json.encode(message)))
            if isinstance(message, Record) and (contact := Contact.of(message)):
                self._publications.append((b"contact", contact.pack()))
        self._ring()

    def _ring(self) -> None:
        """ZeroMQ's sockets belong to one thread, so others leave it messages and wake it."""
        with suppress(OSError):
            self._bell.send(b"!")


def _open_router(endpoint: Endpoint, context: Any, stack: ExitStack) -> LocalRouter | KeyedRouter:
    if endpoint.keys:
        guard = ThreadAuthenticator(context)
        guard.start()
        stack.callback(guard.stop)
        guard.configure_curve("*", str(endpoint.keys))
        outlet = stack.enter_context(context.socket(zmq.ROUTER))
        outlet.rcvhwm = 8  # with the limit on a message, this bounds memory
        router = stack.enter_context(closing(KeyedRouter(outlet, wire.MAX_MESSAGE_BYTES)))
        _bind(outlet, endpoint, endpoint.address, wire.MAX_MESSAGE_BYTES)
        return router
    path, listener = socket_file(endpoint.address), socket.socket(socket.AF_UNIX)
    assert path
    stack.enter_context(listener)
    try:
        path.unlink(missing_ok=True)
        listener.bind(str(path))
        path.chmod(0o660)
        listener.listen()
    except OSError as error:
        raise InputError(f"{endpoint.address}: cannot listen there ({describe(error)})") from error
    return stack.enter_context(closing(LocalRouter(listener, wire.MAX_MESSAGE_BYTES)))


def _bind(outlet: Any, endpoint: Endpoint, address: str, max_frame_bytes: int) -> None:
    # ZeroMQ drops a peer as soon as a frame's header claims more, before allocating anything.
    outlet.maxmsgsize, outlet.linger = max_frame_bytes, 200
    endpoint.secure_server(outlet)
    try:
        outlet.bind(address)
    except zmq.ZMQError as error:
        raise InputError(f"{address}: cannot listen there ({error.strerror})") from error
    if path := socket_file(address):
        path.chmod(0o660)


def _refusal(error: BaseException, identity: str | None = None) -> Ack:
    if isinstance(error, StoreError):
        return Ack(error.status, identity, printable(str(error)), retry_after_s=1.0)
    if not isinstance(error, EchoSightError | OSError):
        log.error("a request failed", exc_info=error)
    reason = describe(error) if isinstance(error, Exception) else repr(error)
    return Ack("refused", identity, printable(reason))


def _as_change(
    request: wire.Reload | wire.Enroll | wire.EnrollBoxes,
) -> Callable[[ModelManager], None]:
    if isinstance(request, wire.Enroll):
        return lambda manager: manager.enrol(request.ids, request.label)
    if isinstance(request, wire.EnrollBoxes):
        return lambda manager: manager.enrol_boxes(request.ids, request.boxes, request.crowds)
    gallery, bundle = (Path(path) if path else None for path in (request.gallery, request.bundle))
    return lambda manager: manager.reload(gallery, bundle, request.as_saved)

"""Talking to a daemon from Python."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import zmq

from echosight_firmware_bridge import wire
from echosight_firmware_bridge.endpoints import Endpoint
from echosight_runtime.daemon.folder import default_folder
from echosight_runtime.daemon.health import Health
from echosight_runtime.daemon.submission import MAX_PIXEL_BYTES, Ack, Submission
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.records import Record
from echosight_runtime.errors import EchoSightError, InputError

WINDOW = 32
RESEND_S = 1.0
CHANGE_TIMEOUT_S = 600.0  # a new bundle may need its engines built
Answer = TypeVar("Answer", Health, wire.Results)
_RECORD = msgspec.json.Decoder(Record)


class NoAnswerError(EchoSightError):
    """The daemon is not running, not reachable, not accepting these keys, or full for too long."""


@dataclass
class _Pending:
    message: bytes
    due: float = 0.0


class Client:
    """One connection, for one thread. It reconnects and resends by itself."""

    def __init__(
        self, address: str | None = None, keys: Path | str | None = None, timeout_s: float = 10.0
    ) -> None:
        self.endpoint = (
            Endpoint(address, Path(keys) if keys else None)
            if address
            else Endpoint.local(default_folder())
        )
        self.timeout_s = timeout_s
        self._numbers, self._context = count(1), zmq.Context()
        self.socket = self._connect(zmq.DEALER, self.endpoint.address)

    def close(self) -> None:
        self._context.destroy(linger=0)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, chips: Iterable[Chip], detect: bool = False) -> Iterator[Ack]:
        """Deliver chips, which need ids, waiting whenever the daemon asks.

        Yields one acknowledgement each, `stored`, `duplicate` or `refused`, not always in order.
        """
        waiting, source = dict[int, _Pending](), iter(chips)
        progress, obstacle = time.monotonic(), "no answer"
        while True:
            while (
                len(waiting) < WINDOW
                and sum(len(p.message) for p in waiting.values()) < MAX_PIXEL_BYTES
            ):
                if (chip := next(source, None)) is None:
                    break
                try:
                    number, message = self.encode(chip, detect)
                except InputError as error:
                    yield Ack("refused", chip.id, str(error))
                    continue
                waiting[number], progress = _Pending(message), time.monotonic()
                self._transmit(waiting.values())
                if self.socket.poll(0):  # a slow source must not hold back the answers
                    break
            if not waiting:
                return
            if time.monotonic() - progress > self.timeout_s:
                raise NoAnswerError(f"{self.endpoint.address}: {obstacle} for {self.timeout_s:g} s")
            self._transmit(waiting.values())
            for ack in self.replies(0.02):
                if not isinstance(ack, Ack) or ack.request not in waiting:
                    continue
                if ack.retry_after_s is None:
                    del waiting[ack.request]
                    yield ack
                else:
                    waiting[ack.request].due, obstacle = (
                        time.monotonic() + ack.retry_after_s,
                        str(ack.detail),
                    )
                progress = progress if ack.status == "full" else time.monotonic()

    def status(self) -> Health:
        return self._ask(wire.Status(), Health)

    def results(self, after: int = 0) -> Iterator[Record]:
        """The stored results whose sequence numbers are above `after`."""
        while page := self._ask(wire.Fetch(after=after), wire.Results).records:
            yield from page
            after = page[-1].sequence or 0

    def subscribe(self, after: int = 0) -> Iterator[Record]:
        """Every result after that one, in order and once, for ever: first stored, then live."""
        with self.subscriber(b"result", b"health") as feed:
            behind = True
            while True:
                for record in self.results(after) if behind else ():
                    after = record.sequence or 0
                    yield record
                if not feed.poll(1000 * self.timeout_s):
                    raise NoAnswerError(f"{self.endpoint.address}: silent for {self.timeout_s:g} s")
                topic, body = feed.recv_multipart()
                record = _RECORD.decode(body) if topic == b"result" else None  # type: ignore[assignment]
                latest = (
                    record.sequence or 0
                    if record
                    else msgspec.json.decode(body, type=Health).results
                )
                if record and latest == after + 1:
                    after = latest
                    yield record
                behind = latest > after

    def reload(self, gallery: Path | str | None = None, bundle: Path | str | None = None) -> Health:
        """Swap in files on the daemon's machine. If either is bad, the old ones stay."""
        paths = {
            name: str(path) for name, path in (("gallery", gallery), ("bundle", bundle)) if path
        }
        return self._change(wire.Reload(gallery=paths.get("gallery"), bundle=paths.get("bundle")))

    def enroll(self, ids: Sequence[str], label: str) -> Health:
        """Add chips that the daemon has stored to its gallery, as examples of `label`."""
        return self._change(wire.Enroll(label=label, ids=list(ids)))

    def encode(self, chip: Chip, detect: bool = False) -> tuple[int, bytes]:
        """A chip's request number and message, for callers that keep their own schedule."""
        submission, number = Submission.of(chip, detect), next(self._numbers)
        return number, wire.encode(
            msgspec.structs.replace(submission.header, request=number), submission.pixels
        )

    def post(self, message: bytes) -> bool:
        """Send without waiting. False if there is no connection or no room."""
        try:
            self.socket.send(message, zmq.NOBLOCK, copy=False)
        except zmq.Again:
            return False
        return True

    def replies(self, wait_s: float) -> Iterator[wire.Reply]:
        while self.socket.poll(1000 * wait_s):
            yield wire.decode_reply(self.socket.recv())
            wait_s = 0

    def subscriber(self, *topics: bytes) -> Any:
        feed = self._connect(zmq.SUB, self.endpoint.results_address)
        for topic in topics:
            feed.subscribe(topic)
        return feed

    def _connect(self, kind: int, address: str) -> Any:
        link = self._context.socket(kind)
        link.linger, link.immediate, link.sndhwm, link.reconnect_ivl = 0, True, 2 * WINDOW, 50
        self.endpoint.secure_client(link)
        link.connect(address)
        return link

    def _transmit(self, queue: Iterable[_Pending]) -> None:
        """Send what is due. None overtakes one that found no connection or no room."""
        now = time.monotonic()
        for pending in queue:
            if pending.due <= now:
                if not self.post(pending.message):
                    return
                pending.due = now + RESEND_S + len(pending.message) / 1e6

    def _change(self, request: wire.Request) -> Health:
        self.status()  # fails soon if nobody is there
        return self._ask(request, Health, CHANGE_TIMEOUT_S)

    def _ask(
        self, request: wire.Request, kind: type[Answer], patience_s: float | None = None
    ) -> Answer:
        """With `patience_s`, ask only once: the request takes long, and must not pile up."""
        number, timeout_s = next(self._numbers), patience_s or self.timeout_s
        pending = _Pending(wire.encode(msgspec.structs.replace(request, request=number)))
        deadline = time.monotonic() + timeout_s
        while time.monotonic() < deadline:
            if not (patience_s and pending.due):
                self._transmit([pending])
            for reply in self.replies(0.02):
                if reply.request == number:
                    if isinstance(reply, kind):
                        return reply
                    raise InputError(getattr(reply, "detail", None) or "the daemon refused")
        raise NoAnswerError(
            f"{self.endpoint.address}: no answer in {timeout_s:g} s; is the daemon running?"
        )

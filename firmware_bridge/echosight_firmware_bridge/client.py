"""Talking to a daemon from Python."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import zmq

from echosight_firmware_bridge import wire
from echosight_firmware_bridge.endpoints import Endpoint
from echosight_runtime.daemon.folder import default_folder
from echosight_runtime.daemon.health import Health
from echosight_runtime.daemon.ping_batch import DEFAULT_STREAM, PingBatch, PingsHeader, in_batches
from echosight_runtime.daemon.submission import MAX_PIXEL_BYTES, Ack, ChipHeader, Submission
from echosight_runtime.data.chip import Box, Chip
from echosight_runtime.data.records import Record
from echosight_runtime.errors import EchoSightError, InputError, describe
from echosight_runtime.sonar.pings import Fix, Ping, Sonar

WINDOW = 32
COPIED_BYTES = 2**20  # to lend ZeroMQ a smaller message costs more than to copy it
RESEND_S = 1.0
PING_BATCH_S = 2.0
FIXES_A_REQUEST = 200
CHANGE_TIMEOUT_S = 600.0  # a new bundle may need its engines built
Answer = TypeVar("Answer", Health, wire.Results)
Item = TypeVar("Item")
_EVENTS, _READABLE = int(zmq.EVENTS), int(zmq.POLLIN)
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

    def send(
        self, chips: Iterable[Chip], detect: bool = False, examples: bool = False
    ) -> Iterator[Ack]:
        """Deliver chips, which need ids, waiting whenever the daemon asks.

        Yields one acknowledgement each, `stored`, `duplicate` or `refused`, not always in order.
        `examples` are sent to teach from: they get results, but are no contacts.
        """
        return self._deliver(chips, lambda chip: self.encode(chip, detect, examples))

    def send_pings(
        self,
        pings: Iterable[Ping],
        stream: str = DEFAULT_STREAM,
        end: bool = False,
        sonar: Sonar | None = None,
    ) -> None:
        """Deliver side-scan pings in order, and return once the last is safe on the disk.

        `stream` names one sonar, or one frequency of it. With `end`, its line ends here.
        """
        for batch in in_batches(pings, PING_BATCH_S):
            self._deliver_one(self.encode_pings(batch, stream, sonar=sonar))
        if end:
            self._deliver_one(self.encode_pings([], stream, end=True, sonar=sonar))

    def navigate(self, fixes: Iterable[Fix]) -> None:
        """Tell the daemon where the vehicle is, for the pings and chips that do not say."""
        source = iter(fixes)
        while some := list(islice(source, FIXES_A_REQUEST)):
            number = next(self._numbers)
            self._deliver_one((number, wire.encode(wire.Navigate(fixes=some, request=number))))

    def status(self) -> Health:
        return self._ask(wire.Status(), Health)

    def results(self, after: int = 0) -> Iterator[Record]:
        """The stored results whose sequence numbers are above `after`."""
        while page := self._ask(wire.Fetch(after=int(after)), wire.Results).records:
            yield from page
            after = page[-1].sequence or 0

    def subscribe(self, after: int = 0) -> Iterator[Record]:
        """Every result after that one, in order and once, for ever: first stored, then live."""
        with self.subscriber(b"result", b"health") as feed:
            health, behind = self.status(), True
            if after > health.results and not health.waiting:
                warnings.warn(self._ends_early(health, after), stacklevel=2)
            known = min(after, health.results)
            while True:
                for record in self.results(after) if behind else ():
                    after = known = record.sequence or 0
                    yield record
                if not feed.poll(1000 * self.timeout_s):
                    raise NoAnswerError(f"{self.endpoint.address}: silent for {self.timeout_s:g} s")
                topic, body = feed.recv_multipart()
                if topic == b"health":
                    latest = msgspec.json.decode(body, type=Health).results
                    if latest < known and (health := self.status()).results < known:
                        raise InputError(self._ends_early(health, known))
                    behind = latest > after
                    continue
                record = _RECORD.decode(body)
                behind = (record.sequence or 0) > after + 1
                if record.sequence == after + 1:
                    after = known = after + 1
                    yield record

    def start_mission(self, name: str | None = None) -> Health:
        """Begin a new mission, in which ids may be used again. By default it is numbered."""
        return self._change(wire.StartMission(name=None if name is None else str(name)))

    def reload(
        self,
        gallery: Path | str | None = None,
        bundle: Path | str | None = None,
        as_saved: bool = False,
    ) -> Health:
        """Swap in files on the daemon's machine. If either is bad, the old ones stay.

        A gallery brings back what it was taught in the field, unless `as_saved`.
        """
        gallery, bundle = (str(path) if path else None for path in (gallery, bundle))
        return self._change(wire.Reload(gallery=gallery, bundle=bundle, as_saved=bool(as_saved)))

    def enroll(self, ids: Sequence[str], label: str) -> Health:
        """Add chips that the daemon has stored to its gallery, as examples of `label`."""
        return self._change(wire.Enroll(label=str(label), ids=_as_ids(ids)))

    def enroll_boxes(
        self,
        ids: Sequence[str],
        boxes: Iterable[Iterable[Any]],
        crowds: Iterable[Iterable[Any]] = (),
    ) -> Health:
        """Teach from strips that the daemon has stored.

        boxes: for each, a list of (left, top, right, bottom, label). The rest is background, but
        for any `crowds`: for each strip, a list of (left, top, right, bottom).
        """
        try:
            request = wire.EnrollBoxes(
                ids=_as_ids(ids),
                boxes=[
                    [
                        (*_edges(edges), None if label is None else str(label))
                        for *edges, label in each
                    ]
                    for each in boxes
                ],
                crowds=[list(map(_edges, each)) for each in crowds],
            )
        except (TypeError, ValueError) as error:
            expected = "a list of (left, top, right, bottom, label) for each strip"
            raise InputError(f"expected {expected} ({error})") from error
        return self._change(request)

    def encode(self, chip: Chip, detect: bool = False, example: bool = False) -> tuple[int, bytes]:
        """A chip's request number and message, for callers that keep their own schedule."""
        submission, number = Submission.of(chip, detect, example), next(self._numbers)
        return number, _message(
            msgspec.structs.replace(submission.header, request=number), submission.pixels
        )

    def encode_pings(
        self,
        pings: Sequence[Ping],
        stream: str = DEFAULT_STREAM,
        end: bool = False,
        sonar: Sonar | None = None,
    ) -> tuple[int, bytes]:
        """Likewise. To keep a stream in order, wait for each answer before sending more of it."""
        batch, number = PingBatch.of(pings, str(stream), bool(end), sonar), next(self._numbers)
        header = msgspec.structs.replace(batch.header, request=number)
        return number, _message(header, batch.samples)

    def post(self, message: bytes) -> bool:
        """Send without waiting. False if there is no connection or no room."""
        try:
            self.socket.send(message, zmq.NOBLOCK, copy=len(message) <= COPIED_BYTES)
        except zmq.Again:
            return False
        return True

    def replies(self, wait_s: float) -> Iterator[wire.Reply]:
        if self.socket.poll(1000 * wait_s):
            while self._has_reply():
                yield wire.decode_reply(self.socket.recv())

    def subscriber(self, *topics: bytes) -> Any:
        feed = self._connect(zmq.SUB, self.endpoint.results_address)
        for topic in topics:
            feed.subscribe(topic)
        return feed

    def _has_reply(self) -> bool:
        """Far quicker than a poll."""
        return bool(self.socket.get(_EVENTS) & _READABLE)

    def _ends_early(self, health: Health, sequence: int) -> str:
        return (
            f"{self.endpoint.address}: its results end at {health.results}, before {sequence}; "
            "if the daemon has been given another folder, subscribe again from 0"
        )

    def _deliver_one(self, request: tuple[int, bytes]) -> None:
        [ack] = self._deliver([request], lambda encoded: encoded)
        if not ack.is_safe:
            raise InputError(ack.detail or "the daemon refused")

    def _deliver(
        self, items: Iterable[Item], encode: Callable[[Item], tuple[int, bytes]]
    ) -> Iterator[Ack]:
        waiting, source = dict[int, _Pending](), iter(items)
        progress, obstacle = time.monotonic(), "no answer"
        while True:
            size = sum(len(pending.message) for pending in waiting.values())
            while len(waiting) < WINDOW and size < MAX_PIXEL_BYTES:
                asked, item = time.monotonic(), next(source, None)
                progress += time.monotonic() - asked  # a slow source is no silence of the daemon's
                if item is None:
                    break
                try:
                    number, message = encode(item)
                except Exception as error:
                    yield Ack("refused", getattr(item, "id", None), describe(error))
                    continue
                waiting[number], progress = _Pending(message), time.monotonic()
                size += len(message)
                self._transmit(waiting.values())
                if self._has_reply():  # a slow source must not hold back the answers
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
                    waiting[ack.request].due = time.monotonic() + ack.retry_after_s
                    obstacle = str(ack.detail)
                progress = progress if ack.status == "full" else time.monotonic()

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
        pending = _Pending(_message(msgspec.structs.replace(request, request=number)))
        deadline, obstacle = time.monotonic() + timeout_s, None
        while time.monotonic() < deadline:
            if not (patience_s and pending.due):
                self._transmit([pending])
            for reply in self.replies(0.02):
                if reply.request != number:
                    continue
                if isinstance(reply, kind):
                    return reply
                obstacle = getattr(reply, "detail", None)
                if patience_s or not getattr(reply, "retry_after_s", None):
                    raise InputError(obstacle or "the daemon refused")
            if patience_s and pending.due and not self.socket.poll(0, zmq.POLLIN | zmq.POLLOUT):
                obstacle = "the daemon stopped before it answered; ask again"
                break
        reason = obstacle or f"no answer in {timeout_s:g} s; is the daemon running?"
        raise NoAnswerError(f"{self.endpoint.address}: {reason}")


def _message(
    header: ChipHeader | PingsHeader | wire.Request, payload: bytes | memoryview = b""
) -> bytes:
    """The daemon reads nothing of too long a header, so could not say what it was refusing."""
    message = wire.encode(header, payload)
    if len(message) - len(payload) > wire.MAX_HEADER_BYTES:
        raise InputError(
            f"its header is past the limit of {wire.MAX_HEADER_BYTES:,} bytes; send it in parts"
        )
    return message


def _edges(box: Iterable[Any]) -> Box:
    left, top, right, bottom = map(float, box)
    return left, top, right, bottom


def _as_ids(ids: Sequence[str]) -> list[str]:
    """As `Chip` takes them: numbers become text."""
    return [str(identity) for identity in ([ids] if isinstance(ids, str) else ids)]

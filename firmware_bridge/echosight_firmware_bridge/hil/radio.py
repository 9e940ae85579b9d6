"""A poor radio between the daemon and a real topside, and the check of what came through."""

import json
import random
import select
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from threading import Event, Thread

from echosight_firmware_bridge.client import Client
from echosight_firmware_bridge.contact import Contact
from echosight_firmware_bridge.hil.scenario import Radio
from echosight_firmware_bridge.mavlink.codec import Codec, Component, dialect
from echosight_firmware_bridge.topside.arrival import identity
from echosight_runtime.data.records import Record
from echosight_runtime.selftest import Check

AUTOPILOT = Component(1, 1)


class Router:
    """It plays the autopilot: always heard on the local wire, it forwards each packet once."""

    def __init__(self, radio: Radio, seed: int) -> None:
        self._radio, self._random = radio, random.Random(seed)
        self._wire, self._air = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
        for end in (self._wire, self._air):
            end.bind(("127.0.0.1", 0))
        self.daemon_address, self.topside_address = (
            "udpout:{}:{}".format(*end.getsockname()) for end in (self._wire, self._air)
        )
        self._peers: dict[socket.socket, tuple[str, int]] = {}
        self._began: float | None = None
        self.counts: Counter[str] = Counter()
        self._stopping, self._thread = Event(), Thread(target=self._run)

    def __enter__(self) -> "Router":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        self._wire.close()
        self._air.close()

    def begin(self) -> float:
        """Start the scenario's clock. Returns when the outage will end."""
        self._began = time.monotonic()
        return self._began + self._radio.outage_at_s + self._radio.outage_s

    def _run(self) -> None:
        codec, beat_at = Codec(AUTOPILOT), 0.0
        heartbeat = dialect.MAVLink_heartbeat_message(
            dialect.MAV_TYPE_QUADROTOR, dialect.MAV_AUTOPILOT_GENERIC, 0, 0, 4, 3
        )
        while not self._stopping.is_set():
            for end in select.select([self._wire, self._air], [], [], 0.1)[0]:
                packet, self._peers[end] = end.recvfrom(65536)
                self.counts[fate := self._fate()] += 1
                if fate == "forwarded":
                    self._send(self._air if end is self._wire else self._wire, packet)
            if time.monotonic() >= beat_at:
                beat_at = time.monotonic() + 0.5
                self._send(self._wire, codec.encode(heartbeat))

    def _fate(self) -> str:
        if self._began is not None:
            into_outage_s = time.monotonic() - self._began - self._radio.outage_at_s
            if 0 <= into_outage_s < self._radio.outage_s:
                return "lost in the outage"
        return "dropped" if self._random.random() < self._radio.loss else "forwarded"

    def _send(self, end: socket.socket, packet: bytes) -> None:
        if end in self._peers:
            end.sendto(packet, self._peers[end])


class GroundStation:
    """The router, with `echosight topside` behind it in a process of its own."""

    def __init__(self, radio: Radio, seed: int, folder: Path, stack: ExitStack) -> None:
        self.router, self._outage_ends = stack.enter_context(Router(radio, seed)), 0.0
        self._file, self._printed = folder / "topside.geojson", folder / "topside.jsonl"
        command = [sys.executable, "-m", "echosight", "topside", self.router.topside_address]
        command += ["--json", "--out", str(self._file)]
        with self._printed.open("wb") as printed:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=printed, stderr=subprocess.DEVNULL
            )
        stack.callback(self._stop)

    def begin(self) -> None:
        self._outage_ends = self.router.begin()

    def judge(self, client: Client, patience_s: float) -> list[Check]:
        """Wait until the daemon has nothing more to deliver, or gets no further."""
        records = list(client.results(0))
        lacking, least, deadline = None, None, max(self._outage_ends, time.monotonic()) + patience_s
        expected = _expected(records)
        while (now := time.monotonic()) < deadline and self._process.poll() is None:
            link = client.status().links.get("topside")
            lacking = link.figures["unacknowledged"] if link else None
            printed = self._printed.read_bytes().count(b"\n")
            if lacking == 0 and printed >= len(expected):
                break
            if lacking != least:
                least, deadline = lacking, max(deadline, now + patience_s)
            time.sleep(0.5)
        self._stop()
        lines = [json.loads(line)["id"] for line in self._printed.read_text().splitlines()]
        features = json.loads(self._file.read_bytes())["features"] if self._file.exists() else []
        stored = [(each["id"], each["properties"]["nearest"]) for each in features]
        packets = ", ".join(f"{count} {fate}" for fate, count in self.router.counts.items())
        return [
            *judge_delivery(expected, lines, stored),
            Check(
                "acknowledged",
                lacking == 0,
                f"{now - self._outage_ends:.0f} s after the outage, the daemon still held "
                f"{'all' if lacking is None else f'{lacking:g}'}; packets: {packets}",
            ),
        ]

    def _stop(self) -> None:
        self._process.terminate()
        self._process.wait()


def _expected(records: Iterable[Record]) -> dict[str, str | None]:
    return {
        identity(AUTOPILOT.system, contact): record.nearest or None
        for record in records
        if (contact := Contact.of(record))
    }


def judge_delivery(
    expected: dict[str, str | None], printed: list[str], stored: list[tuple[str, str | None]]
) -> list[Check]:
    """`expected` and `stored` pair each contact's id with the name of its nearest class."""
    checks = []
    for name, ids in (("printed", printed), ("stored", [key for key, _ in stored])):
        counts = Counter(ids)
        once = sum(counts[key] == 1 for key in expected)
        missing, extra = len(expected.keys() - counts), (counts - Counter(expected.keys())).total()
        detail = f"{once} of {len(expected)} contacts once, {missing} missing, {extra} too many"
        checks.append(Check(f"{name} topside", bool(expected) and not (missing or extra), detail))
    wrong = sum(expected.get(key, name) != name for key, name in stored)
    return [*checks, Check("names topside", not wrong, f"{wrong} contacts lack their class's name")]

"""What is done with a mission's results: `log` afterwards, and `topside` meanwhile."""

import select
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.daemon import pings_real_time, rigged
from benchmarks.meters import Row, cold, memory_mb, seconds
from echosight_firmware_bridge.contact import LOCATED, Contact
from echosight_firmware_bridge.mavlink.codec import Codec, Component
from echosight_firmware_bridge.mavlink.payloads import CONTACT, RECEIPT, Receipt

CHIPS, SECONDS_OF_PINGS, CONTACTS = (3000, 30_000), (150, 1500), (1000, 10_000, 100_000)
BURST = 100
"""Contacts that the vehicle sends before it listens. More would overflow the socket."""
BURST_S, RETRY_S = 0.02, 3.0


def log_commands(folder: Path, holding: Row) -> Iterator[Row]:
    for options in ([], ["--csv", folder / "a.csv"], ["--out", folder / "out"], ["--replay"]):
        yield {"command": " ".join(["log", *options[:1]])} | holding | cold("log", folder, *options)


def deliver(radio: socket.socket, sequences: range) -> None:
    """Play a vehicle, until topside has acknowledged all these contacts."""
    codec, due = Codec(Component(1, 191)), dict.fromkeys(sequences, 0.0)
    while due:
        now = time.monotonic()
        for sequence in list(islice((each for each, at in due.items() if at < now), BURST)):
            contact = Contact(
                LOCATED, sequence, 2 * 10**9, 5 * 10**8 + sequence, 10**8, 0, 99, 20, 9
            )
            radio.send(codec.tunnel(CONTACT, contact.pack()))
            due[sequence] = now + RETRY_S
        while select.select([radio], [], [], max(now + BURST_S - time.monotonic(), 0))[0]:
            for heard in codec.decode(radio.recv(4096)):
                receipt = Receipt.unpack(heard.tunnelled(RECEIPT) or b"")
                for acknowledgement in receipt.acknowledged if receipt else ():
                    due.pop(acknowledgement.sequence, None)


def topside(file: Path, sequences: range) -> Row:
    """From a cold start, with the contacts before these already in its file."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    call = [sys.executable, "-m", "echosight", "topside", f"udpin:127.0.0.1:{port}", "--out", file]
    with (
        subprocess.Popen(call, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as station,
        socket.socket(type=socket.SOCK_DGRAM) as radio,
    ):
        try:
            ready_s = seconds(station.stderr.readline)
            radio.connect(("127.0.0.1", port))
            return {
                "command": "topside",
                "contacts_at_start": sequences.start,
                "contacts": sequences.stop,
                "ready_s": ready_s,
                "contacts_a_second": len(sequences[1:]) / seconds(deliver, radio, sequences[1:]),
                "one_more_s": seconds(deliver, radio, sequences[:1]),
                "peak_mb": memory_mb(Path(f"/proc/{station.pid}/status"), "VmHWM"),
            }
        finally:
            station.terminate()


def measure(data: Path | None) -> Iterator[Row]:
    for count in CHIPS:
        with rigged(threads=1) as rig:
            rig.deliver(0, count)
            yield from log_commands(rig.folder, {"chips": count})
    for duration_s in SECONDS_OF_PINGS:
        with rigged(threads=1) as rig:
            pings_real_time(rig, duration_s)  # which sends them twice
            yield from log_commands(rig.folder, {"seconds_of_pings": 2 * duration_s})
    with TemporaryDirectory() as folder:
        for start, stop in zip((0, *CONTACTS), CONTACTS, strict=False):
            yield topside(Path(folder, "topside.geojson"), range(start, stop))

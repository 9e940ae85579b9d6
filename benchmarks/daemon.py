"""The daemon's start, throughput and latency, with every commit synced."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import echosight
from benchmarks.meters import Row, memory_mb, seconds
from echosight_firmware_bridge.hil.daemon_process import DaemonProcess
from echosight_simulation.sidescan import Dive, scatter_bodies, simulate_pings
from echosight_simulation.survey import CLASSES, Fleet

CHIPS = 3000  # more than fill the quota, so that eviction is timed too
ROUNDS = 7  # the host's speed wanders, so the two sides take turns and medians are reported


class Rig:
    """A daemon with a gallery, and an endless supply of blurred 128 px chips."""

    def __init__(self, folder: Path, threads: int) -> None:
        self.folder = folder
        rng, fleet = np.random.default_rng(7), Fleet()
        self.images = [fleet.chip(name, rng, rng.uniform(0, 2.5)) for name in [*CLASSES] * 20]
        self.pipeline = echosight.Pipeline(threads=threads)
        self.gallery = self.pipeline.enroll(*fleet.examples(10, rng), range_direction="up")
        self.gallery.save(folder / "g")
        self.pipeline.process(self.images, self.gallery)  # so that the daemon finds it compiled
        self.daemon = DaemonProcess(
            folder, [f"gallery={folder / 'g'}", f"threads={threads}", "quota_mb=256"]
        )
        self.ready_s = seconds(self.daemon.wait_until_ready)
        self.client = echosight.Client(self.daemon.endpoint.address, timeout_s=60)

    def chips(self, start: int, stop: int) -> Iterator[echosight.Chip]:
        return (
            echosight.Chip(self.images[n % len(self.images)], id=str(n)) for n in range(start, stop)
        )

    def memory_mb(self, file: str = "smaps_rollup", field: str = "Pss:") -> float:
        """Of the daemon's two processes. By default, a page that they share counts once."""
        processes = self.daemon.process.pid, self.daemon.worker_pid()
        return sum(memory_mb(Path(f"/proc/{each}/{file}"), field) for each in processes)

    def peak_mb(self) -> float:
        """An upper bound: each process's own peak, with what they share counted twice."""
        return self.memory_mb("status", "VmHWM")

    def process_locally(self) -> None:
        for start in range(0, CHIPS, 100):
            self.pipeline.process(self.chips(start, start + 100), self.gallery)

    def deliver(self, start: int, stop: int) -> None:
        """Send chips as fast as they are taken, and wait for the last result."""
        for _ in self.client.send(self.chips(start, stop)):
            pass
        while self.client.status().waiting:
            time.sleep(0.01)


@contextmanager
def rigged(threads: int) -> Iterator[Rig]:
    # Beside the project, because /tmp may be memory, where a sync costs nothing.
    with TemporaryDirectory(dir=".", prefix=".bench") as folder:
        rig = Rig(Path(folder), threads)
        with rig.daemon, rig.client, rig.pipeline:
            yield rig


def round_trips_ms(rig: Rig, start: int, rate_hz: float) -> np.ndarray:
    """From sending each chip to hearing its result."""
    sent, heard = [], []
    with rig.client.subscriber(b"result") as feed:
        time.sleep(0.3)
        chips, began = rig.chips(start, start + CHIPS), time.perf_counter()
        while len(heard) < CHIPS:
            due_s = began + len(sent) / rate_hz - time.perf_counter()
            for chip in islice(chips, int(due_s <= 0)):
                sent.append(time.perf_counter())
                rig.client.socket.send(rig.client.encode(chip)[1])
                list(rig.client.replies(0))
            if feed.poll(max(1, 1e3 * due_s)):
                feed.recv_multipart()
                heard.append(time.perf_counter())
    return 1e3 * np.subtract(heard, sent)


def pings_real_time(rig: Rig, duration_s: int) -> Row:
    """How many times faster than the sonar pinged, from the first ping to the last contact."""
    dive, rng = Dive(duration_s=duration_s), np.random.default_rng(7)
    pings = list(simulate_pings(dive, scatter_bodies(dive, duration_s // 30, rng), rng))

    def replay(stream: str, requests: list[list[echosight.Ping]]) -> None:
        for some in requests:
            rig.client.send_pings(some, stream)
        rig.client.send_pings([], stream, end=True)
        while (health := rig.client.status()).pings_held or health.waiting:
            time.sleep(0.01)

    return {
        "seconds_of_pings": duration_s,
        "times_real_time": dive.duration_s / seconds(replay, "whole", [pings]),
        "one_ping_a_request": dive.duration_s / seconds(replay, "live", [[p] for p in pings]),
        "mb": rig.memory_mb(),
        "peak_mb": rig.peak_mb(),
    }


def first_chips(rig: Rig) -> Row:
    """One at a time, to a daemon that has just said that it is ready."""
    with rig.client.subscriber(b"result") as feed:
        feed.poll(300)

        def round_trip(chip: echosight.Chip) -> None:
            list(rig.client.send([chip]))
            feed.recv_multipart()

        trips_s = [seconds(round_trip, chip) for chip in rig.chips(-100, 0)]
    return {"slowest_first_chip_over_median": max(trips_s) / float(np.median(trips_s))}


def measure(data: Path | None) -> Iterator[Row]:
    for threads in (1, 2):
        with rigged(threads) as rig:
            yield first_chips(rig)
            starts = range(0, 2 * ROUNDS * CHIPS, CHIPS)
            local_s, served_s = np.transpose(
                [
                    (seconds(rig.process_locally), seconds(rig.deliver, start, start + CHIPS))
                    for start in starts[:ROUNDS]
                ]
            )
            shares = local_s / served_s
            rate = CHIPS / float(np.median(served_s))
            trips = [round_trips_ms(rig, start, rate / 2) for start in starts[ROUNDS:]]
            yield {
                "threads": threads,
                "ready_s": rig.ready_s,
                "mb": rig.memory_mb(),
                "chips_a_second": rate,
                "share_of_in_process": float(np.median(shares)),
                "share_by_round": shares.round(2).tolist(),
                "p50_ms_at_half_load": float(np.median(trips)),
                "p99_ms_at_half_load": float(np.percentile(trips, 99)),
                "p99_ms_by_round": np.percentile(trips, 99, axis=1).round(1).tolist(),
            }
    for duration_s in (300, 3000):
        with rigged(threads=1) as rig:
            yield pings_real_time(rig, duration_s)

"""Ten minutes of mutated messages through every parser. Anything but a refusal is a crash."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from pymavlink.dialects.v20.ardupilotmega import MAVLink, x25crc

from benchmarks.meters import Row
from echosight import Chip, InputError, Navigation, SideLooking
from echosight_firmware_bridge import wire
from echosight_firmware_bridge.contact import Contact, checksum
from echosight_firmware_bridge.mavlink.codec import Codec, Component
from echosight_firmware_bridge.mavlink.payloads import RECEIPT, ClassName, Receipt
from echosight_firmware_bridge.mavlink.telemetry import Telemetry
from echosight_runtime.daemon.ping_batch import PingBatch
from echosight_runtime.daemon.submission import Ack, Submission
from echosight_runtime.data.records import Record
from echosight_runtime.sonar.pings import Fix, Ping, Sonar

SECONDS = 600
TOKENS = (
    b"null",
    b"-1",
    b"1e999",
    b"0",
    b"9" * 25,
    b'""',
    b"[]",
    b"{}",
    b"[" * 3000,
    b"\\ud800",
    b"\xff",
)


def mutated(content: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(content) + 1)
        patch = rng.choice(
            (
                rng.randbytes(rng.randint(0, 3)),
                rng.choice(TOKENS),
                content[rng.randrange(len(content) + 1) :][:20],
            )
        )
        content = content[:start] + patch + content[start + rng.choice((0, 1, len(patch), 8)) :]
    return content


def wire_target(rng: random.Random) -> Callable[[], object]:
    navigation = Navigation(latitude=1, longitude=2, heading_deg=3, altitude_m=4)
    geometry = SideLooking(side="port", range_m=9, navigation=navigation)
    chip = Chip(np.ones((2, 2), "c8"), id="a", pixel_spacing=(1, 2), time=5, geometry=geometry)
    fix = Fix(time=5, latitude=1, longitude=2, heading_deg=3)
    headers = (
        Submission.of(chip).header,
        wire.Fetch(after=3),
        wire.Enroll(label="x", ids=["a"]),
        wire.Reload(gallery="g"),
        PingBatch.of([Ping(5, 30, np.ones(16, "u2"), None, fix=fix)], "s", sonar=Sonar()).header,
        wire.Navigate(fixes=[fix]),
        wire.EnrollBoxes(ids=["a"], boxes=[[(1, 2, 3, 4, "x")]]),
        wire.StartMission(name="m"),
        Ack("busy", "a", retry_after_s=1),
        wire.Results([Record(1, "a", "b", label=None)]),
    )

    def attempt() -> object:
        # The length is put right again, or nearly every mutation would stop at the first check.
        header = mutated(wire.encode(rng.choice(headers))[8:], rng)
        message = b"ESW\1" + len(header).to_bytes(4, "little") + header + bytes(32)
        message = mutated(message, rng) if rng.random() < 0.1 else message
        with suppress(InputError):
            wire.decode_reply(message)
        request = wire.decode_request(message)
        if isinstance(request, PingBatch):
            return request.pings(), request.digest
        return request.chip() if isinstance(request, Submission) else request

    return attempt


def contact_target(rng: random.Random) -> Callable[[], object]:
    def attempt() -> object:
        body = mutated(Contact(*range(9)).pack()[:-2], rng)
        return Contact.unpack(body + checksum(body).to_bytes(2, "little")).pack()

    return attempt


def mavlink_target(rng: random.Random) -> Callable[[], object]:
    reader, telemetry, codec = Codec(Component(1, 191)), Telemetry(False), MAVLink(None, 1, 1)
    messages = (
        codec.global_position_int_encode(1, 2, 3, 4, 5, 6, 7, 8, 9),
        codec.attitude_encode(1, 2, 3, 4, 5, 6, 7),
        codec.altitude_encode(1, 2, 3, 4, 5, 6, 7),
        codec.distance_sensor_encode(1, 2, 300, 40, 0, 0, 25, 0),
        codec.system_time_encode(1, 2),
        codec.rangefinder_encode(1, 2),
        codec.ekf_status_report_encode(831, 1, 2, 3, 4, 5),
        codec.tunnel_encode(1, 191, RECEIPT, 10, bytes([1, 1, *range(126)])),
        codec.statustext_encode(1, b"text"),
    )

    def attempt() -> object:
        message = rng.choice(messages)
        packed = message.pack(codec)
        payload = mutated(packed[10:-2], rng)[:255]
        frame = bytes([len(payload)]) + packed[2:10] + payload
        frame = (
            b"\xfd" + frame + x25crc(frame + bytes([message.crc_extra])).crc.to_bytes(2, "little")
        )
        for heard in reader.decode(mutated(frame, rng) if rng.random() < 0.05 else frame):
            telemetry.take(heard.message)
            for parser in (Receipt, ClassName):
                parser.unpack(heard.tunnelled(RECEIPT) or b"")
        return telemetry.condition()

    return attempt


def measure(data: Path | None) -> Iterator[Row]:
    rng = random.Random(7)
    targets = {make.__name__: make(rng) for make in (wire_target, contact_target, mavlink_target)}
    rounds, deadline = 0, time.monotonic() + SECONDS
    while time.monotonic() < deadline:
        rounds += 1
        for attempt in targets.values():
            with suppress(InputError):
                attempt()
    yield {"seconds": SECONDS, "parsers": list(targets), "messages_each": rounds}

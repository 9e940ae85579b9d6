"""Sending files to a daemon, and waiting for what it makes of them."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from echosight.batch.inputs import Reading
from echosight_firmware_bridge.client import Client
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.records import Record, failure_record, printable
from echosight_train.progress import progress


def send_files(
    files: Sequence[Path], reading: Reading, client: Client, detect: bool, label: str | None
) -> Iterator[Record]:
    failures: list[Record] = []
    sources: dict[str, str] = {}

    def chips() -> Iterator[Chip]:
        for path in progress(files, "files", len(files)):
            for item in reading.chips(path):
                if isinstance(item, Record):
                    failures.append(item)
                    continue
                # A name alone would be refused once its file had been written again.
                named = (item.id or "").startswith(str(path))
                suffix = f":{zlib.crc32(np.ascontiguousarray(item.image).data):08x}" * named
                identity = printable(f"{item.id}{suffix}")
                sources[identity] = str(path)
                yield replace(item, id=identity)

    after, safe = client.status().results, []
    for ack in client.send(chips(), detect):
        identity = ack.id or ""
        if ack.is_safe:
            safe.append(identity)
            after = 0 if ack.status == "duplicate" else after  # its result may be an old one
        else:
            failures.append(
                failure_record(identity, sources[identity], f"{identity}: {ack.detail}")
            )
    yield from failures
    awaited = set(safe)
    for record in client.subscribe(after) if awaited else ():
        if (record.id.rpartition("@")[0] if record.detection else record.id) in awaited:
            awaited.discard(record.id)
            yield record
        if not awaited:
            break
    if label and safe:
        client.enroll(safe, label)

"""What other models would have made of a mission."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from echosight_runtime.daemon.mission_log import Mission, MissionLog
from echosight_runtime.daemon.models import Models
from echosight_runtime.data.records import Record


class Change(msgspec.Struct):
    id: str
    before: Record | None
    after: Record | None


def replay(
    log: MissionLog, mission: Mission | None, models: Models, counts: Counter[str]
) -> Iterator[Change]:
    """Run the stored images again, and yield the results whose name or correction differs.

    `counts` gains how many of them were `replayed`, `changed` or `skipped`.
    """
    for stored in log.inputs(mission):
        # What killed the daemon would kill this too.
        if not stored.submission or (stored.records[-1].error or "").startswith("set aside"):
            counts["skipped"] += 1
            continue
        earlier = {record.id: record for record in stored.records}
        later = {record.id: record for record in models.records([stored.submission])[0]}
        changes = [
            Change(identity, earlier.get(identity), later.get(identity))
            for identity in earlier | later
            if _verdict(earlier.get(identity)) != _verdict(later.get(identity))
        ]
        counts.update(replayed=1, changed=int(bool(changes)))
        yield from changes


def _verdict(record: Record | None) -> object:
    return record and (
        record.label,
        record.nearest,
        record.focus and record.focus.method,
        bool(record.error),
    )

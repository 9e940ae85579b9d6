"""Making sense of a mission afterwards: its objects, and what other models would have said."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import msgspec

from echosight_runtime.chain import Chain
from echosight_runtime.daemon.mission_log import MissionLog
from echosight_runtime.daemon.models import Models
from echosight_runtime.data.chip import Sensor
from echosight_runtime.data.geometry import EQUATOR_RADIUS_M, Position
from echosight_runtime.data.records import Record
from echosight_runtime.detection.scene import Detector
from echosight_runtime.files.record_files import COLUMNS, flat
from echosight_runtime.recognition.gallery import Gallery

OBJECT_COLUMNS = (*COLUMNS, "sightings")


class Change(msgspec.Struct):
    id: str
    before: Record | None
    after: Record | None


def merged_objects(records: Iterable[Record], radius_m: float) -> list[dict[str, Any]]:
    """A row an object. Sightings within `radius_m` of a more confident one join it."""
    sightings = [record for record in records if record.contacts is None]
    groups: list[list[Record]] = []
    grid: defaultdict[tuple[int, ...], list[list[Record]]] = defaultdict(list)
    for record in sorted(sightings, key=lambda each: -(each.confidence or 0)):
        group = None
        if record.position and radius_m > 0:
            cell = _cell(record.position, radius_m)
            near = (
                g
                for step in product((-1, 0, 1), repeat=3)
                for g in grid.get(tuple(map(sum, zip(cell, step, strict=True))), ())
            )
            fitting = [
                (distance, g) for g in near if (distance := _distance_m(record, g)) <= radius_m
            ]
            if fitting:
                group = min(fitting, key=lambda pair: pair[0])[1]
            else:
                grid[cell].append(group := [])
                groups.append(group)
        if group is None:
            groups.append(group := [])
        group.append(record)
    return [
        _summary(group) for group in sorted(groups, key=lambda g: min(r.sequence or 0 for r in g))
    ]


def models_of(log: MissionLog, chain: Chain, gallery: Path | None) -> Models:
    """The mission's own settings, and its last gallery unless another is given, on `chain`."""
    kept = log.note("gallery")
    return Models(
        chain,
        Gallery.load(gallery) if gallery else Gallery.from_bytes(kept) if kept else None,
        msgspec.json.decode(log.note("sensor") or "{}", type=Sensor),
        msgspec.json.decode(log.note("detector") or "{}", type=Detector),
    )


def replay(log: MissionLog, models: Models, counts: Counter[str]) -> Iterator[Change]:
    """Run the stored chips again, and yield the results whose name or correction differs."""
    earlier: dict[str, Record] = {}
    for record in log.all_results():
        earlier[record.id] = record
        if record.detection:
            continue  # its strip's own record follows
        # What killed the daemon would kill this too.
        submission = (
            None if (record.error or "").startswith("set aside") else log.submission(record.id)
        )
        counts["replayed" if submission else "without pixels"] += 1
        later = (
            {each.id: each for each in models.records([submission])[0]} if submission else earlier
        )
        for identity in earlier | later:
            if _verdict(earlier.get(identity)) != _verdict(later.get(identity)):
                counts["changed"] += 1
                yield Change(identity, earlier.get(identity), later.get(identity))
        earlier = {}


def _verdict(record: Record | None) -> object:
    return record and (
        record.label,
        record.nearest,
        record.focus and record.focus.method,
        bool(record.error),
    )


def _cell(position: Position, size_m: float) -> tuple[int, ...]:
    """In a grid through the Earth, which has no seam at the date line or the poles."""
    north, east = math.radians(position.latitude), math.radians(position.longitude)
    unit = (math.cos(north) * math.cos(east), math.cos(north) * math.sin(east), math.sin(north))
    return tuple(math.floor(0.99 * EQUATOR_RADIUS_M * axis / size_m) for axis in unit)


def _distance_m(record: Record, group: list[Record]) -> float:
    """Two detections in one strip are two objects, however close."""
    strip = record.id.rpartition("@")[0]
    if record.detection and any(
        each.detection and each.id.rpartition("@")[0] == strip for each in group
    ):
        return math.inf
    assert record.position
    assert group[0].position
    return record.position.distance_m(group[0].position)


def _summary(group: list[Record]) -> dict[str, Any]:
    """The best sighting of the label with most confidence behind it, at the mean position."""
    votes: defaultdict[object, float] = defaultdict(float)
    for record in group:
        votes[record.label] += record.confidence or 0
    best = max(group, key=lambda record: votes[record.label])
    centre = group[0].position
    for count, record in enumerate(group[1:], 2):
        centre = centre and record.position and centre.toward(record.position, 1 / count)
    return flat(msgspec.structs.replace(best, position=centre)) | {"sightings": len(group)}

"""Sightings of one object, from overlapping lines or strips, merged into one contact."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.data.geometry import ECCENTRICITY_SQUARED, EQUATOR_RADIUS_M, Position
from echosight_runtime.data.records import Record
from echosight_runtime.defaults import MERGE_M

NEIGHBOURS = 8  # looked at in one round; rounds go on until nothing more merges


@dataclass(frozen=True)
class Contact:
    record: Record
    """The best sighting, with the name, confidence and position that they all give together."""
    sightings: tuple[Record, ...]
    """The best one first."""


@dataclass
class _Group:
    members: list[int]
    centre: FloatArray
    """In metres from the middle of the Earth, which has no seam at the date line or the poles."""
    scenes: set[object]
    length_m: float


def merge_sightings(records: Iterable[Record], radius_m: float = MERGE_M) -> list[Contact]:
    """In the order in which each was first seen. A record with no position stands alone.

    Sightings merge within `radius_m`, or half the shorter one's length if that is more,
    since two looks at a wreck seldom agree on its middle.
    """
    sightings = [record for record in records if record.contacts is None]
    groups = [_group(number, each) for number, each in enumerate(sightings) if each.position]
    while radius_m > 0 and len(merged := _merge_neighbours(groups, radius_m)) < len(groups):
        groups = merged
    alone = [[number] for number, each in enumerate(sightings) if not each.position]
    numbered = sorted([*alone, *(sorted(group.members) for group in groups)])
    return [_pooled([sightings[number] for number in members]) for members in numbered]


def _group(number: int, sighting: Record) -> _Group:
    assert sighting.position
    scene = (sighting.mission, sighting.source, sighting.scene_id)
    scenes: set[object] = {scene} if sighting.detection else set()
    length_m = sighting.detection and sighting.detection.length_m
    return _Group([number], _earth_centred(sighting.position), scenes, length_m or 0.0)


def _merge_neighbours(groups: list[_Group], radius_m: float) -> list[_Group]:
    """Closest pairs first, so that each sighting goes to its own object in a crowd."""
    homes = list(range(len(groups)))
    for pair in _close_pairs(groups, radius_m):
        first, second = sorted(_home(homes, index) for index in pair)
        if first != second and _may_merge(groups[first], groups[second], radius_m):
            _absorb(groups[first], groups[second])
            homes[second] = first
    return [group for index, group in enumerate(groups) if homes[index] == index]


def _close_pairs(groups: Sequence[_Group], radius_m: float) -> Iterator[tuple[int, int]]:
    if len(groups) < 2:
        return
    from scipy.spatial import KDTree

    centres = np.array([group.centre for group in groups])
    distances, others = KDTree(centres).query(centres, min(NEIGHBOURS + 1, len(groups)))
    reach = np.maximum(radius_m, [[group.length_m / 2] for group in groups])
    rows, ranks = np.nonzero(distances <= reach)
    order = np.argsort(distances[rows, ranks], kind="stable")
    yield from zip(rows[order].tolist(), others[rows, ranks][order].tolist(), strict=True)


def _home(homes: list[int], index: int) -> int:
    while homes[index] != index:
        homes[index] = homes[homes[index]]
        index = homes[index]
    return index


def _may_merge(one: _Group, other: _Group, radius_m: float) -> bool:
    """Two detections in one scene are two objects, however close."""
    reach_m = max(radius_m, min(one.length_m, other.length_m) / 2)
    return one.scenes.isdisjoint(other.scenes) and math.dist(one.centre, other.centre) <= reach_m


def _absorb(group: _Group, other: _Group) -> None:
    share = len(other.members) / (len(group.members) + len(other.members))
    group.centre = group.centre + share * (other.centre - group.centre)
    group.members += other.members
    group.scenes |= other.scenes
    group.length_m = max(group.length_m, other.length_m)


def _earth_centred(position: Position) -> FloatArray:
    north, east = math.radians(position.latitude), math.radians(position.longitude)
    normal = EQUATOR_RADIUS_M / math.sqrt(1 - ECCENTRICITY_SQUARED * math.sin(north) ** 2)
    ring, height = normal * math.cos(north), normal * (1 - ECCENTRICITY_SQUARED) * math.sin(north)
    return np.array([ring * math.cos(east), ring * math.sin(east), height])


def _pooled(sightings: list[Record]) -> Contact:
    """The name with most confidence behind it wins, and dissent lowers its confidence.

    Confidences are averaged, each weighed by itself, and not multiplied: overlapping strips show
    the same echoes twice, which is no new evidence.
    """
    if len(sightings) == 1:
        return Contact(sightings[0], tuple(sightings))
    by_name: defaultdict[object, list[Record]] = defaultdict(list)
    for sighting in sightings:
        by_name[sighting.label or sighting.nearest].append(sighting)
    agreeing = max(by_name.values(), key=lambda some: sum(map(_confidence, some)))
    best = max(agreeing, key=lambda each: (bool(each.label), _confidence(each), _score(each)))
    ordered = (best, *(each for each in sightings if each is not best))
    if weight := sum(map(_confidence, sightings)):
        pooled = sum(_confidence(each) ** 2 for each in agreeing) / weight
        best = msgspec.structs.replace(best, confidence=round(pooled, 4))
    places = [sighting.position for sighting in sightings if sighting.position]
    centre = places[0]
    for count, place in enumerate(places[1:], 2):
        centre = centre.toward(place, 1 / count)
    return Contact(msgspec.structs.replace(best, position=centre), ordered)


def _confidence(sighting: Record) -> float:
    return sighting.confidence or 0.0


def _score(sighting: Record) -> float:
    return (sighting.detection and sighting.detection.score) or 0.0

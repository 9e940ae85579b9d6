import numpy as np
import pytest

from echosight import Detection, Position
from echosight_runtime.data.merging import merge_sightings
from echosight_runtime.data.records import Record

DATE_LINE = Position(10, 180)


def seen(name, east_m, label=None, confidence=None, nearest=None, length_m=1.0, north_m=0):
    """A name with `@` in it was found in the scene that comes before that."""
    found = Detection(0, 0, 1, 1, 1, length_m=length_m) if "@" in name else None
    named = {"label": label, "nearest": nearest or label, "confidence": confidence}
    return Record(1, name, "", detection=found, position=DATE_LINE.moved(north_m, east_m), **named)


def groups(records, radius_m=5):
    return [sorted(each.id for each in c.sightings) for c in merge_sightings(records, radius_m)]


def test_sightings_merge_across_the_date_line_but_not_within_a_scene():
    records = [seen("a", -1), seen("b", 1), seen("s@0", 50), seen("c", 0), seen("s@1", 51)]
    assert groups(records) == [["a", "b", "c"], ["s@0"], ["s@1"]]
    assert abs(merge_sightings(records)[0].record.position.longitude) == pytest.approx(180)
    assert len(groups(records, 0)) == 5


def test_each_sighting_joins_its_own_object_whatever_the_order():
    records = [seen("one@0", 0, "a", 0.9), seen("two@0", 3.2, "b", 0.8), seen("one@1", 3, "b", 0.5)]
    assert groups(records) == [["one@0"], ["one@1", "two@0"]]


def test_a_row_of_objects_does_not_chain_into_one():
    sizes = [len(group) for group in groups([seen(str(n), 4.0 * n) for n in range(30)])]
    assert sum(sizes) == 30
    assert max(sizes) <= 2


def test_two_looks_at_a_wreck_merge_but_a_stone_beside_it_does_not():
    wreck = [seen("one@0", 0, length_m=24), seen("two@0", 9, length_m=21)]
    assert groups([*wreck, seen("three@0", -7)]) == [["one@0", "two@0"], ["three@0"]]


def test_the_evidence_for_a_name_is_pooled():
    def pooled(*records):
        [contact] = merge_sightings(records)
        return contact.record.label, contact.record.confidence

    outvoted = pooled(
        seen("a", 0, "mine", 0.6), seen("b", 0, "mine", 0.5), seen("c", 0, "rock", 0.7)
    )
    assert outvoted == ("mine", pytest.approx((0.6**2 + 0.5**2) / 1.8, abs=1e-4))
    assert pooled(seen("a", 0, "mine", 0.8), seen("b", 0, "mine", 0.8)) == ("mine", 0.8)
    glimpsed = pooled(seen("a", 0, None, 0.02, "rock"), seen("b", 0, "mine", 0.9))
    assert glimpsed == ("mine", pytest.approx(0.88, abs=0.01))


def test_many_passes_over_a_field_give_each_object_once(rng):
    field = [(east, north) for east in range(0, 200, 20) for north in range(0, 200, 20)]
    records = [
        seen(f"{line}@{n}", east + rng.normal(0, 0.8), north_m=north + rng.normal(0, 0.8))
        for line in range(25)
        for n, (east, north) in enumerate(field)
    ]
    contacts = merge_sightings(records)
    assert [len(contact.sightings) for contact in contacts] == [25] * 100
    truths = [DATE_LINE.moved(north, east) for east, north in field]
    errors = [c.record.position.distance_m(at) for c, at in zip(contacts, truths, strict=True)]
    assert np.max(errors) < 0.7

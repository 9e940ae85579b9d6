"""Which contacts the daemon sends, when, and how often."""

import struct
import time
from contextlib import ExitStack, closing

import pytest
from mavlink_support import Onboard, Peer, add_results, open_store, result
from support import eventually

from echosight_firmware_bridge.contact import Contact, class_code
from echosight_firmware_bridge.mavlink import outbox as outbox_module
from echosight_firmware_bridge.mavlink.ledger import BOOKMARK, NOTE
from echosight_firmware_bridge.mavlink.outbox import Outbox
from echosight_firmware_bridge.mavlink.payloads import Acknowledgement
from echosight_firmware_bridge.mavlink.settings import Mavlink
from echosight_runtime.data.records import failure_record

MIXED = [
    result("rock", 0.99),
    result("mine", 0.1, named=False),
    result("mine", 0, score=0.8, named=False),
    result("tyre", 0.7),
    result("mine", 0.6),
    result("rock", 0, named=False),
]


@pytest.fixture
def store(tmp_path):
    with closing(open_store(tmp_path)) as opened:
        yield opened


def outbox_of(store, **settings):
    return Outbox(Mavlink(address="udpin:127.0.0.1:9", **settings), store)


def drained(outbox, now=0, topside=False, capacity=20):
    while outbox.read_log(topside):
        pass
    sequences = []
    while entry := outbox.next(now, topside, capacity):
        outbox.sent(entry, now)
        sequences.append(entry.contact.sequence)
    return sequences


def acknowledge(outbox, *records):
    for record in records:
        outbox.acknowledge(Acknowledgement.of(Contact.of(record)))


@pytest.mark.parametrize(
    ("settings", "capacity", "order"),
    [
        ({}, 20, [1, 2, 3, 4, 5, 6]),
        ({}, 1, [1, 4, 5, 3, 2, 6]),
        ({"first": ("mine", "unknown")}, 1, [5, 3, 2, 6, 1, 4]),
        ({"ignore": ("rock", "tyre")}, 20, [2, 3, 5, 6]),
        ({"ignore": ("unknown",)}, 20, [1, 4, 5]),
        ({"least_score": 0.65}, 20, [1, 3, 4]),
    ],
)
def test_the_most_important_go_first_when_the_link_is_short(store, settings, capacity, order):
    add_results(store, [*MIXED, result(is_example=True), failure_record("x", "", "unreadable")])
    assert drained(outbox_of(store, **settings), capacity=capacity) == order


def test_the_present_mission_goes_before_an_earlier_one(store):
    add_results(store, [result(confidence=0.9)])
    store.start_mission("afternoon")
    add_results(store, [result(confidence=0.5)])
    assert drained(outbox_of(store), capacity=1) == [2, 1]


def test_with_no_gallery_a_contact_carries_the_detectors_score():
    assert Contact.of(result(None, None, score=0.8, named=False)).confidence_255 == 204
    assert Contact.of(result("mine", 0.2, score=0.8, named=False)).confidence_255 == 51


def test_contacts_go_once_without_topside_and_until_acknowledged_with_it(store):
    records, outbox = add_results(store, [result() for _ in range(4)]), outbox_of(store)
    assert (drained(outbox), drained(outbox, now=100)) == ([1, 2, 3, 4], [])
    assert drained(outbox, now=100, topside=True) == [1, 2, 3, 4]
    acknowledge(outbox, records[0], records[2])
    outbox.acknowledge(Acknowledgement(2, 0))  # of another mission log's second contact
    assert drained(outbox, now=101, topside=True) == []
    assert drained(outbox, now=110, topside=True) == [2, 4]
    add_results(store, [result()])
    outbox.read_log(False)
    outbox.ledger.save()
    restarted = outbox_of(store)
    assert (drained(restarted), drained(restarted, topside=True)) == ([5], [2, 4])


def test_what_the_first_release_had_sent_is_not_sent_again(store):
    add_results(store, [result() for _ in range(3)])
    store.set_notes({BOOKMARK: 2})
    assert drained(outbox_of(store), topside=True) == [3]


def test_a_ledger_of_version_1_is_read(store):
    add_results(store, [result() for _ in range(6)])
    store.set_notes({NOTE: bytes.fromhex("7801636580006628fdf73f040000248c07ff")})
    outbox = outbox_of(store)  # read up to 5, with 2 sent and 4 waiting
    assert (drained(outbox), drained(outbox, topside=True)) == ([4, 6], [2])


def test_a_garbled_ledger_loses_nothing(store):
    add_results(store, [result() for _ in range(3)])
    store.set_notes({NOTE: b"garbled"})
    assert drained(outbox_of(store)) == [1, 2, 3]


def test_a_full_outbox_holds_up_no_new_contact_and_forgets_only_what_has_gone(store, monkeypatch):
    monkeypatch.setattr(outbox_module, "MAX_OPEN", 10)
    outbox, sent = outbox_of(store), []
    for _ in range(30):
        add_results(store, [result()])
        sent += drained(outbox)
    assert sent == list(range(1, 31))
    assert list(outbox.ledger.open) == list(range(21, 31))


def test_a_budget_covers_all_that_is_sent(tmp_path):
    with closing(Peer()) as vehicle, ExitStack() as stack:
        began = time.monotonic()
        onboard = Onboard(tmp_path, vehicle.address, bytes_a_second=300)
        stack.enter_context(closing(onboard))
        add_results(onboard.store, [result(confidence=n / 100) for n in range(1, 101)])

        def pester():
            vehicle.beat().codec.timesync_send(0, 7)
            return len(vehicle.sequences()) >= 10

        eventually(pester)
        spent = sum(len(message.get_msgbuf()) for message in vehicle.heard)
        assert spent <= 300 * (time.monotonic() - began) + 160  # one turn may overdraw
        assert vehicle.sequences()[:10] == list(range(100, 90, -1))


def test_receipts_and_names_are_as_documented_and_count_only_when_addressed_to_us(tmp_path):
    code = class_code("mine")
    alike = next(name for n in range(10**6) if class_code(name := f"rock {n}") == code)
    with closing(Peer(254, 25)) as topside:
        with closing(Onboard(tmp_path, topside.address, ["mine", alike])) as onboard:
            add_results(onboard.store, [result("mine"), result("mine")])
            eventually(lambda: len(topside.tunnel(0xEC02, b"\1\0").sequences()) >= 2)
            for packed, to in zip(topside.payloads(0xEC01), ((1, 191), (2, 191)), strict=False):
                receipt = struct.pack("<BBH", 1, 1, code) + packed[2:6] + packed[25:]
                topside.tunnel(0xEC02, receipt, to)
            [name] = eventually(lambda: topside.payloads(0xEC03))
            assert name == struct.pack("<BH", 1, code) + f"mine or {alike}".encode()
            eventually(lambda: onboard.link("topside").figures.get("unacknowledged") == 1)
        topside.hears("")
        topside.heard.clear()
        with closing(Onboard(tmp_path, topside.address)):
            assert set(eventually(lambda: topside.tunnel(0xEC02, b"\1\0").sequences())) == {2}

"""The ground station's end."""

import json
import subprocess
import sys
from contextlib import closing, contextmanager
from xml.etree import ElementTree

import pytest
from mavlink_support import KEY, Onboard, Peer, add_results, free_port, result
from msgspec.structs import replace
from support import ROOT, command, eventually

from echosight import InputError
from echosight_firmware_bridge.contact import Contact, class_code
from echosight_firmware_bridge.hil.radio import judge_delivery
from echosight_firmware_bridge.mavlink.codec import Component
from echosight_firmware_bridge.mavlink.payloads import ClassName
from echosight_firmware_bridge.topside.arrival import Arrival
from echosight_firmware_bridge.topside.contact_file import ContactFile
from echosight_firmware_bridge.topside.inbox import Inbox
from echosight_runtime.files.record_files import is_our_geojson, write_geojson

DAEMON = Component(1, 191)
AWKWARD = 'Ø "mine"\n\x1b[2J\x9b\u202e'
DOZER = ClassName(class_code("dozer"), "dozer")


def contact(sequence, **more):
    return Contact.of(replace(result(**more), sequence=sequence))


def features(path):
    return json.loads(path.read_bytes())["features"] if path.exists() else []


def acknowledged(inbox):
    return {each.sequence for _, receipt in inbox.receipts() for each in receipt.acknowledged}


@contextmanager
def topside(address, path, *options):
    call = [sys.executable, "-m", "echosight", "topside", address, "--out", path, *options]
    with subprocess.Popen(call, stdout=subprocess.PIPE, encoding="utf-8") as process:
        printed = []
        try:
            yield printed
        finally:
            process.terminate()
        printed += process.stdout.read().splitlines()
    assert process.returncode == 0


def test_topside_names_contacts_and_survives_its_restart_with_no_doubles(tmp_path):
    (key := tmp_path / "key").write_text(KEY.hex())
    path, place = tmp_path / "map.geojson", f"127.0.0.1:{free_port()}"
    records = [result(AWKWARD), result("dozer", 0.2, named=False), result(None, None, 0.8, False)]
    printed = []
    for run, count in (("first", 2), ("another mission log with the same contacts", 3)):
        with (
            closing(Onboard(tmp_path / run, f"udpout:{place}", signing_key=str(key))) as onboard,
            topside(f"udpin:{place}", path, "--signing-key", key) as lines,
        ):
            add_results(onboard.store, records[:count])
            eventually(lambda n=count: len(features(path)) == n)
            eventually(lambda: onboard.link("topside").figures.get("unacknowledged") == 0)
        printed += lines
    where = "57.8000000 -10.5000000"
    assert sorted(printed) == [
        rf'1/1  2027-01-15 08:00:00Z  Ø "mine"\n\x1b[2J\x9b\u202e (0.90)  {where}',
        f"1/2  2027-01-15 08:00:00Z  unknown, nearest dozer (0.20)  {where}",
        f"1/3  2027-01-15 08:00:00Z  unknown (0.80)  {where}",
    ]
    found = sorted(features(path), key=lambda each: each["properties"]["sequence"])
    assert [each["properties"]["label"] for each in found] == [AWKWARD, None, None]
    assert found[0]["geometry"] == {"type": "Point", "coordinates": [-10.5, 57.8]}


def test_topside_sends_nothing_but_receipts(tmp_path):
    with closing(Peer(1, 191)) as vehicle, topside(vehicle.address, tmp_path / "map.geojson"):
        eventually(lambda: len(vehicle.beat().hears("TUNNEL")) > 1)
    assert {(each.get_type(), each.payload_type) for each in vehicle.heard} == {("TUNNEL", 0xEC02)}


def test_a_contact_whose_name_is_late_is_shown_once_and_acknowledged_when_whole(tmp_path):
    path, shown = tmp_path / "map.geojson", []
    inbox = Inbox(ContactFile(path), shown.append)
    inbox.take_contact(DAEMON, contact(1), 0)
    inbox.store(1)
    assert (shown, [receipt.wanted for _, receipt in inbox.receipts()]) == ([], [(DOZER.code,)])
    inbox.store(20)
    assert (f"class {DOZER.code:#06x}" in shown[0].line(), acknowledged(inbox)) == (True, set())
    restarted = Inbox(ContactFile(path), shown.append)
    restarted.take_contact(DAEMON, contact(1), 0)
    restarted.take_name(DAEMON, DOZER)
    restarted.store(1)
    assert [each["properties"]["label"] for each in features(path)] == ["dozer"]
    assert (len(shown), acknowledged(restarted)) == (1, {1})


def test_a_number_used_again_and_another_vehicle_are_other_contacts(tmp_path):
    inbox = Inbox(file := ContactFile(tmp_path / "map.geojson"), lambda _: None)
    for sender, confidence in ((DAEMON, 0.9), (DAEMON, 0.9), (DAEMON, 0.5), (Component(2, 9), 0.9)):
        inbox.take_name(sender, DOZER)
        inbox.take_contact(sender, contact(1, confidence=confidence), 0)
    inbox.store(0)
    assert len(file) == 3


def test_nothing_is_acknowledged_until_it_is_on_the_disk(tmp_path):
    inbox = Inbox(ContactFile(path := tmp_path / "map.geojson"), lambda _: None)
    inbox.take_name(DAEMON, DOZER)
    for sequence in range(1, 51):
        inbox.take_contact(DAEMON, contact(sequence), 0)
    path.write_text("my notes")
    inbox.store(0)
    assert (acknowledged(inbox), path.read_text()) == (set(), "my notes")
    path.unlink()
    inbox.store(5)
    assert (acknowledged(inbox), len(features(path))) == (set(range(1, 51)), 50)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: write_geojson(path, []),
        lambda path: path.write_bytes(b"\x89PNG"),
        lambda path: path.write_text('{"type":"FeatureCollection","echosight_topside":1,"feat'),
        lambda path: path.write_text(
            '{"type":"FeatureCollection","echosight_topside":2,"features":[]}'
        ),
    ],
)
def test_no_other_kind_of_file_is_replaced(tmp_path, write):
    write(path := tmp_path / "map.geojson")
    before = path.read_bytes()
    with pytest.raises(InputError, match=r"map\.geojson"):
        ContactFile(path)
    assert path.read_bytes() == before


def test_a_file_of_version_1_opens_with_what_an_operator_has_added(tmp_path):
    collection = json.loads((ROOT / "tests/frozen/topside-1.geojson").read_bytes())
    collection["features"][0]["properties"]["note"] = "dive on this"
    (path := tmp_path / "map.geojson").write_text(json.dumps(collection, indent=2), "utf-8-sig")
    file = ContactFile(path)
    assert Arrival.of(1, contact(1), "dozer").id in file
    file.add([Arrival.of(1, contact(7), "dozer")])
    assert features(path)[:-1] == collection["features"]
    assert not is_our_geojson(path)  # or `run` and `log` would replace it


def test_every_contact_arrives_once_through_loss_an_outage_and_a_kill(tmp_path):
    shorter = ("chips=40", "rate_hz=8", "faults.0.at_s=3", "limits.deadline_ms=60000")
    shorter += ("radio.outage_at_s=2", "radio.outage_s=5")
    done = command("hil", "radio", "--out", tmp_path, *(f"--set={each}" for each in shorter))
    assert done.stdout.count("40 of 40 contacts once") == 2
    assert "lost in the outage" in done.stdout
    assert ElementTree.parse(tmp_path / "junit.xml").find(".//failure") is None


@pytest.mark.parametrize(
    ("printed", "stored", "failure"),
    [
        ("a", {"a": "x", "b": "y"}, "printed topside"),
        ("abb", {"a": "x", "b": "y"}, "printed topside"),
        ("ab", {"a": "x"}, "stored topside"),
        ("ab", {"a": "x", "b": None}, "names topside"),
    ],
)
def test_each_check_of_delivery_fails_when_it_should(printed, stored, failure):
    checks = judge_delivery({"a": "x", "b": "y"}, list(printed), list(stored.items()))
    assert [check.name for check in checks if not check.passed] == [failure]

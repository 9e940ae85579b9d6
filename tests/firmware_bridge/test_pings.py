"""Live pings and growing recordings, through a real daemon."""

import json
import struct
from contextlib import closing
from dataclasses import replace
from threading import Event, Thread

import numpy as np
import pytest
from sonar_support import simulated, strips
from support import blocks, command, eventually, lines

import echosight
from echosight import Chip, Fix, InputError, SideLooking, Sonar
from echosight_firmware_bridge import wire
from echosight_runtime.daemon.mission_log import MissionLog
from echosight_runtime.daemon.navigation import NavigationHistory
from echosight_runtime.daemon.ping_batch import PingBatch, in_batches
from echosight_runtime.daemon.ping_store import PingStore
from echosight_runtime.daemon.store import Store
from echosight_runtime.daemon.strip_maker import StripMaker
from echosight_runtime.files.readers.xtf_packets import Recording
from echosight_simulation.sidescan import Dive
from echosight_simulation.xtf_writer import write_xtf

LONG = Dive(duration_s=220, rate_hz=4, samples=256, range_m=20, altitude_m=3)


@pytest.fixture(scope="module")
def pings():
    return simulated(LONG, 6)[1]


def wait_for_strips(client):
    eventually(lambda: (health := client.status()).pings_held == health.waiting == 0)


def stored_images(state):
    with MissionLog.open(state) as log:
        return [each.submission.chip().image for each in log.inputs()]


def assert_same_images(images, expected):
    assert len(images) == len(expected) > 2
    for image, strip in zip(images, expected, strict=True):
        np.testing.assert_array_equal(image, strip.chip.image)


def make_strips(state, batches, quota_bytes=2**30):
    """One life of a daemon's strip maker, which ends when it has read what is stored."""
    failures, stopping = [], Event()
    with closing(Store(state / "mission.sqlite", quota_bytes, 100)) as store:
        held = PingStore(store, Sonar())
        maker = StripMaker(store, held, 999, lambda: None, lambda each, _: failures.append(each))
        (thread := Thread(target=maker.run, args=[stopping])).start()
        try:
            for batch in batches:
                eventually(lambda: held.accept(batch).is_safe)  # noqa: B023
                maker.arrived.set()
            query = "SELECT 1 FROM pings WHERE number > ?"
            eventually(lambda: not store.execute(query, held.read_up_to))
        finally:
            stopping.set()
            maker.arrived.set()
            thread.join()
        query = "SELECT id FROM chips ORDER BY number"
        made = [store.submission(name).chip() for (name,) in store.execute(query)]
        return made, failures, store.committed.pings_held


def test_strips_are_the_same_wherever_the_daemon_is_stopped(state, pings):
    batches = [PingBatch.of(some, "s") for some in in_batches(pings, 7)]
    for first in range(0, len(batches), 3):  # each life sends the last batch of the one before
        _, _, held = make_strips(state, batches[max(first - 1, 0) : first + 3])
    assert held < len(pings)
    made, failures, held = make_strips(state, [PingBatch.of([], "s", end=True)])
    assert_same_images([chip.image for chip in made], strips(pings))
    assert ([chip.id for chip in made[:2]], failures, held) == (["s/0/0", "s/0/1"], [], 0)
    again = [replace(ping, time=ping.time + 999) for ping in pings[:60]]
    assert make_strips(state, [PingBatch.of(again, "s", end=True)])[0][-1].id == "s/1/0"


def test_whatever_pings_raise_is_their_error_and_the_stream_goes_on(state, pings, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("echosight_runtime.sonar.strips.StripBuilder.add", lambda *_: 1 / 0)
        _, [failure], held = make_strips(state, [PingBatch.of(pings[:9], "s")])
    assert (failure.error.startswith("9 pings gave no strip"), held) == (True, 0)
    assert len(make_strips(state, [PingBatch.of(pings[9:99], "s", end=True)])[0]) == 1


def test_pings_that_give_no_strip_get_an_error_and_a_bare_end_gets_none(state, pings):
    in_milliseconds = [replace(ping, time=250.0 * n, fix=None) for n, ping in enumerate(pings[:99])]
    batches = [PingBatch.of(some, "s", end=True) for some in (in_milliseconds, [])]
    made, [failure], held = make_strips(state, batches)
    assert (made, held) == ([], 0)
    assert failure.error.startswith("99 pings gave no strip: they cover too little ground")


def test_a_sonar_that_stands_still_cannot_fill_the_log(state, pings):
    still = [replace(ping, time=n / 9, fix=None) for n, ping in enumerate(pings * 3)]
    place = {"latitude": 1, "longitude": 1, "heading_deg": 0, "speed_m_s": 0}
    still = [replace(ping, fix=Fix(time=ping.time, **place)) for ping in still]
    batches = [PingBatch.of(some, "s") for some in in_batches(still, 9)]
    assert make_strips(state, batches, quota_bytes=3 * 2**19)[2] < len(still) / 4


def test_only_the_latest_requests_are_remembered(state, pings, monkeypatch):
    monkeypatch.setattr("echosight_runtime.daemon.ping_store.MAX_REQUESTS", 3)
    with closing(Store(state / "mission.sqlite", 2**30, 100)) as store:
        held = PingStore(store, Sonar())
        acks = [held.accept(PingBatch.of([pings[n]], "s")) for n in (0, 1, 2, 3, 4, 2, 1)]
        assert store.execute("SELECT count(*) FROM ping_requests") == [(3,)]
    assert [ack.status for ack in acks[4:]] == ["stored", "duplicate", "stored"]


def test_the_documented_layout_of_pings_decodes():
    header = {"type": "pings", "dtype": "uint8", "pings": [{"time": 5, "range_m": 30, "port": 16}]}
    header["pings"].append({"time": 6, "range_m": 30, "port": 17, "starboard": 18})
    text = json.dumps(header).encode()
    message = b"ESW\x01" + struct.pack("<I", len(text)) + text + bytes(range(51))
    first, second = wire.decode_request(message).pings()
    assert (first.starboard, second.port[0], second.starboard[0]) == (None, 16, 33)
    with pytest.raises(InputError, match="51 bytes, not 50"):
        wire.decode_request(message[:-1]).pings()


def test_navigation_that_arrives_in_parts_is_joined_and_interpolated():
    history = NavigationHistory()
    history.add(Fix(time=t, latitude=1e-5 * t, longitude=180) for t in (10, 12, 14))
    history.add([Fix(time=12.5, heading_deg=350), Fix(time=13.5, heading_deg=30)])
    history.add(
        [Fix(time=11, altitude_m=4), Fix(time=13, altitude_m=6), Fix(time=11, altitude_m=4)]
    )
    vehicle = history.at(13)
    assert (vehicle.latitude, vehicle.heading_deg, vehicle.altitude_m, vehicle.course_deg) == (
        pytest.approx((13e-5, 10, 6, 0))
    )
    assert history.latest(12.9) == Fix(
        time=12.5, latitude=12 * 1e-5, longitude=180, heading_deg=350, altitude_m=4
    )
    assert history.latest(12.9, Fix(time=12.9, altitude_m=9)).altitude_m == 9
    assert (history.at(30), history.latest(30)) == (None, None)


def test_pings_and_navigation_outlast_a_kill_and_place_their_contacts(start, state, pings):
    daemon, client = start()
    bare = [replace(ping, fix=None) for ping in pings]
    client.navigate(dict.fromkeys(ping.fix for ping in pings))
    client.send_pings(bare[:400])
    daemon.kill()
    daemon.start()
    client.send_pings(bare[:400])  # as a sender would that is not sure what arrived
    client.send_pings(bare[400:])
    client.start_mission()  # which ends the line
    wait_for_strips(client)
    assert_same_images(stored_images(state), strips(pings))
    records = list(client.results())
    assert {record.mission for record in records} == {"1"}
    assert all(record.position for record in records if record.detection)

    view, middle = SideLooking(side="port", range_m=10), pings[300].fix
    chip = Chip(np.pad([[50.0]], 16, constant_values=1), id="c", time=middle.time, geometry=view)
    list(client.send([chip]))
    place = next(client.subscribe(len(records))).position
    vehicle = echosight.Position(middle.latitude, middle.longitude)
    assert place.distance_m(vehicle) == pytest.approx((100 - middle.altitude_m**2) ** 0.5, abs=0.3)
    with pytest.raises(InputError, match="range"):
        client.send_pings([_unchecked(pings[0], range_m=-1)])


def _unchecked(ping, **changes):
    vars(copy := replace(ping)).update(changes)
    return copy


def test_a_growing_recording_gives_what_run_and_send_give(start, state, pings, gallery_file):
    write_xtf(whole := state / "whole.xtf", pings)
    content, growing = whole.read_bytes(), state / "in/line.xtf"
    daemon, client = start(
        f"watch.folder={growing.parent}", "watch.settle_s=0.1", "line_idle_s=999"
    )
    middle = len(content) * 2 // 3 + 77
    growing.write_bytes(content[:500])
    with growing.open("ab", buffering=0) as writer:
        writer.write(content[500:middle])  # which ends within a ping
        eventually(lambda: client.status().results)
        daemon.kill()
        writer.write(content[middle:])
    daemon.start()
    eventually(
        lambda: (link := client.status().links.get("watch")) and not any(link.figures.values())
    )
    client.start_mission()
    wait_for_strips(client)
    recording = Recording.open(whole, Sonar())
    expected = strips((packet.ping for packet in recording.packets()), recording.sonar)
    assert_same_images(stored_images(state), expected)

    def contacts(records):
        found = [each for each in records if "detection" in each]
        return sorted((*each["position"].values(), each["detection"]["score"]) for each in found)

    followed = contacts(json.loads(record.json()) for record in client.results())
    sent = lines(command("send", whole, "--detect", "--address", client.endpoint.address))
    ran = lines(command("run", whole, "--detect", "--gallery", gallery_file))
    assert followed == contacts(sent)
    assert len(followed) >= 4
    np.testing.assert_allclose(np.array(followed)[:, :2], np.array(contacts(ran))[:, :2], atol=1e-6)


def test_the_documented_sonar_node_runs_and_a_silent_line_ends(start, pings):
    _, client = start("line_idle_s=0.5")
    names = {"echosight": echosight, "client": client}
    exec(blocks("docs/daemon.md", "python")[1], names)
    for ping in pings[:60]:
        fix = ping.fix
        names["on_navigation"](
            fix.time, fix.latitude, fix.longitude, fix.heading_deg, fix.altitude_m
        )
        names["on_ping"](ping.time, ping.range_m, ping.port, ping.starboard)
    wait_for_strips(client)
    assert any(record.contacts is not None for record in client.results())

import csv
import json
import os
import resource
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from multiprocessing import Pipe
from types import SimpleNamespace

import numpy as np
import pytest
from support import ROOT, blocks, command, eventually, lines

from echosight import Chip, Client, InputError, Navigation, SideLooking
from echosight_firmware_bridge import wire
from echosight_firmware_bridge.client import NoAnswerError
from echosight_firmware_bridge.contact import class_code
from echosight_firmware_bridge.endpoints import make_keys
from echosight_runtime.daemon.store import Store
from echosight_runtime.daemon.submission import Submission
from echosight_runtime.daemon.worker import SHARED_BYTES, Worker
from echosight_runtime.data.records import Record
from echosight_runtime.models.bundle import SHIPPED


def results(client, count, after=0):
    return list(islice(client.subscribe(after), count))


def test_results_match_the_local_pipeline_and_a_latecomer_catches_up(
    start, chips, pipeline, gallery
):
    _, client = start()
    assert {ack.status for ack in client.send(chips(10))} == {"stored"}
    feed = client.subscribe(after=4)
    assert [record.sequence for record in islice(feed, 6)] == [5, 6, 7, 8, 9, 10]
    assert [ack.status for ack in client.send(chips(2, first=9))] == ["duplicate", "stored"]
    live, [local] = next(feed), pipeline.process(chips(1, first=10), gallery)
    assert (live.id, live.nearest, live.focus.method) == (
        "c10",
        local.prediction.nearest,
        local.focused.method,
    )
    assert (live.bundle, live.gallery) == (pipeline.chain.bundle.id, gallery.id)
    health = json.loads(command("status", "--address", client.endpoint.address, "--json").stdout)
    assert (health["results"], health["waiting"], set(health["latency_ms"])) == (
        11,
        0,
        {"p50", "p95", "p99"},
    )


def test_chips_keep_their_order_though_the_connection_is_still_being_made(start, chips):
    daemon, _ = start()
    for first in range(0, 200, 10):
        with Client(daemon.endpoint.address) as fresh:
            sent = chips(10, first)
            assert [ack.id for ack in fresh.send(sent)] == [chip.id for chip in sent]


def test_the_documented_client_example_runs(start, chips, monkeypatch):
    daemon, _ = start()
    printed, subscribe = [], Client.subscribe
    monkeypatch.setattr(Client, "subscribe", lambda self, after: islice(subscribe(self, after), 2))
    names = {"chips": chips(2), "print": lambda *words: printed.append(words)}
    package = SimpleNamespace(Client=partial(Client, daemon.endpoint.address))
    exec(blocks("docs/daemon.md", "python")[0], names | {"echosight": package})
    assert printed == [("c0", "stored"), ("c1", "stored"), (1, "dozer"), (2, "dozer")]


def test_kills_lose_nothing_and_double_nothing(start, chips):
    daemon, client = start()
    for count, _ in enumerate(client.send(chips(300)), 1):
        if count in (40, 130, 290):
            daemon.kill()
            daemon.start()
    records = results(client, 300)
    assert sorted(record.id for record in records) == sorted(f"c{n}" for n in range(300))
    assert not any(record.error for record in records)
    assert (client.status().results, client.status().waiting) == (300, 0)


def test_a_chip_that_keeps_crashing_the_daemon_is_set_aside(start, state, chips):
    with closing(Store(state / "mission.sqlite", 2**30, 10)) as store:
        store.accept([Submission.of(chip) for chip in chips(2)])
        for _ in range(4):  # each claim without a result is what a crash leaves behind
            store.claim()
    poison, innocent = results(start()[1], 2)
    assert "set aside" in poison.error
    assert innocent.nearest == "dozer"


def test_no_chip_is_taken_in_hand_beside_a_suspect(state, chips):
    ours, theirs = Pipe()
    with closing(Store(state / "mission.sqlite", 2**30, 10)) as store:
        worker = Worker(ours, memoryview(bytearray(SHARED_BYTES)), lambda: None)
        store.accept([Submission.of(chip) for chip in chips(2)])
        store.claim()
        worker.take(store.claim())
        theirs.send(([[Record(1, "c0", "")]], None))
        worker.finish_work()
        assert not worker.has_room
        assert worker.hand_over(store.finish)
        assert (worker.has_room, store.committed.waiting) == (True, 1)


def test_neither_process_outlives_the_other_and_a_signal_to_both_is_a_clean_stop(start, chips):
    daemon, client = start()
    list(client.send(chips(100)))
    os.kill(daemon.worker_pid(), signal.SIGKILL)
    assert daemon.process.wait(60) == 1
    assert "has died" in daemon.log.read_text()

    daemon.start()
    assert [record.error for record in results(client, 100)] == [None] * 100
    worker = os.pidfd_open(daemon.worker_pid())
    daemon.kill()
    assert select.select([worker], [], [], 60)[0]
    os.close(worker)

    daemon.start()
    list(client.send(chips(100, first=100)))
    for process in (daemon.worker_pid(), daemon.process.pid):  # as systemd does
        os.kill(process, signal.SIGTERM)
    assert daemon.process.wait(60) == 0


def test_a_daemon_serves_the_field_gallery_of_a_log_of_version_1(start, state, chips):
    shutil.copy(ROOT / "tests/frozen/mission-1/mission.sqlite", state)
    _, client = start(f"gallery={ROOT / 'tests/frozen/mission-1/fleet.gallery'}")
    assert "crate" in client.status().classes
    list(client.send(chips(1, first=999)))
    assert results(client, 1, after=13)[0].nearest


def test_overload_makes_senders_wait_and_drops_nothing(start, chips):
    _, client = start("most_waiting=2", "quota_mb=2")
    assert [ack.status for ack in client.send(chips(60))] == ["stored"] * 60
    assert len({record.id for record in results(client, 60)}) == 60
    assert client.status().since_start["busy"] > 0
    assert client.status().used_mb <= 2.1


def test_a_full_disk_refuses_new_chips_and_then_recovers(start, chips):
    daemon, client = start()
    list(client.send(chips(20)))
    unlimited = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (20_000, unlimited[1]))
    client.post(client.encode(chips(1, first=20)[0])[1])
    assert eventually(lambda: [r for r in client.replies(1) if r.id == "c20"])[0].status == "full"
    assert client.status().state == "full"
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, unlimited)
    assert [ack.status for ack in client.send(chips(1, first=20))] == ["stored"]
    assert [record.id for record in results(client, 21)] == [f"c{n}" for n in range(21)]


def test_bad_messages_get_a_reason_and_an_oversized_one_costs_only_its_connection(start, chips):
    _, client = start()
    good = client.encode(chips(1)[0])[1]
    client.status()
    for message, reason in [
        (good[:-8], "131,072 bytes, not 131,064"),
        (b"hello there", "must begin with ESW"),
        (good.replace(b'"rows":128', b'"rowz":128'), "rowz"),
        (good.replace(b"ESW\1", b"ESW\2"), "version 2"),
    ]:
        client.post(message)
        assert reason in eventually(lambda: list(client.replies(1)))[0].detail
    client.post(good.ljust(wire.MAX_MESSAGE_BYTES + 1))
    too_large, empty = (
        Chip(np.zeros((2049, 2048), "c8"), id="large"),
        Chip(np.full((9, 9), np.nan), id="nan"),
    )
    assert [ack.status for ack in client.send([too_large, empty])] == ["refused", "stored"]
    assert [(record.id, "NaN" in record.error) for record in results(client, 1)] == [("nan", True)]


def test_models_change_while_running_and_bad_ones_change_nothing(
    start, state, chips, fleet, rng, gallery
):
    daemon, client = start()
    list(client.send(Chip(fleet.chip("stranger", rng), id=f"new{n}") for n in range(3)))
    assert "novelty" in (changed := client.enroll(["new0", "new1", "new2"], "novelty")).classes
    broken = shutil.copytree(SHIPPED, state / "broken")
    (broken / "judge.onnx").write_bytes(b"")
    for attempt, reason in [
        (lambda: client.reload(gallery=broken / "judge.onnx"), "not a gallery"),
        (lambda: client.reload(bundle=broken), "judge.onnx is damaged"),
        (lambda: client.enroll(["nobody"], "x"), "no such chip"),
    ]:
        with pytest.raises(InputError, match=reason):
            attempt()
    command("reload", "--bundle", SHIPPED, "--address", client.endpoint.address)
    daemon.kill()
    daemon.start()
    list(client.send(chips(1)))
    assert [record.gallery for record in results(client, 4)] == [gallery.id] * 3 + [changed.gallery]
    changes = lines(command("log", state, "--replay"))
    assert {(change["id"], change["after"]["label"]) for change in changes} >= {("new0", "novelty")}


def test_a_half_written_file_waits_and_a_bad_one_gets_a_result(start, state, fleet, rng):
    incoming = state / "in"
    _, client = start(f"watch.folder={incoming}", "watch.settle_s=0.1", "watch.give_up_s=4")
    np.save(state / "whole.npy", fleet.chip("dozer", rng))
    content = (state / "whole.npy").read_bytes()
    (incoming / "bad.npy").write_bytes(b"junk")
    (incoming / "a.npy").write_bytes(content[:5000])
    time.sleep(0.8)
    assert client.status().received == 0
    (incoming / "a.npy").write_bytes(content)
    good, bad = sorted(results(client, 2), key=lambda record: record.id)
    assert (good.nearest, "not a picture" in bad.error) == ("dozer", True)
    assert sorted(path.name for path in incoming.iterdir()) == ["a.npy", "bad.npy"]


def test_strips_give_contacts_and_the_log_merges_a_second_pass(start, state, fleet, rng):
    _, client = start()
    strip, planted = fleet.strip(1, rng)
    vehicle = Navigation(latitude=50, longitude=-4, heading_deg=0, altitude_m=100)
    first = Chip(
        strip,
        id="one",
        pixel_spacing=0.2,
        geometry=SideLooking(side="port", range_m=400, navigation=vehicle),
    )
    list(client.send([first, replace(first, id="two")], detect=True))
    assert [record.contacts for record in results(client, 8)] == [
        None,
        None,
        None,
        len(planted),
    ] * 2
    assert len(lines(command("log", state))) == 8
    command("log", state, "--csv", state / "o.csv", "--geojson", state / "o.geojson")
    assert [
        row["sightings"]
        for row in csv.DictReader((state / "o.csv").read_text("utf-8-sig").splitlines())
    ] == ["2"] * 3
    assert all(
        f["geometry"]["coordinates"][0] < -4
        for f in json.loads((state / "o.geojson").read_text())["features"]
    )


def test_the_send_command_prints_results_again_without_processing_again(start, state, fleet, rng):
    _, client = start()
    np.save(state / "a.npy", fleet.chip("lorry", rng))
    call = ("send", state / "a.npy", state / "missing.npy", "--address", client.endpoint.address)
    first, again = (lines(command(*call, status=1)) for _ in range(2))
    assert first == again
    assert ("no such file" in first[0]["error"], first[1]["nearest"], client.status().results) == (
        True,
        "lorry",
        1,
    )


def test_it_starts_with_no_settings_tells_systemd_and_stops_cleanly(state):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(state / "notify"))
        systemd.settimeout(120)
        env = os.environ | {
            "XDG_STATE_HOME": str(state),
            "NOTIFY_SOCKET": str(state / "notify"),
            "WATCHDOG_USEC": "200000",
        }
        with subprocess.Popen(
            [sys.executable, "-m", "echosight", "serve"], env=env, stderr=subprocess.PIPE
        ) as daemon:
            try:
                assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
                assert "ok" in command("status", env=env).stdout
            finally:
                daemon.terminate()
            events = [json.loads(line)["event"] for line in daemon.stderr]
    assert (daemon.returncode, events[-2:]) == (0, ["ready", "stopped"])


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("quota = 5", "`quota`"),
        ("[sensor]\nrange_direction = 'north'", "sensor.range_direction"),
        ("address = 'tcp://127.0.0.1:5599'", "CURVE keys"),
        ("gallery = 'absent.gallery'", "absent.gallery"),
    ],
)
def test_a_wrong_profile_is_named_at_start(state, text, named):
    (state / "p.toml").write_text(text)
    assert named in command("serve", state / "p.toml", "--folder", state, status=2).stderr


def test_tcp_admits_only_clients_with_the_keys(state, chips):
    from echosight_firmware_bridge.hil.daemon_process import DaemonProcess

    command("keys", state / "keys")
    assert (state / "keys/server.key_secret").stat().st_mode & 0o077 == 0
    assert "already" in command("keys", state / "keys", status=2).stderr
    make_keys(state / "other")
    shutil.copy(state / "keys/server.key", state / "other")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    with DaemonProcess(state, [f"address={address}", f"keys={state / 'keys'}"]):
        with Client(address, state / "keys", timeout_s=120) as client:
            assert [ack.status for ack in client.send(chips(1))] == ["stored"]
            assert results(client, 1)[0].id == "c0"
        with (
            Client(address, state / "other", timeout_s=1) as stranger,
            pytest.raises(NoAnswerError),
        ):
            stranger.status()


def test_the_c_example_sends_a_chip_and_decodes_its_contact(start, state, gallery):
    _, client = start()
    source = ROOT / "firmware_bridge/c/send_chip.c"
    subprocess.run(
        ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", source, "-lzmq", "-o", state / "send"],
        check=True,
    )
    printed = subprocess.check_output(
        [state / "send", client.endpoint.address, "from C"], text=True, timeout=60
    )
    [record] = results(client, 1)
    # 50 m of slant range from 30 m up is 40 m to the east, on the equator.
    assert record.position.longitude == pytest.approx(10 + 40 / 111_319.5, abs=2e-6)
    assert f" {record.position.longitude:.7f}, class {class_code(record.nearest)}," in printed

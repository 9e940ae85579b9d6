"""A real daemon, and the ways in which it could lose something or be stopped."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import zmq
from support import command, eventually, lines

from echosight import Chip, Client, InputError, Navigation, SideLooking
from echosight_firmware_bridge import wire
from echosight_firmware_bridge.client import NoAnswerError
from echosight_firmware_bridge.contact import Contact
from echosight_firmware_bridge.endpoints import make_keys
from echosight_firmware_bridge.hil.daemon_process import DaemonProcess
from echosight_runtime.daemon.health import LinkStates
from echosight_runtime.daemon.mission_log import MissionLog
from echosight_runtime.data.swath import Pose, Swath


def results(client, count, after=0):
    return list(islice(client.subscribe(after), count))


def watching(folder):
    return f"watch.folder={folder}", "watch.settle_s=0.1", "watch.give_up_s=0.3"


def settled(client):
    """Waits until the watcher has looked at every file, and every chip has its result."""

    def is_idle():
        health = client.status()
        return health.links["watch"].figures["files_pending"] == health.waiting == 0

    eventually(lambda: "watch" in client.status().links and is_idle())


def peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_chip_is_synced_before_it_is_acknowledged_and_a_result_before_it_is_sent(
    start, state, chips
):
    daemon, client = start()
    calls = "trace=pwrite64,fsync,fdatasync,sendto"
    tracing = ["strace", "-fy", "-s", "17000", "-e", calls, "-o", state / "trace"]
    with subprocess.Popen([*tracing, "-p", str(daemon.process.pid)], stderr=subprocess.PIPE) as spy:
        try:
            if b"attached" not in spy.stderr.readline():
                pytest.skip("this user may not trace processes")
            for number in range(3):
                list(client.send(chips(1, first=number)))
                results(client, 1, after=number)
        finally:
            spy.terminate()
    trace = (state / "trace").read_text().replace('\\"', '"').splitlines()

    def first(pattern, after=0):
        return next(n for n, line in enumerate(trace) if n > after and re.search(pattern, line))

    pixels = -1
    for number in range(3):
        pixels = first(r"pwrite64.*\.pixels/1>", pixels)
        named = first(f'pwrite64.*-wal>.*"id":"c{number}","rows"', -1)
        assert first(r"fdatasync\(.*\.pixels/1>", pixels) < named
        for stored, sent in [
            (f'"id":"c{number}","rows"', f'"stored","id":"c{number}"'),
            (f'"id":"c{number}","source"',) * 2,
        ]:
            written = first(f"pwrite64.*-wal>.*{stored}", -1)
            assert first(r"f(data)?sync\(.*-wal>", written) < first(f"sendto.*{sent}")


def test_a_state_folder_inside_the_watched_one_keeps_its_locks(start, state, chips):
    (state / "link.npy").symlink_to(state / "mission.sqlite")
    daemon, client = start(*watching(state))
    list(client.send(chips(5)))
    settled(client)
    with pytest.raises(InputError, match="not a gallery"):
        client.reload(gallery=state / "mission.sqlite")
    # With no lock held against it, this reader would fold the write-ahead file in and delete it.
    reader = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('SELECT * FROM notes')"
    subprocess.run([sys.executable, "-c", reader, state / "mission.sqlite"], check=True)
    assert (state / "mission.sqlite-wal").exists()
    list(client.send(chips(2, first=5)))
    daemon.kill()
    daemon.start()
    settled(client)
    assert [record.id for record in client.results()] == [f"c{n}" for n in range(7)]


def test_no_watched_file_stops_the_rest_is_missed_or_is_taken_twice(start, state, fleet, rng):
    (incoming := state / "in").mkdir()
    os.mkfifo(incoming / "a-pipe.npy")
    np.save(incoming / "b.npy", fleet.chip("dozer", rng))
    os.mkfifo(incoming / "b.npy.json")
    (incoming / "b-loop.npy").symlink_to(incoming / "b-loop.npy")
    np.save(incoming / "c-dated.npy", fleet.chip("dozer", rng))
    (incoming / "c-dated.npy.json").write_text('{"time": -2208988800}')
    np.save(path := incoming / "d.npy", fleet.chip("dozer", rng))
    daemon, client = start(*watching(incoming))
    records = {Path(record.source).name: record for record in results(client, 3)}
    assert "pipe" in records["b.npy"].error
    assert "time" in records["c-dated.npy"].error
    assert records["d.npy"].nearest == "dozer"

    client.start_mission()
    before = path.stat()
    np.save(state / "other.npy", fleet.chip("lorry", rng))
    os.utime(state / "other.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    (state / "other.npy").replace(path)
    assert results(client, 1, after=3)[0].nearest == "lorry"

    client.start_mission()
    daemon.kill()
    path.chmod(0o600)  # which changes nothing that matters
    daemon.start()
    settled(client)
    assert client.status().results == 4
    shutil.rmtree(incoming)
    eventually(lambda: client.status().state == "degraded")
    shown = command("status", "--address", client.endpoint.address).stdout
    assert re.search("watch +NOT OK: cannot list", shown)


def test_a_link_that_says_nothing_more_is_shown_as_stuck(monkeypatch, caplog):
    links = LinkStates()
    for age_s in (1, 2):
        links.report("radio", False, "no fix", fix_age_s=age_s)
    assert [record.facts["detail"] for record in caplog.records] == ["no fix"]
    assert links.now()["radio"].figures == {"fix_age_s": 2}
    links.report("radio", True, "up")
    monkeypatch.setattr("echosight_runtime.daemon.health.STUCK_S", -1)
    assert (links.now()["radio"].ok, links.now()["radio"].detail) == (False, "stuck")


def test_a_subscriber_and_the_field_examples_outlast_a_destroyed_log(start, state, chips):
    daemon, client = start()
    feed = client.subscribe()
    list(client.send(chips(3)))
    assert [record.sequence for record in islice(feed, 3)] == [1, 2, 3]
    client.enroll(["c0"], "novelty")
    daemon.kill()
    for path in state.glob("mission.sqlite-*"):
        path.unlink()
    (state / "mission.sqlite").write_bytes(junk := b"junk" * 9999)
    daemon.start()
    list(client.send(chips(1, first=3)))
    assert next(feed).id == "c3"
    health = client.status()
    assert "novelty" in health.classes
    assert "set aside in" in health.warnings[0]
    assert (state / "damaged-1/mission.sqlite").read_bytes() == junk


def test_a_client_neither_invents_a_silence_nor_waits_through_a_real_one(start, chips, monkeypatch):
    daemon, client = start()
    poses = [Pose(n / 7, 51 + n / 7e5, -1 - n / 7e5, 1 / 7, 3, 9, 9) for n in range(2000)]
    line = Chip(np.ones((16000, 8), "u1"), id="line", geometry=Swath(pixel_m=0.1, poses=poses))
    [ack] = client.send([line], detect=True)
    assert "send it in parts" in ack.detail

    def then_a_quiet_hour():
        yield from chips(1)
        clock = SimpleNamespace(monotonic=lambda: time.monotonic() + 3600)
        monkeypatch.setattr("echosight_firmware_bridge.client.time", clock)

    assert [ack.status for ack in client.send(then_a_quiet_hour())] == ["stored"]

    def post_and_crash(message):
        if b'"mission"' not in message:
            return Client.post(client, message)
        daemon.kill()
        return True

    monkeypatch.setattr(client, "post", post_and_crash)
    monkeypatch.setattr("echosight_firmware_bridge.client.CHANGE_TIMEOUT_S", 20)
    with pytest.raises(NoAnswerError, match="stopped before it answered"):
        client.start_mission()


def test_an_address_in_use_is_never_taken_over(start, state):
    _, client = start()
    (state / "notes").write_text("mine")
    for address, reason in [
        (client.endpoint.address, "another daemon is listening"),
        (f"ipc://{state / 'notes'}", "is not a socket"),
    ]:
        refused = command("serve", "--folder", state / "2", f"--set=address={address}", status=2)
        assert reason in refused.stderr
    assert (client.status().state, (state / "notes").read_text()) == ("ok", "mine")


def test_the_local_socket_holds_one_frame_and_serves_every_kind_of_zeromq_peer(start):
    daemon, client = start()
    before, frame = peak_mb(daemon.process), bytes(20 * 2**20)
    client.status()
    client.socket.send_multipart([frame] * 30, copy=False)
    assert "one frame" in eventually(lambda: list(client.replies(1)))[0].detail
    assert peak_mb(daemon.process) < before + 60
    with socket.socket(socket.AF_UNIX) as stranger:
        stranger.connect(client.endpoint.address.removeprefix("ipc://"))
        stranger.sendall(b"GET / HTTP/1.1\r\n" * 9)
    with zmq.Context() as context, context.socket(zmq.REQ) as plain:
        plain.linger, plain.rcvtimeo, plain.heartbeat_ivl = 0, 60_000, 5
        plain.heartbeat_timeout = 60_000
        plain.connect(client.endpoint.address)
        for number in range(200):
            plain.send(wire.encode(wire.Status(request=number)))
            assert wire.decode_reply(plain.recv()).request == number


def test_a_socket_with_keys_hangs_up_on_a_message_past_the_limit(state):
    make_keys(state / "keys")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    with (
        DaemonProcess(state, [f"address={address}", f"keys={state / 'keys'}"]) as daemon,
        Client(address, state / "keys", timeout_s=120) as client,
    ):
        large = [Chip(np.zeros((2048, 4096), "f4"), id=str(n), scale="power") for n in range(3)]
        client.status()
        before = peak_mb(daemon.process)
        with client.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as hang_ups:
            client.socket.send_multipart([bytes(20 * 2**20)] * 30, copy=False)
            assert hang_ups.poll(60_000)
            assert peak_mb(daemon.process) < before + 300
            hang_ups.recv_multipart()
            assert [ack.status for ack in client.send(large)] == ["stored"] * 3
            assert not hang_ups.poll(0)
            client.socket.disable_monitor()


def test_send_never_gives_a_stale_answer_and_examples_are_no_contacts(start, state, fleet, rng):
    _, client = start()
    np.save(path := state / "a.npy", fleet.chip("stranger", rng))

    def send(*options):
        return lines(command("send", path, "--address", client.endpoint.address, *options))[-1]

    first, corrected, strip = send(), send("--range-direction", "left"), send("--detect")
    assert [each["focus"]["azimuth_axis"] for each in (first, corrected)] == [1, 0]
    assert "contacts" in strip
    with client.subscriber(b"contact") as feed:
        feed.poll(100)  # which lets ZeroMQ send the subscription
        example = send("--label", "crate")
        named = send()
        assert feed.poll(20_000)
        assert Contact.unpack(feed.recv_multipart()[1]).sequence == named["sequence"]
    assert (example["is_example"], named["nearest"]) == (True, "crate")
    with MissionLog.open(state) as log:
        assert example["id"] not in [record.id for record in log.sightings()]

    Path(f"{path}.json").write_text(json.dumps({"id": "mine"}))
    assert send()["mission"] == "1"
    Path(f"{path}.json").write_text(json.dumps({"id": "mine", "time": 9}))
    [late] = lines(command("send", path, "--address", client.endpoint.address, status=1))
    assert "already used for another time" in late["error"]
    Path(f"{path}.json").write_text(json.dumps({"id": "mine"}))
    np.save(twin := state / "b.npy", fleet.chip("dozer", rng))
    shutil.copy(f"{path}.json", f"{twin}.json")
    again = command("send", path, twin, "--address", client.endpoint.address, status=1)
    assert "1 of these results were stored earlier" in again.stderr
    assert {line["source"]: "error" in line for line in lines(again)} == {
        str(path): False,
        str(twin): True,
    }
    Path(f"{twin}.json").write_text(json.dumps({"id": "taught"}))
    twice = [
        ("send", twin, *how, "--address", client.endpoint.address) for how in (["--label=x"], [])
    ]
    assert [lines(command(*call))[0].get("is_example") for call in twice] == [True, None]
    client.enroll(["mine"], "box")
    assert "dive" in command("mission", "dive", "--address", client.endpoint.address).stdout
    assert (send()["mission"], send()["nearest"]) == ("dive", "box")


def test_numpy_scalars_and_a_profiles_geometry_reach_the_result(start, fleet, rng):
    _, client = start("sensor.geometry.side=both", "sensor.geometry.mounting.forward_m=111.2")
    zero = np.float32(0)
    vehicle = Navigation(latitude=zero, longitude=zero, heading_deg=zero, altitude_m=np.int64(30))
    chip = Chip(
        fleet.chip("dozer", rng),
        id=np.int64(5),
        time=np.float64(9),
        pixel_spacing=np.float32(0.2),
        geometry=SideLooking(side="starboard", range_m=np.float32(50), navigation=vehicle),
    )
    nameless, sent = client.send([Chip(chip.image), chip], detect=np.False_)
    assert (nameless.status, sent.status) == ("refused", "stored")
    [record] = results(client, 1, after=np.int64(0))
    assert (record.id, record.time) == ("5", 9)
    assert record.position.latitude == pytest.approx(0.001, abs=1e-4)
    assert "7" in client.enroll([np.int64(5)], np.int64(7)).classes


WARMTH = """
import gc, sys
import numpy as np
from numba.core.dispatcher import Dispatcher
from echosight import Chip, Gallery
from echosight.opening import open_chain
from echosight_runtime.daemon.models import Detector, Models, Sensor, Submission, open_checked
from echosight_runtime.daemon.warm_up import warm_up
from echosight_simulation.survey import Fleet

def loaded():
    kernels = [each for each in gc.get_objects() if isinstance(each, Dispatcher)]
    return {*sys.modules, *(f"{each} {types}" for each in kernels for types in each.signatures)}

fleet, rng = Fleet(), np.random.default_rng(0)
chip, strip = fleet.chip("dozer", rng, 2), fleet.strip(2, rng)[0]
models = Models(open_checked(open_chain, None), Gallery.load(sys.argv[1]), Sensor(), Detector())
warm_up(models)
warm = loaded()
for image, detect in [(chip, False), (abs(chip), False), (strip, True), (abs(strip), True)]:
    for turned, direction in [(image, "up"), (image[:, ::-1], "up"), (image.T, "left")]:
        models.records([Submission.of(Chip(turned, id="a", range_direction=direction), detect)])
print(*loaded() - warm, end="")
"""


def test_once_it_is_warm_no_chip_or_strip_waits_for_a_kernel_or_an_import(gallery_file):
    assert subprocess.check_output([sys.executable, "-c", WARMTH, gallery_file], text=True) == ""

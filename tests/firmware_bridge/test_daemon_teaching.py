"""Teaching a running daemon, and describing its sensor."""

import numpy as np
import pytest
from PIL import Image
from support import as_bytes, command, eventually, lines

import echosight_configs
from echosight import Chip, InputError
from echosight_firmware_bridge import wire
from echosight_firmware_bridge.serving import Profile
from echosight_runtime.daemon.mission_log import MissionLog
from echosight_runtime.daemon.models import Models
from echosight_runtime.daemon.submission import Submission, with_defaults
from echosight_runtime.data.chip import Sensor
from echosight_runtime.detection.scene import Detector
from echosight_runtime.settings import load_settings


def searched(client, image, identity):
    after = client.status().results
    list(client.send([Chip(image, id=identity)], detect=True))
    eventually(lambda: not client.status().waiting)
    return [record for record in client.results(after) if record.detection]


def test_boxes_and_background_are_taught_mid_mission_and_outlive_a_kill(start, state, fleet, rng):
    daemon, client = start()
    image = as_bytes(fleet.strip(1, rng)[0])
    wanted, *unwanted = before = searched(client, image, "before")
    assert unwanted
    (left, top, right, bottom), (rows, columns) = wanted.detection.box, image.shape
    middle_and_size = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
    Image.fromarray(image).save(scene := state / "scene.png")
    (state / "classes.txt").write_text("crate\n")
    shares = np.divide(middle_and_size, [columns, rows] * 2)
    (state / "scene.txt").write_text(" ".join(map(str, [0, *shares])))
    printed = lines(command("send", scene, "--boxes", "--address", client.endpoint.address))
    assert all(record["is_example"] for record in printed)
    daemon.kill()
    daemon.start()

    after = searched(client, image, "after")
    best = max(after, key=lambda record: record.detection.score)
    assert (best.nearest, best.detection.box) == (
        "crate",
        pytest.approx(wanted.detection.box, abs=4),
    )
    assert sum(r.detection.score for r in after) < sum(r.detection.score for r in before) - 0.3

    # The detector now numbers this strip's objects otherwise, but an id keeps its meaning.
    client.enroll([unwanted[-1].id], "drum")
    row, column = round(unwanted[-1].detection.row), round(unwanted[-1].detection.column)
    around = np.pad(image, 64, "reflect")[row : row + 128, column : column + 128]
    list(client.send([Chip(around, id="chip")]))
    assert next(r for r in client.subscribe() if r.id == "chip").nearest == "drum"
    with pytest.raises(InputError, match="outside its picture"):
        client.enroll_boxes(["before"], [[(np.float32(9000), 0, 9010, 10, "crate")]])
    with MissionLog.open(state) as log:
        assert {"crate", "drum"} < set(log.gallery().classes)


def test_the_sonar_profile_and_send_can_say_that_a_strip_has_two_sides(start, state, fleet, rng):
    profile = load_settings(echosight_configs.find("daemon", "sonar-auv"), Profile)
    header = with_defaults(Submission.of(Chip(np.eye(9), id="a")).header, profile.sensor)
    assert (header.geometry.side, header.range_direction) == ("both", "right")

    _, client = start()
    images = [fleet.chip(name, rng) for name in ("dozer", "lorry")]  # their shadows point up
    to_starboard, to_port = np.rot90(np.abs(images[0]), -1), np.rot90(np.abs(images[1]), 1)
    np.save(state / "strip.npy", np.hstack([to_port, to_starboard]))
    options = "--detect", "--range-direction=right", "--set=geometry.side=both"
    *found, _ = lines(
        command("send", state / "strip.npy", *options, "--address", client.endpoint.address)
    )
    found.sort(key=lambda record: record["detection"]["column"])
    assert [record["nearest"] for record in found] == ["lorry", "dozer"]


def test_a_picture_that_seems_inverted_is_refused_by_the_daemon_as_by_run(pipeline, fleet, rng):
    chip = Chip(255 - as_bytes(fleet.chip("dozer", rng)), id="a", seems_inverted=True)
    sent = [Submission.of(chip, detect) for detect in (False, True)]
    received = [wire.decode_request(wire.encode(each.header, each.pixels)) for each in sent]
    answers = Models(pipeline.chain, None, Sensor(), Detector()).records(received)
    assert ["--echoes dark" in record.error for [record] in answers] == [True, True]

from xml.etree import ElementTree

import pytest
from msgspec.structs import replace
from support import command

import echosight_configs
from echosight_firmware_bridge.hil.checks import judge
from echosight_firmware_bridge.hil.player import Observations, Trace
from echosight_firmware_bridge.hil.scenario import Limits, Scenario
from echosight_firmware_bridge.hil.vehicle import Vehicle
from echosight_firmware_bridge.serving import Profile
from echosight_runtime.data.chip import Sensor
from echosight_runtime.data.records import result_record
from echosight_runtime.settings import load_settings

EVERY_FAULT = """
chips = 150
rate_hz = 25
faults = [
    { kind = "corrupt", at_s = 0.3, amount = 5 },
    { kind = "oversized", at_s = 0.6 },
    { kind = "clock-jump", at_s = 1, amount = -3600 },
    { kind = "link-loss", at_s = 2, amount = 0.5 },
    { kind = "burst", at_s = 3, amount = 50 },
    { kind = "kill", at_s = 3.05 },
]
limits = { deadline_ms = 30000 }
"""


def failures(folder):
    suite = ElementTree.parse(folder / "junit.xml").getroot()
    return [case.get("name") for case in suite if case.find("failure") is not None]


@pytest.mark.parametrize(
    ("kind", "record"), [("scenarios", Scenario), ("daemon", Profile), ("sensors", Sensor)]
)
def test_every_shipped_file_is_valid(kind, record):
    loaded = [
        load_settings(echosight_configs.find(kind, name), record)
        for name in echosight_configs.names(kind)
    ]
    assert len(loaded) > 1


def test_the_daemon_comes_through_every_fault(tmp_path):
    (tmp_path / "all.toml").write_text(EVERY_FAULT)
    command("hil", tmp_path / "all.toml", "--out", tmp_path)
    assert failures(tmp_path) == []
    assert (tmp_path / "report.html").read_text().count("<circle") == 150
    assert (tmp_path / "daemon.log").read_text().count('"ready"') == 2


def test_a_target_keeps_its_gallery_and_a_missed_deadline_fails_the_run(start, tmp_path):
    _, client = start()
    call = ["hil", "steady", "--target", client.endpoint.address, "--out", tmp_path]
    call += ["--set=chips=10", "--set=faults=[]", "--set=limits.deadline_ms=0.01"]
    assert "another gallery" in command(*call, status=2).stderr
    client.reload(tmp_path / "scenario.gallery")
    command(*call, status=1)
    assert failures(tmp_path) == ["deadline"]


def test_real_chips_are_replayed_from_a_folder(data, tmp_path):
    command(
        "hil",
        "recorded",
        "--data",
        data,
        "--out",
        tmp_path,
        "--set=chips=100",
        "--set=limits.deadline_ms=30000",
    )
    assert failures(tmp_path) == []


def alter(trace, **changes):
    trace.records[0] = replace(trace.records[0], **changes)


SABOTAGE = {
    "deadline": lambda seen: setattr(seen.traces[0], "answered_s", 9),
    "loss": lambda seen: seen.traces.pop(),
    "duplicates": lambda seen: seen.traces[0].records.append(seen.traces[0].records[0]),
    "bad messages": lambda seen: setattr(seen, "bad_accepted", 1),
    "times": lambda seen: alter(seen.traces[0], time=1),
    "accuracy": lambda seen: [
        object.__setattr__(trace.sent, "label", "other") for trace in seen.traces
    ],
    "agreement": lambda seen: alter(
        seen.traces[0],
        focus=replace(f := seen.traces[0].records[0].focus, rounds=int(not f.rounds)),
    ),
    "positions to port": lambda seen: alter(
        seen.traces[0], position=seen.traces[1].records[0].position
    ),
    "positions to starboard": lambda seen: alter(seen.traces[1], position=None),
}


@pytest.mark.parametrize("check", SABOTAGE)
def test_each_check_fails_when_it_should_and_only_then(pipeline, gallery, tmp_path, check):
    vehicle = Vehicle(Scenario(chips=6, shots=1), tmp_path)
    passes = [vehicle.passing(index, str(index), 100) for index in range(6)]
    local = pipeline.process([each.chip for each in passes], gallery)
    records = [
        result_record(each.chip, result, "", "") for each, result in zip(passes, local, strict=True)
    ]
    seen = Observations(
        [
            Trace(each, 0, answered_s=0.01, records=[r])
            for each, r in zip(passes, records, strict=True)
        ]
    )
    SABOTAGE[check](seen)
    verdicts = judge(seen, local, Limits(), 6)
    assert [each.name for each in verdicts if not each.passed] == [check]
    assert {each.name for each in verdicts} == set(SABOTAGE)

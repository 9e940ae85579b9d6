from xml.etree import ElementTree

import pytest
from msgspec.structs import replace
from support import command

import echosight_configs
from echosight_firmware_bridge.hil.checks import judge
from echosight_firmware_bridge.hil.player import Observations, Trace
from echosight_firmware_bridge.hil.reports import MAX_POINTS, write_reports
from echosight_firmware_bridge.hil.scenario import Fault, Limits, Scenario, SideScan
from echosight_firmware_bridge.hil.side_scan import Line, judge_line
from echosight_firmware_bridge.hil.vehicle import Vehicle
from echosight_firmware_bridge.serving import Profile
from echosight_runtime.data.chip import Detection, Sensor
from echosight_runtime.data.records import Record, result_record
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


def test_the_report_keeps_a_lone_spike_and_gives_times_sizes_and_limits(tmp_path):
    scenario = Scenario(chips=2, shots=1, faults=[Fault(kind="burst", at_s=70, amount=60)])
    sent = Vehicle(scenario, tmp_path).passing(0, "a<b", 0)
    traces = [Trace(sent, n / 100, answered_s=n / 100 + 0.01) for n in range(30_000)]
    traces[12_345].answered_s += 2
    write_reports("long", scenario, Observations(traces), None, [], tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert page.count("<circle") <= MAX_POINTS
    assert page.count('<circle class="late"') == 1
    assert "<td>a&lt;b</td><td>123.45 s</td><td>2010.0 ms</td><td>250 ms</td>" in page
    assert "A burst of 60 chips at 70 s" in page
    assert ">250 s</text>" in page


LINE_SABOTAGE = {
    "strips": lambda records: [*records, records[0]],
    "contacts": lambda records: [*records, records[1]],
    "false contacts": lambda records: [*records, *2 * [replace(records[1], position=None)]],
    "contact positions": lambda records: [
        *records[:-1],
        replace(records[-1], position=records[-1].position.moved(0.6, 0)),
    ],
    "contact heights": lambda records: [
        *records[:-1],
        replace(records[-1], detection=replace(records[-1].detection, height_m=None)),
    ],
}


@pytest.mark.parametrize("check", LINE_SABOTAGE)
def test_each_check_of_a_side_scan_line_fails_when_it_should_and_only_then(check):
    line = Line.simulated(SideScan(duration_s=20, objects=2), 0)
    records = [Record(1, "strip", "", contacts=2)] + [
        Record(
            1,
            body.name,
            "",
            position=truth,
            detection=Detection(0, 0, 1, 1, 0, height_m=body.height_m),
        )
        for body, truth in zip(line.bodies, line.truths, strict=True)
    ]
    verdicts = judge_line(line, LINE_SABOTAGE[check](records), Limits())
    assert [each.name for each in verdicts if not each.passed] == [check]
    assert {each.name for each in verdicts} == set(LINE_SABOTAGE)


def test_pings_come_through_a_lost_link_and_a_kill_to_contacts_in_their_places(tmp_path):
    command("hil", "sonar", "--out", tmp_path)
    assert failures(tmp_path) == []
    assert "15 of 15 objects found" in (tmp_path / "report.html").read_text()

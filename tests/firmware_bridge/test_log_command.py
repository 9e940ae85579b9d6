import csv
import json
import re
import shutil
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from support import ROOT, command, lines

from echosight import Chip, Gallery, Navigation, SideLooking
from echosight_runtime.data.chip import Metadata


@pytest.fixture
def released(tmp_path):
    """A mission that 0.1.0 logged: six chips, two examples of `crate`, and a strip."""
    (tmp_path / "st").mkdir()
    shutil.copy(ROOT / "tests/frozen/mission-1/mission.sqlite", tmp_path / "st")
    return tmp_path / "st"


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def page_data(path):
    return json.loads(re.search(r'id="data".*?>(.*?)</script>', path.read_text("utf-8"))[1])


@pytest.mark.parametrize("option", ["--csv", "--geojson", "--save-gallery"])
def test_nothing_is_written_over_the_log_or_another_file(released, option):
    (released / "notes").write_text("mine")
    before = (released / "mission.sqlite").read_bytes()
    for name in ("mission.sqlite", "mission.sqlite-wal", "notes"):
        command("log", released, option, released / name, status=2)
    assert (released / "mission.sqlite").read_bytes() == before
    assert (released / "notes").read_text() == "mine"


def test_a_released_log_gives_a_report_and_its_gallery(released, tmp_path):
    for _ in range(2):
        command("log", released, "--out", "o", "--save-gallery", "g", "--csv", "c", cwd=tmp_path)
    assert Gallery.load(tmp_path / "g").classes["crate"] == 2
    assert table(tmp_path / "c") == table(tmp_path / "o/results.csv")
    assert [row["id"].split("/")[0][:5] for row in table(tmp_path / "c")] == [
        *["queri"] * 6,
        *["strip"] * 4,
    ]
    shown = page_data(tmp_path / "o/report.html")
    assert all(contact["card"]["before"] for contact in shown["contacts"])
    assert [scene["finest"] for scene in shown["scenes"]] == [0]


def test_a_released_log_is_listed_as_it_was_then(released):
    assert (
        command("log", released).stdout == (ROOT / "tests/frozen/mission-1/log.jsonl").read_text()
    )


def test_a_replay_changes_no_more_than_it_ran(released, gallery_file):
    done = command("log", released, "--gallery", gallery_file)
    replayed, changed = map(int, re.search(r"(\d+) replayed, of which (\d+)", done.stderr).groups())
    assert replayed == 9
    assert changed == len({line["id"].split("@")[0] for line in lines(done)})


def test_the_log_gives_the_files_that_a_run_would(start, state, fleet, rng, gallery_file, tmp_path):
    _, client = start()
    vehicle = Navigation(latitude=50, longitude=-4, heading_deg=0, altitude_m=100)
    geometry = SideLooking(side="port", range_m=400, navigation=vehicle)
    first = Chip(fleet.strip(1, rng)[0], id="one", pixel_spacing=0.2, geometry=geometry)
    strips = [first, replace(first, id="two")]
    for strip in strips:
        np.save(tmp_path / f"{strip.id}.npy", strip.image)
        (tmp_path / f"{strip.id}.npy.json").write_bytes(msgspec.json.encode(Metadata.of(strip)))
    list(client.send(strips, detect=True))
    next(record for record in client.subscribe(0) if record.id == "two")
    command("log", state, "--out", tmp_path / "log")
    command(
        "run",
        "one.npy",
        "two.npy",
        "--detect",
        "--gallery",
        gallery_file,
        "--out",
        "run",
        cwd=tmp_path,
    )

    def told(folder):
        apart = {"source": "", "mission": ""}
        coverage = json.loads((folder / "coverage.geojson").read_text())["features"]
        return (
            sorted(path.name for path in folder.glob("[a-z]*")),
            [row | apart for row in table(folder / "results.csv")],
            [(each["geometry"], each["properties"] | apart) for each in coverage],
        )

    assert told(tmp_path / "log") == told(tmp_path / "run")
    assert [row["sightings"] for row in table(tmp_path / "log/results.csv")] == ["2"] * 3

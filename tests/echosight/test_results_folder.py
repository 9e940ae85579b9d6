import csv
import io
import json
import os
import resource
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from sonar_support import simulated
from support import command, lines, points

from echosight import Chip, Position
from echosight.batch.inputs import Reading
from echosight.batch.run import Run
from echosight.report import page
from echosight.report.scenes import view_of
from echosight.report.tiles import TILE_PX, level_count, scene_tiles
from echosight_runtime.data.swath import Pose, Swath
from echosight_runtime.detection.scene import Detector
from echosight_runtime.files.names import DistinctNames
from echosight_simulation.xtf_writer import write_xtf

KML = {"k": "http://www.opengis.net/kml/2.2"}


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def features(path):
    return json.loads(path.read_text())["features"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[a-z]*")}


def test_overlapping_lines_give_one_contact_list_and_prove_their_coverage(
    tmp_path, write_line, gallery_file
):
    planted = write_line(tmp_path / "in/a.npy")
    write_line(tmp_path / "in/b & <c>.npy", east_m=2)
    write_line(tmp_path / "in/bare.npy", east_m=500, boxed=slice(0))
    (tmp_path / "in/damaged.npy").write_bytes(b"\x93NUMPY")
    done = command(
        "run", "in", "--boxes", "--gallery", gallery_file, "--out", "o", cwd=tmp_path, status=1
    )
    assert "3 of 4 files done, with 18 results; 1 failed" in done.stderr
    assert (tmp_path / "o/results.jsonl").read_text() == done.stdout
    *contacts, failed = table(tmp_path / "o/results.csv")
    assert [row["sightings"] for row in contacts] == ["2"] * len(planted)
    assert failed["source"] == "in/damaged.npy"

    one, other = (Position(**lines(done)[n]["position"]) for n in (0, 9))
    merged = Position(*features(tmp_path / "o/results.geojson")[0]["geometry"]["coordinates"][::-1])
    assert [merged.distance_m(each) for each in (one, other)] == pytest.approx([1, 1], abs=0.05)

    coverage = features(tmp_path / "o/coverage.geojson")
    assert [(f["properties"]["outcome"], f["properties"]["contacts"]) for f in coverage] == [
        *[("searched", 9), ("searched", 9), ("searched", 0), ("failed", None)]
    ]
    east, north = np.transpose(coverage[0]["geometry"]["coordinates"][0][0])
    assert east.min() < merged.longitude < east.max()
    assert np.ptp(north) * 111_230 == pytest.approx(0.2 * write_line.shape[1], rel=0.01)

    marks = ElementTree.parse(tmp_path / "o/results.kml").findall(".//k:Placemark", KML)
    assert len(marks) == 9 + 3
    assert marks[0].findtext(".//k:coordinates", "", KML) == (
        f"{merged.longitude:.8f},{merged.latitude:.8f}"
    )
    assert marks[10].findtext("k:name", "", KML) == "in/b & <c>.npy"
    assert "b &amp; &lt;c&gt;" in marks[10].findtext("k:description", "", KML)


def test_lines_of_one_name_keep_a_map_each_when_one_is_added_later(tmp_path, pipeline):
    files = [tmp_path / day / "line.xtf" for day in ("day1", "day2")]
    for path in files:
        path.parent.mkdir()
        write_xtf(path, simulated()[1][:100])
    for given in (files[1:], files):
        list(Run(pipeline.chain, None, Reading(), Detector()).records(given, tmp_path / "o"))
    maps = [each["properties"]["geotiff"] for each in features(tmp_path / "o/coverage.geojson")]
    assert maps == ["lines/line.tif", "lines/line~2.tif"]


def test_boxes_must_exist_for_some_scene(tmp_path, rng):
    np.save(tmp_path / "a.npy", points((64, 64), rng))
    assert "YOLO" in command("run", tmp_path / "a.npy", "--boxes", status=2).stderr


def test_a_mistyped_input_leaves_earlier_results_alone(tmp_path, rng):
    np.save(tmp_path / "a.npy", points((64, 64), rng))
    command("run", "a.npy", "--out", "o", cwd=tmp_path)
    before = contents(tmp_path / "o")
    done = command("run", "typo", "x" * 255, "--out", "o", cwd=tmp_path, status=1)
    assert "keeps its earlier results" in done.stderr
    assert contents(tmp_path / "o") == before


@pytest.mark.parametrize(
    "name", ["results.csv", "results.jsonl", "results.geojson", "results.kml", "report.html"]
)
def test_a_users_own_file_is_not_replaced(tmp_path, pipeline, rng, name):
    np.save(tmp_path / "a.npy", points((64, 64), rng))
    (tmp_path / name).write_text("mine")
    with pytest.raises(ValueError, match="left alone"):
        list(Run(pipeline.chain, None, Reading()).records([tmp_path / "a.npy"], tmp_path))
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("start", [0, 30, 100, 4096, 8192, -3000])
def test_a_damaged_journal_is_begun_again(tmp_path, pipeline, rng, start):
    np.save(tmp_path / "a.npy", [points((64, 64), rng) for _ in range(9)])
    run, journal = Run(pipeline.chain, None, Reading()), tmp_path / "o/.journal.sqlite"
    expected = list(run.records([tmp_path / "a.npy"], tmp_path / "o"))
    damaged = bytearray(journal.read_bytes())
    damaged[start : start + 2000] = rng.bytes(2000)
    journal.write_bytes(damaged)
    assert list(run.records([tmp_path / "a.npy"], tmp_path / "o")) == expected


@pytest.mark.parametrize("room", [2_000, 200_000])
def test_a_full_disk_is_a_message_and_spares_earlier_results(tmp_path, write_line, room):
    write_line(tmp_path / "a.npy")
    command("run", "a.npy", "--out", "o", cwd=tmp_path)
    before = contents(tmp_path / "o")
    done = subprocess.run(
        [sys.executable, "-m", "echosight", "run", "a.npy", "--boxes", "--out", "o"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith("error: o: cannot be written")
    assert contents(tmp_path / "o") == before


def test_the_files_of_the_first_release_are_known_as_ours(tmp_path, pipeline, rng):
    np.save(tmp_path / "a.npy", points((64, 64), rng))
    header = "id,source,label,nearest,confidence,focus_correction_rad,error\r\n"
    (tmp_path / "results.csv").write_bytes(header.encode("utf-8-sig"))
    (tmp_path / "results.geojson").write_text('{"type":"FeatureCollection","features":[]}')
    list(Run(pipeline.chain, None, Reading()).records([tmp_path / "a.npy"], tmp_path))
    assert len(table(tmp_path / "results.csv")) == 1


@pytest.mark.parametrize("shape", [(40, 40), (512, 513), (2100, 700), (90, 4100)])
def test_each_level_of_tiles_is_the_whole_scene(shape):
    down, across = np.indices(shape)
    scene = (128 + 60 * np.sin(down / 90) + 60 * np.cos(across / 70)).astype(np.uint8)
    tiles = list(scene_tiles(Chip(scene)))
    for level in range(level_count(shape)):
        expected = np.asarray(Image.fromarray(scene).reduce(2**level), int)
        joined = Image.new("L", expected.shape[::-1])
        for tile in (each for each in tiles if each.level == level):
            joined.paste(
                Image.open(io.BytesIO(tile.picture)), (tile.column * TILE_PX, tile.row * TILE_PX)
            )
        assert np.abs(np.asarray(joined) - expected).max() < 12
    assert [tile.level for tile in tiles].count(level) == 1


def test_the_page_can_place_any_pixel_of_an_hour_of_turning_sonar_line():
    rows, start, poses = 108_000, Position(50, -4), []
    for row in range(0, rows, 8):
        heading = np.degrees(0.05 * row / 30)  # round a circle of 30 m
        at = start.moved_along(heading, 0, -30)
        poses.append(Pose(row, at.latitude, at.longitude, heading % 360, 5, 30, 30))
    pixels = np.broadcast_to(np.uint16(1), (rows, 1200))
    scene = Chip(pixels, geometry=Swath(pixel_m=0.05, poses=poses))
    grid = view_of(scene).grid
    halfway = Position(*grid.places[0]).toward(Position(*grid.places[grid.columns]), 0.5)
    truth = scene.geometry.locate(scene, (rows - 1) / (grid.rows - 1) / 2, 0)
    assert halfway.distance_m(truth) < 0.1


def test_a_report_with_too_many_pixels_loses_detail_evenly(monkeypatch):
    scenes = [[64, 16, 4], [], [16, 4], [4]]
    for room, finest in {108: [0, 0, 0, 0], 107: [1, 0, 1, 0], 9: [2, 0, 1, 1]}.items():
        monkeypatch.setattr(page, "MAX_TILE_BYTES", room)
        assert page._finest_levels(scenes) == finest


def test_any_id_gives_a_plain_file_name_of_its_own():
    names = DistinctNames()
    wanted = ["line 1", "Line/1", "../..", "é" * 300]
    assert list(map(names, wanted)) == ["line_1", "Line_1~2", "unnamed", "é" * 100]

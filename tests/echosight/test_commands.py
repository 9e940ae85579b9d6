import csv
import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import (
    as_bytes,
    coherence,
    command,
    defocused,
    lines,
    points,
    write_classes,
    write_phoenix,
)

import echosight
from echosight.batch.run import UniqueIds
from echosight_runtime.data.records import Record

NAMES = {"carrier": "=1+cmd|' calc'!A0", "lorry": "camión grande"}


def test_enrol_and_run_with_bad_files_among_the_good(tmp_path, fleet, rng):
    examples, inputs = (
        write_classes(tmp_path / "examples", fleet, rng, names=NAMES),
        tmp_path / "in",
    )
    (examples / "empty").mkdir()
    (examples / "dozer/.DS_Store").write_bytes(b"litter")
    assert (
        "--range-direction" in command("enroll", examples, "--out", tmp_path / "g", status=2).stderr
    )
    said = command(
        "enroll", examples, "--out", tmp_path / "g", "--sensor", "mstar", status=1
    ).stderr
    assert "empty: holds no chips" in said
    assert "leave-one-out accuracy" in said
    inputs.mkdir()
    write_phoenix(inputs / "a.015", fleet.chip("carrier", np.random.default_rng(1), 2.0))
    (inputs / "b.npy").write_bytes(b"")
    Image.fromarray(as_bytes(fleet.chip("lorry", rng))).save(inputs / "c.JPG", quality=95)
    np.save(inputs / "d.npy", np.zeros((64, 64, 5, 7)))
    done = command("run", inputs, "--gallery", tmp_path / "g", "--out", tmp_path / "out", status=1)
    raw, empty, picture, shapeless = lines(done)
    assert (raw["version"], raw["nearest"], raw["focus"]["rounds"] > 0) == (
        1,
        NAMES["carrier"],
        True,
    )
    assert (picture["nearest"], picture["focus"]["method"]) == (NAMES["lorry"], "none")
    assert "b.npy: the file is empty" in empty["error"]
    assert "is not a chip" in shapeless["error"]
    assert (tmp_path / "out/results.jsonl").read_text() == done.stdout
    rows = list(csv.DictReader((tmp_path / "out/results.csv").read_text("utf-8-sig").splitlines()))
    assert [row["nearest"] for row in rows] == ["'" + NAMES["carrier"], "", NAMES["lorry"], ""]


def test_a_gallery_grows_shrinks_and_is_never_silently_lost(tmp_path, fleet, rng):
    def classes():
        return echosight.Gallery.load(tmp_path / "g").classes

    first, second = (write_classes(tmp_path / name, fleet, rng, shots=2) for name in "ab")
    command(
        "enroll", first, "--out", tmp_path / "g", "--range-direction", "up", "--unlabelled", second
    )
    command("enroll", second, "--out", tmp_path / "g", "--add")
    command("enroll", "--out", tmp_path / "g", "--remove", "lorry")
    assert classes() == {"carrier": 4, "dozer": 4}
    command("enroll", first, "--out", tmp_path / "g", "--range-direction", "up")
    assert [
        sum(echosight.Gallery.load(path).classes.values()) for path in tmp_path.glob("g-*")
    ] == [8]
    (tmp_path / "notes").write_text("mine")
    command("enroll", first, "--out", tmp_path / "notes", "--range-direction", "up", status=2)
    assert (tmp_path / "notes").read_text() == "mine"


def test_focus_writes_what_it_read_and_replaces_no_input(tmp_path, rng):
    sharp = points((64, 96), rng)
    blurred, (one, two) = defocused(sharp), (tmp_path / "one", tmp_path / "two")
    for folder in (one, two):
        folder.mkdir()
        np.save(folder / "a.npy", blurred)
    np.savez(
        one / "b.npz",
        iq=np.array([(100 * blurred)[..., None].view("f4")] * 2).astype("i2"),
        names=["x", "y"],
    )
    tifffile.imwrite(
        one / "c.tif",
        blurred,
        description="pass 7",
        metadata=None,
    )
    write_phoenix(one / "d.015", blurred)
    before = {path: path.read_bytes() for path in tmp_path.glob("*/*")}
    outputs = [
        line["output"]
        for line in lines(command("focus", one, two, "--out", one, "--range-direction", "up"))
    ]
    assert len(set(outputs)) == 5
    assert all(path.read_bytes() == content for path, content in before.items())
    assert all(
        coherence(chip.image, sharp) > 0.95 for path in outputs for chip in echosight.read(path)
    )
    assert list(np.load(one / "b-2.npz")["names"]) == ["x", "y"]
    with tifffile.TiffFile(one / "c-2.tif") as file:
        assert file.pages[0].description == "pass 7"
    assert echosight.read(one / "d.015.npy")[0].spacing_m == (0.2, 0.2)


def test_a_refocused_sicd_is_still_a_sicd_in_the_same_place(data, tmp_path, rng):
    pytest.importorskip("sarkit")
    source, sharp = data / "formats/sicd_50x50.nitf", points((50, 50), rng, strength=40)
    [original] = echosight.read(source)
    content = source.read_bytes().replace(
        original.image.astype(">c8").tobytes(), defocused(sharp, 40).astype(">c8").tobytes()
    )
    (tmp_path / "a.nitf").write_bytes(content)
    command("focus", tmp_path / "a.nitf", "--out", tmp_path / "out")
    [chip] = echosight.read(tmp_path / "out/a.nitf")
    assert coherence(chip.image, sharp) > 0.95
    assert chip.geometry.locate(chip, 9, 9) == original.geometry.locate(original, 9, 9)
    assert b"<AzAutofocus>GLOBAL<" in (tmp_path / "out/a.nitf").read_bytes()


def test_an_interrupted_run_goes_on_where_it_stopped(
    tmp_path, pipeline, gallery, fleet, rng, monkeypatch
):
    from echosight.batch.inputs import Reading
    from echosight.batch.run import Run

    files = [tmp_path / f"{name}.npy" for name in "ab"]
    for path in files:
        np.save(path, [fleet.chip("dozer", rng, side=64) for _ in range(50)])
    run, processed, process = Run(pipeline.chain, gallery, Reading()), [], pipeline.chain.process
    interrupted = run.records(files, tmp_path / "out")
    begun = [next(interrupted) for _ in range(60)]
    interrupted.close()
    monkeypatch.setattr(
        pipeline.chain,
        "process",
        lambda chips, known: processed.extend(chips) or process(chips, known),
    )
    finished = list(run.records(files, tmp_path / "out"))
    assert (finished[:60], len(finished), len(processed)) == (begun, 100, 40)
    np.save(files[0], fleet.chip("lorry", rng))
    assert [record.nearest for record in run.records(files, tmp_path / "out")][:2] == [
        "lorry",
        finished[50].nearest,
    ]
    assert len(processed) == 41


def test_the_demo_and_its_survey_through_detect(tmp_path):
    said = command("demo", cwd=tmp_path).stderr
    assert "found 18 of 18 with 0 false alarms" in said
    demo = tmp_path / "echosight-demo"
    found = lines(
        command("run", demo / "survey.npy", "--detect", "--gallery", demo / "vehicles.gallery")
    )
    features = json.loads((demo / "results.geojson").read_text())["features"]
    features = [each for each in features if each["properties"]["source"].endswith("survey.npy")]
    assert [f["geometry"]["coordinates"] for f in features] == [
        [p["longitude"], p["latitude"]] for p in (line["position"] for line in found)
    ]
    assert all(2 < line["detection"]["length_m"] < 11 for line in found)


def test_progress_is_drawn_on_a_terminal_and_stays_out_of_the_results(tmp_path, rng):
    np.save(tmp_path / "a.npy", points((32, 32), rng))
    ours, theirs = pty.openpty()
    call = [sys.executable, "-m", "echosight", "run", tmp_path / "a.npy"]
    printed = subprocess.check_output(call, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    assert json.loads(printed)["label"] is None
    assert b"files" in os.read(ours, 2**16)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (["run", "a.npy", "--range-direction", "north"], "north"),
        (["run", "a.npy", "--pixel-spacing", "0,2"], "0.2"),
        (["run", "a.npy", "--grazing", "95"], "between 0 and 90"),
        (["run", "a.npy", "--gallery", "absent"], "absent: no such file"),
        (["run", "a.npy", "--sensor", "absent"], "mstar"),
        (["run", "."], "no images"),
        (["status", "--address", "ipc://absent", "--timeout", "0.2"], "is the daemon running"),
    ],
)
def test_a_wrong_call_exits_with_two_and_says_why(tmp_path, call, message):
    assert message in command(*call, cwd=tmp_path, status=2).stderr


def test_results_are_utf8_whatever_the_locale(tmp_path, rng):
    np.save(tmp_path / "épave.npy", points((32, 32), rng))
    done = command("run", ".", cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert [line["id"] for line in lines(done)] == ["épave.npy"]


def test_the_self_test_prints_json():
    outcome = json.loads(command("selftest", "--json").stdout)
    assert outcome["passed"]
    assert outcome["versions"]["numpy"] == np.__version__


def test_repeated_ids_are_numbered_without_meeting_a_real_one():
    records = map(UniqueIds(), (Record(1, name, "") for name in ("a", "a~2", "a", "a", "a~3")))
    assert [record.id for record in records] == ["a", "a~2", "a~3", "a~4", "a~3~2"]


def test_sending_an_empty_folder_is_a_wrong_call(tmp_path):
    assert "no images there" in command("send", tmp_path, status=2).stderr

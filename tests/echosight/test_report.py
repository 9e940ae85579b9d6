import csv
import json
import shutil
from contextlib import closing
from dataclasses import replace
from xml.etree import ElementTree

import msgspec
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from raster_files import UTM, off_m, write_raster
from rasterio import Affine
from sonar_support import simulated, strips
from support import command, lines

import echosight
from echosight.batch.given_boxes import GivenBoxes
from echosight.batch.inputs import Reading
from echosight.batch.mission import write_mission
from echosight.batch.run import Run
from echosight.report.cards import make_card
from echosight.report.page import ShownContact, Sighting, write_report
from echosight_runtime.daemon.mission_log import MissionLog
from echosight_runtime.daemon.models import Models
from echosight_runtime.daemon.store import Store
from echosight_runtime.daemon.submission import Submission
from echosight_runtime.data.chip import Sensor
from echosight_runtime.detection.cutting import cut_chip
from echosight_runtime.detection.scene import Detector
from echosight_runtime.detection.teaching.scenes import Mark
from echosight_runtime.files.labels import read_labels
from echosight_runtime.files.readers.stored import Choice
from echosight_runtime.files.review import Review
from echosight_simulation.sidescan import Dive

HOSTILE = '=1+"</script><img src=x onerror=alert(1)>]]>'
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
KML = {"k": "http://www.opengis.net/kml/2.2"}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("google-chrome")
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser):
    context, trouble = browser.new_context(viewport={"width": 1400, "height": 800}), []
    context.on("weberror", lambda error: trouble.append(error.error))
    context.on("dialog", lambda dialog: trouble.append(dialog) or dialog.dismiss())
    context.on(
        "request", lambda r: r.url.startswith(("file:", "data:", "blob:")) or trouble.append(r)
    )
    yield context.new_page()
    context.close()
    assert trouble == []


def run_boxes(pipeline, gallery, files, out):
    given = GivenBoxes(files, Reading())
    return list(Run(pipeline.chain, gallery, Reading(), boxes=given).records(files, out))


class Survey:
    """Two passes over nine vehicles, of which the last has no box, and a report of them."""

    def __init__(self, folder, pipeline, gallery, write_line):
        self.folder, self.gallery = folder, gallery
        self.files = [folder / "<b>one.npy", folder / "two.npy"]
        for path, east_m in zip(self.files, (0, 1), strict=True):
            self.planted = write_line(path, east_m, boxed=slice(8))
        self.records = run_boxes(pipeline, gallery, self.files, folder / "out")
        self.rows = table(folder / "out/results.csv")
        self.uri = (folder / "out/report.html").as_uri()


@pytest.fixture(scope="module")
def survey(tmp_path_factory, pipeline, fleet, write_line):
    images, labels = fleet.examples(6, np.random.default_rng(1))
    names = [label.replace("dozer", HOSTILE) for label in labels]
    gallery = pipeline.enroll(images, names, range_direction="up")
    return Survey(tmp_path_factory.mktemp("survey"), pipeline, gallery, write_line)


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def row(page, number):
    return page.locator("#rows tr").filter(has=page.locator(f".number:text-is('{number}')"))


def numbers(page):
    return [int(text) for text in page.locator("#rows .number").all_inner_texts()]


def on_screen(page, x, y):
    """Where a pixel of the scene is in the window."""
    page.evaluate("new Promise(requestAnimationFrame)")
    corner = page.locator("#map").bounding_box()
    across, down = page.evaluate("point => screenProjection()(point)", [x, y])
    return corner["x"] + across, corner["y"] + down


def drag(page, start, end):
    start, end = on_screen(page, *start), on_screen(page, *end)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def downloaded(page, action, path):
    with page.expect_download() as download:
        action()
    download.value.save_as(path)
    return path


def saved(page, tmp_path):
    return read_labels(downloaded(page, lambda: page.click("#save"), tmp_path / "labels.json"))


def verdicts(labels):
    """Those of the first pass, by the number that ends their id."""
    first = [each for each in labels.labels if each.source.endswith("one.npy")]
    return {each.id.rpartition("@")[2]: (each.verdict, each.label) for each in first}


def load(page, path):
    page.set_input_files("#file", path)
    expect(page.locator("#message")).to_contain_text("oaded")


def test_markers_and_rows_lead_to_each_other(page, survey):
    page.goto(survey.uri)
    assert numbers(page) == list(range(1, 9))
    assert page.locator("#rows b, #legend img").count() == 0
    expect(page.locator("#legend")).to_contain_text(HOSTILE)
    expect(row(page, 1)).to_contain_text("seen 2 times")
    assert "sure" not in page.inner_text("#rows")

    page.mouse.click(*on_screen(page, survey.planted[7].column, survey.planted[7].row))
    expect(page.locator("tr.chosen .number")).to_have_text("8")
    expect(row(page, 8).locator(".picture img")).to_be_in_viewport()
    press(page, "+", "+", "+")
    row(page, 2).locator(".about").click()
    stage = page.locator("#map").bounding_box()
    assert on_screen(page, survey.planted[1].column, survey.planted[1].row) == pytest.approx(
        (stage["x"] + stage["width"] / 2, stage["y"] + stage["height"] / 2), abs=2
    )


def test_the_ruler_and_the_scale_bar_are_in_metres(page, survey):
    page.goto(survey.uri)
    page.click("#ruler-tool")
    drag(page, (100, 100), (400, 500 - 175))  # 375 pixels of 0.2 m
    assert float(page.inner_text("#readout").removesuffix(" m")) == pytest.approx(75, abs=0.5)
    pixels_per_m = (on_screen(page, 500, 0)[0] - on_screen(page, 0, 0)[0]) / 100
    bar_m = float(page.inner_text("#scale").removesuffix(" m"))
    assert page.locator("#scale").bounding_box()["width"] == pytest.approx(
        bar_m * pixels_per_m, abs=1
    )


def test_the_page_places_a_point_of_a_map_within_a_pixel(page, pipeline, tmp_path, rng):
    far_north = UTM | {"transform": UTM["transform"] * Affine.translation(0, -260_000)}
    write_raster(tmp_path / "a.tif", rng.rayleigh(1, (600, 900)).astype("f4"), **far_north)
    list(Run(pipeline.chain, None, Reading(), Detector()).records([tmp_path / "a.tif"], tmp_path))
    page.goto((tmp_path / "report.html").as_uri())
    latitude, longitude = page.evaluate("placeOf(data.scenes[0], [340.5, 100.5])")
    assert off_m(echosight.read(tmp_path / "a.tif")[0], 100, 340, longitude, latitude) < 2


def test_a_long_strip_is_shown_at_its_own_resolution(page, pipeline, tmp_path):
    strip = np.zeros((300, 9000), np.uint8)
    strip[:, ::2] = 255  # which any reduction turns grey
    Image.fromarray(strip).save(tmp_path / "strip.png")
    (tmp_path / "strip.txt").write_text("0 0.9 0.5 0.003 0.1\n")
    run_boxes(pipeline, None, [tmp_path / "strip.png"], tmp_path / "out")
    page.goto((tmp_path / "out/report.html").as_uri())
    assert on_screen(page, 0, 300)[1] - on_screen(page, 0, 0)[1] > 500
    expect(page.locator("#message")).to_contain_text("No gallery was given")
    press(page, "j", "+")
    page.wait_for_function(
        """() => {
            const line = map.getContext("2d").getImageData(0, 20, 100, 1).data;
            const reds = line.filter((_, index) => index % 4 == 0);
            return Math.max(...reds) > 200 && Math.min(...reds) < 50;
        }"""
    )


def test_a_review_by_keyboard_can_be_undone_step_by_step(page, survey, tmp_path):
    page.goto(survey.uri)
    press(page, "j", "c", "j", "x", "j", "r")
    page.keyboard.type(" LORRY ")
    press(page, "Enter", "j", "r", "Backspace", "Enter", "m")
    page.keyboard.type("xcu")
    press(page, "Enter", "b", "Enter", *["ArrowRight", "ArrowDown"] * 3, "Enter")
    page.keyboard.type("carrier")
    press(page, "Enter")
    first, _, third, fourth = (each["label"].lstrip("'") or None for each in survey.rows[:4])
    labels = saved(page, tmp_path)
    assert verdicts(labels) == {
        "0": ("confirmed", first),
        "1": ("rejected", None),
        "2": ("confirmed" if third == "lorry" else "renamed", "lorry"),
        "3": ("renamed" if fourth else "confirmed", None),
        "added-9": ("added", "carrier"),
    }
    assert len(labels.labels) == 2 * 4 + 1
    assert {each.comment for each in labels.labels} == {"", "xcu"}
    press(page, "u", "Control+z")
    expect(row(page, 9)).to_have_count(0)
    press(page, *"uuuu")
    assert verdicts(saved(page, tmp_path)) == {"0": ("confirmed", first)}
    row(page, 1).locator(".confirm").click()
    assert saved(page, tmp_path).labels == []


def test_a_new_class_is_announced_and_a_slip_is_not_one(page, survey, tmp_path):
    page.goto(survey.uri)
    for number, typed in {1: "lory", 2: "Unknown", 3: "épave", 4: "mine"}.items():
        row(page, number).locator(".label").fill(typed)
        press(page, "Enter")
    row(page, 1).get_by_text("Use “lorry”").click()
    row(page, 3).get_by_text("Add the class").click()
    row(page, 4).locator(".confirm").click()
    row(page, 5).locator(".label").fill("Épave")
    row(page, 5).locator(".confirm").click()
    labels = saved(page, tmp_path)
    named = {number: label for number, (_, label) in verdicts(labels).items()}
    assert named == {"0": "lorry", "1": None, "2": "épave", "4": "épave"}
    assert labels.new_classes == ["épave"]
    expect(page.locator("#message")).to_contain_text("1 new class name")


def test_work_and_place_outlive_reload_back_and_forward(page, survey, tmp_path):
    (tmp_path / "other.html").write_text("elsewhere")
    page.goto((tmp_path / "other.html").as_uri())
    page.goto(survey.uri)
    page.select_option("#order", "Surest first")
    page.select_option("#show", "Class: lorry")
    order = numbers(page)
    row(page, order[0]).locator(".reject").click()
    row(page, order[1]).locator(".label").fill("half typ")
    for move in (page.reload, lambda: (page.go_back(), page.go_forward())):
        move()
        expect(page.locator("#show")).to_have_value("Class: lorry")
        assert numbers(page) == order
        shown = page.locator("#rows .label").evaluate_all("all => all.map(each => each.value)")
        assert shown == ["lorry", "half typ", *["lorry"] * (len(order) - 2)]
    row(page, order[1]).locator(".label").fill("carrier")
    page.reload()
    assert verdicts(saved(page, tmp_path)) == {
        str(order[0] - 1): ("rejected", None),
        str(order[1] - 1): ("renamed", "carrier"),
    }
    page.click("#undo")
    expect(row(page, order[1]).locator(".label")).to_have_value("lorry")


def test_two_tabs_keep_each_others_verdicts(page, survey, tmp_path):
    other = page.context.new_page()
    for tab in (page, other):
        tab.goto(survey.uri)
    row(other, 1).locator(".reject").click()
    expect(row(page, 1)).to_have_class("rejected")
    row(page, 2).locator(".reject").click()
    assert list(verdicts(saved(page, tmp_path))) == ["0", "1"]


def test_needs_a_look_lists_the_doubtful_first_and_find_forgives(page, survey):
    page.goto(survey.uri)
    row(page, 1).locator(".label").fill("")
    page.select_option("#show", "Needs a look")
    rest = sorted(survey.rows[1:], key=lambda each: float(each["confidence"]))
    assert numbers(page) == [int(each["number"]) for each in rest]
    page.select_option("#show", "All")
    page.fill("#find", " Unknown ")
    assert sorted(numbers(page)) == [
        1,
        *(n for n, r in enumerate(survey.rows[1:], 2) if not r["label"]),
    ]


def test_saved_verdicts_load_into_a_later_run_and_none_is_lost(
    page, survey, pipeline, write_line, tmp_path
):
    page.goto(survey.uri)
    row(page, 3).locator(".reject").click()
    row(page, 1).locator(".confirm").click()
    row(page, 2).locator(".comment").fill("dive on this")
    page.check("#searched")
    earlier = saved(page, tmp_path)
    assert [each.source for each in earlier.reviewed] == [str(survey.files[0])]
    assert [verdict for verdict, _ in verdicts(earlier).values()].count("undecided") == 6

    # Only the first pass, in which the first vehicle is now missed, so that all ids differ.
    write_line(survey.files[0], boxed=slice(1, 9))
    run_boxes(pipeline, survey.gallery, survey.files[:1], tmp_path / "again")
    page.goto((tmp_path / "again/report.html").as_uri())
    load(page, tmp_path / "labels.json")
    expect(row(page, 2)).to_have_class("rejected")
    expect(row(page, 1).locator(".comment")).to_have_value("dive on this")
    expect(page.locator("#searched")).to_be_checked()
    load(page, tmp_path / "labels.json")

    def judged(labels):
        kept = (each for each in labels.labels if each.verdict != "undecided" or each.comment)
        return sorted((e.source, e.box, e.is_object, e.label or "", e.comment) for e in kept)

    assert judged(saved(page, tmp_path)) == judged(earlier)
    for content in ('{"labels": [{"id": 1}]}', "[", "null"):
        (tmp_path / "bad.json").write_text(content)
        page.click("#message")
        load(page, tmp_path / "bad.json")
        expect(page.locator("#message")).to_contain_text("bad.json was not loaded")


def open_run(page, pipeline, path, choice=Choice(), **options):
    """Searches a scene, and opens its report."""
    run = Run(pipeline.chain, None, Reading(choice=choice), Detector(), **options)
    records = list(run.records([path], path.parent / "out"))
    page.goto((path.parent / "out/report.html").as_uri())
    return records


def marked_scenes(tmp_path):
    """What `enroll` makes of the labels that were saved."""
    return list(Review.read(tmp_path / "labels.json", Sensor(), pytest.fail).scenes())


def test_a_review_of_a_window_teaches_the_pixels_that_were_shown(
    page, pipeline, write_line, tmp_path
):
    write_line(tmp_path / "a.npy")
    first, *_ = open_run(page, pipeline, tmp_path / "a.npy", Choice(window=(20, 10, 400, 500)))
    press(page, "j", "c", "b")
    drag(page, (200, 150), (240, 190))
    press(page, "Enter")
    labels = saved(page, tmp_path)
    assert labels.labels[0].box == pytest.approx(first.detection.box)
    [(_, marks, _)] = marked_scenes(tmp_path)
    assert marks[0].box == pytest.approx(first.detection.shifted(-20, -10).box)
    assert marks[1].box == pytest.approx((200, 150, 240, 190), abs=1)
    press(page, *"uu")
    load(page, tmp_path / "labels.json")
    assert saved(page, tmp_path) == labels


def test_an_object_to_port_is_taught_with_its_shadow_to_port(page, pipeline, write_line, tmp_path):
    write_line(tmp_path / "a.npy")
    (tmp_path / "a.npy.json").write_text('{"range_direction": "down"}')
    first, *_ = open_run(page, pipeline, tmp_path / "a.npy", two_sided=True)
    assert first.detection.row < write_line.shape[0] / 2
    press(page, "j", "c")
    saved(page, tmp_path)
    [(scene, [mark], _)] = marked_scenes(tmp_path)
    assert cut_chip(scene, mark.box).range_direction == "up"


def test_verdicts_on_one_band_stay_with_it_in_the_report_of_another(
    page, pipeline, fleet, rng, tmp_path
):
    strip = np.abs(fleet.strip(1, rng)[0])
    np.save(tmp_path / "a.npy", [strip, 2 * strip])
    open_run(page, pipeline, tmp_path / "a.npy", Choice(band=1))
    press(page, "j", "x")
    saved(page, tmp_path)
    open_run(page, pipeline, tmp_path / "a.npy", Choice(band=2))
    load(page, tmp_path / "labels.json")
    expect(page.locator("#summary")).to_contain_text(" 0 rejected")
    press(page, "j", "c")
    saved(page, tmp_path)
    taught = {marks[0].kind: scene.image[:, :].max() for scene, marks, _ in marked_scenes(tmp_path)}
    assert taught == pytest.approx({"background": strip.max(), "object": 2 * strip.max()})


def open_mission(page, pipeline, folder, scenes, evicted=False):
    """Logs these strips as the daemon would, and opens their report."""
    models, path = Models(pipeline.chain, None, Sensor(), Detector()), folder / "mission.sqlite"
    with closing(Store(path, 2**30, 10)) as store:
        store.accept([Submission.of(scene, detect=True) for scene in scenes])
        while jobs := store.claim():
            store.finish([(job, models.records([job.submission])[0]) for job in jobs])
    if evicted:
        shutil.rmtree(folder / "mission.sqlite.pixels")
    with MissionLog.open(path) as log:
        write_mission(log, None, folder / "out", pipeline.chain, 5)
    page.goto((folder / "out/report.html").as_uri())


def test_the_overlap_of_a_searched_strip_is_not_background(page, pipeline, tmp_path):
    strip = strips(simulated(Dive(duration_s=60, samples=600), 10)[1])[0].chip
    open_mission(page, pipeline, tmp_path, [replace(strip, id="strip")])
    page.check("#searched")
    saved(page, tmp_path)
    [(scene, marks, reviewed)] = marked_scenes(tmp_path)
    (rows, columns), (_, own) = scene.shape, strip.geometry.own_rows
    assert reviewed
    assert own < rows
    assert Mark((0, own, columns, rows), "undecided") in marks


def test_verdicts_are_saved_though_the_pixels_have_been_evicted(
    page, pipeline, fleet, rng, tmp_path
):
    strip = echosight.Chip(fleet.strip(1, rng)[0], id="strip")
    open_mission(page, pipeline, tmp_path, [strip], evicted=True)
    press(page, "j", "x")
    assert [each.verdict for each in saved(page, tmp_path).labels] == ["rejected"]
    press(page, "u")
    load(page, tmp_path / "labels.json")
    expect(page.locator("#summary")).to_contain_text(" 1 rejected")


def test_a_mission_pictures_its_contacts_as_a_run_does(page, pipeline, fleet, rng, tmp_path):
    np.save(tmp_path / "a.npy", np.abs(fleet.strip(1, rng)[0]).astype(np.float32))
    (tmp_path / "a.npy.json").write_text('{"range_direction": "up", "geometry": {"side": "both"}}')
    open_run(page, pipeline, tmp_path / "a.npy")
    pictures = "data.contacts.map(each => each.card.before)"
    assert (expected := page.evaluate(pictures))
    window = replace(echosight.read(tmp_path / "a.npy")[0], origin=(1000, 30))
    open_mission(page, pipeline, tmp_path / "log", [window])
    assert page.evaluate(pictures) == expected


def test_the_reviewed_list_is_exported_with_its_text_as_text(page, survey, tmp_path):
    page.goto(survey.uri)
    row(page, 1).locator(".label").fill(HOSTILE)
    row(page, 1).locator(".comment").fill("@" + HOSTILE)
    row(page, 2).locator(".reject").click()
    missed = survey.planted[8]
    page.click("#box-tool")
    drag(page, (missed.column - 20, missed.row - 10), (missed.column + 20, missed.row + 10))
    files = {
        kind: downloaded(
            page, lambda kind=kind: page.select_option("#export", kind), tmp_path / f"a.{kind}"
        )
        for kind in ("csv", "geojson", "kml", "html")
    }
    first, *_, drawn = rows = table(files["csv"])
    assert [each["number"] for each in rows] == list("13456789")
    assert (first["label"], first["comment"]) == ("'" + HOSTILE, "'@" + HOSTILE)
    assert (float(drawn["length_m"]), float(drawn["width_m"])) == pytest.approx((8, 4), abs=0.5)
    [scene] = echosight.read(survey.files[0])
    place = echosight.Position(float(drawn["latitude"]), float(drawn["longitude"]))
    assert place.distance_m(scene.geometry.locate(scene, missed.row, missed.column)) < 0.4

    features = json.loads(files["geojson"].read_text())["features"]
    assert features[0]["properties"]["label"] == HOSTILE
    assert features[-1]["geometry"]["coordinates"] == [place.longitude, place.latitude]
    marks = ElementTree.parse(files["kml"]).findall(".//k:Placemark", KML)
    assert (len(marks), marks[0].findtext("k:name", "", KML)) == (8, "1 " + HOSTILE)
    assert "<img" not in marks[0].findtext("k:description", "", KML)

    page.goto(files["html"].as_uri())
    expect(page.locator("tbody tr").first).to_contain_text("@" + HOSTILE)
    expect(page.locator("tbody tr").last).to_contain_text(f"{place.latitude:.6f}")
    assert page.evaluate("[...document.images].map(each => each.naturalWidth > 50)") == [True] * 8


def test_a_chip_and_its_name_are_seen_together_on_a_narrow_screen(page, survey):
    page.set_viewport_size({"width": 390, "height": 740})
    page.goto(survey.uri)
    press(page, *"jjjjj")
    for part in (row(page, 5).locator(".picture img"), row(page, 5).locator(".label")):
        expect(part).to_be_in_viewport(ratio=1)
    expect(page.locator("#save")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_thirty_thousand_contacts_are_shown_a_page_at_a_time(page, pipeline, fleet, rng, tmp_path):
    chip = echosight.Chip(fleet.chip("dozer", rng, side=32), range_direction="up")
    card = make_card(chip, pipeline.focus([chip])[0])
    contacts = [
        ShownContact(
            {"id": f"chip {n}", "number": n, "latitude": 50 + n % 173 / 1e4, "longitude": n / 1e6},
            [
                Sighting(
                    f"chip {n}", "a.npy", origin=msgspec.structs.replace(card.origin, chip=str(n))
                )
            ],
            card,
        )
        for n in range(1, 30_001)
    ]
    write_report(tmp_path / "r.html", contacts, [], None, Choice())
    page.goto((tmp_path / "r.html").as_uri())
    for change in (lambda: page.click("#next"), lambda: page.select_option("#order", "Longest")):
        page.locator("#rows tr").last.scroll_into_view_if_needed()
        for fixed in ("#save", "th >> nth=0"):
            expect(page.locator(fixed)).to_be_in_viewport()
        change()
        expect(page.locator("#rows tr").first).to_be_in_viewport()
    expect(page.locator("#range")).to_have_text("1\N{EN DASH}100 of 30000")
    page.fill("#find", "chip 29999")
    assert numbers(page) == [29999]


def overlap(one, other):
    sides = np.minimum(one[2:4], other[2:4]) - np.maximum(one[:2], other[:2])
    shared = sides.clip(0).prod()
    return shared / (sum((box[2] - box[0]) * (box[3] - box[1]) for box in (one, other)) - shared)


def test_a_review_of_ten_real_scenes_finds_more_in_others(page, data, tmp_path):
    def chosen(split, count):
        truths = json.loads((data / "scenes/sctd" / split / "boxes.json").read_text())
        names = np.random.default_rng(0).permutation(sorted(truths))[:count]
        return {str(data / "scenes/sctd" / split / name): truths[name]["boxes"] for name in names}

    def run(scenes, *options):
        found = lines(command("run", *scenes, "--detect", *options, cwd=tmp_path))
        return [(line["source"], line["detection"]["box"]) for line in found]

    def objects_found(scenes, found):
        return sum(
            any(source == name and overlap(box, truth) >= 0.5 for source, box in found)
            for name, truths in scenes.items()
            for truth in truths
        )

    reviewed, others = chosen("train", 10), chosen("test", 60)
    contacts = list(enumerate(run(reviewed, "--out", "out"), 1))
    page.goto((tmp_path / "out/report.html").as_uri())
    for index, (name, truths) in enumerate(reviewed.items()):
        page.select_option("#view", index=index)
        missed = list(truths)
        for number, box in ((number, box) for number, (source, box) in contacts if source == name):
            if truth := next((each for each in missed if overlap(box, each) >= 0.6), None):
                missed.remove(truth)
                row(page, number).locator(".label").fill(truth[4])
                press(page, "Enter", "Enter")  # the second accepts a new class
            else:
                row(page, number).locator(".reject").click()
        for left, top, right, bottom, label in missed:
            page.click("#fit")
            page.click("#box-tool")
            drag(page, (left + 1, top + 1), (right - 1, bottom - 1))
            page.keyboard.type(label)
            press(page, "Enter", "Enter")
        page.check("#searched")
    labels = saved(page, tmp_path)
    assert sum(each.is_object for each in labels.labels) == sum(map(len, reviewed.values()))

    command("enroll", "labels.json", "--out", "site.gallery", cwd=tmp_path)
    taught = {truth[4] for truths in reviewed.values() for truth in truths}
    assert set(echosight.Gallery.load(tmp_path / "site.gallery").classes) == taught
    before, after = run(others), run(others, "--gallery", "site.gallery")
    assert objects_found(others, after) > objects_found(others, before)

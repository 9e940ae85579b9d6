import shutil

import msgspec
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from support import command

import echosight
from echosight.batch.inputs import Reading
from echosight.batch.run import Run
from echosight.report.cards import make_card
from echosight.report.page import write_report
from echosight_runtime.data.records import result_record
from echosight_runtime.detection.scene import Detector
from echosight_runtime.files.readers.stored import Choice

HOSTILE = "</script><img src=x onerror=alert(1)>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("google-chrome")
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        opened, trouble = browser.new_page(), []
        opened.on("pageerror", lambda error: trouble.append(error))
        opened.on("dialog", lambda dialog: trouble.append(dialog) or dialog.dismiss())
        opened.on(
            "request", lambda r: r.url.startswith(("file:", "data:", "blob:")) or trouble.append(r)
        )
        yield opened
        browser.close()
    assert trouble == []


def test_a_reviewer_filters_corrects_and_enrols(page, pipeline, fleet, rng, tmp_path):
    images, labels = fleet.examples(6, rng)
    gallery = pipeline.enroll(
        images, [label.replace("dozer", HOSTILE) for label in labels], range_direction="up"
    )
    scene = tmp_path / "<b>scene.npy"
    np.save(scene, fleet.strip(3, rng)[0])
    records = list(
        Run(pipeline.chain, gallery, Reading(), Detector()).records([scene], tmp_path / "out")
    )
    page.goto((tmp_path / "out/report.html").as_uri())
    rows = page.locator("#rows tr")
    expect(rows).to_have_count(9)
    assert page.evaluate("[...document.images].every(image => image.decode())")
    assert page.locator("#rows b").count() == 0
    assert page.locator("#rows svg").count() == sum(bool(record.focus.rounds) for record in records)

    page.select_option("#show", label=f"class: {HOSTILE}")
    expect(rows).to_have_count(sum(record.label == HOSTILE for record in records))
    page.select_option("#show", label="all")
    page.select_option("#order", "doubtful")
    doubtful = min(records, key=lambda record: record.confidence)
    expect(rows.first).to_contain_text(doubtful.id)
    zoom = page.locator("#map").bounding_box()["height"] / 448
    page.click(
        "#map", position={"x": doubtful.detection.column * zoom, "y": doubtful.detection.row * zoom}
    )
    expect(page.locator("tr.chosen")).to_contain_text(doubtful.id)

    rows.first.locator("input").fill("épave")
    rows.first.locator("input").press("Enter")
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(tmp_path / "labels.json")
    gallery.save(tmp_path / "g")
    command("enroll", tmp_path / "labels.json", "--out", tmp_path / "g", "--add")
    again = Run(
        pipeline.chain, echosight.Gallery.load(tmp_path / "g"), Reading(), Detector()
    ).records([scene], None)
    assert {record.id: record.label for record in again}[doubtful.id] == "épave"


def test_ten_thousand_chips_are_shown_a_page_at_a_time(
    page, pipeline, gallery, fleet, rng, tmp_path
):
    chip = echosight.Chip(fleet.chip("dozer", rng, 2.0), range_direction="up")
    [result] = pipeline.process([chip], gallery)
    records = [
        msgspec.structs.replace(result_record(chip, result, "", ""), id=f"chip {n}")
        for n in range(10_000)
    ]
    write_report(
        tmp_path / "r.html", records, [make_card(chip, result)] * 10_000, [], gallery, Choice()
    )
    page.goto((tmp_path / "r.html").as_uri())
    page.click("#next")
    expect(page.locator("#range")).to_have_text("101\N{EN DASH}200 of 10000")
    page.fill("#find", "chip 9999")
    expect(page.locator("#rows tr")).to_have_count(1)

"""Boxes teach the detector what to find, and what to leave."""

import numpy as np
import pytest
from support import UP

from echosight import Chip, Gallery, InputError
from echosight_runtime.detection.merging import overlaps
from echosight_runtime.detection.teaching import cells
from echosight_runtime.detection.teaching.marks import MarkedScene
from echosight_runtime.detection.teaching.scenes import Mark

PLACES = [(row, column) for row in (50, 140, 230) for column in (50, 140, 230)]


def yard(rng, kinds, shape=(280, 280)):
    """Speckle with bright discs, bright crosses or faint pits, and the box of each."""
    image, boxes = rng.rayleigh(1, shape).astype("f4"), []
    down, across = np.abs(np.mgrid[-16:16, -16:16] + 0.5)
    gains = {
        "disc": np.where(np.hypot(down, across) < 12, 5, 1),
        "cross": np.where(np.minimum(down, across) < 3, 5, 1),
        "pit": np.where(np.hypot(down, across) < 16, 0.5, 1),
    }
    places = rng.permutation(PLACES) + rng.integers(-12, 12, (9, 2))
    for kind, (row, column) in zip(kinds, places.tolist(), strict=False):
        image[row - 16 : row + 16, column - 16 : column + 16] *= gains[kind]
        boxes.append((column - 16, row - 16, column + 16, row + 16, kind))
    return image, boxes


def found_share(pipeline, gallery, scenes, kind):
    hits = []
    for image, boxes in scenes:
        found = [chip.detection.box for chip in pipeline.detect(image, gallery)]
        truths = np.array([box[:4] for box in boxes if box[4] == kind], float)
        hits += list((overlaps(truths, np.reshape(found, (-1, 4))) > 0.25).any(axis=1))
    return np.mean(hits)


def only(kind, boxes):
    return [box for box in boxes if box[4] == kind]


@pytest.fixture(autouse=True)
def few_views(monkeypatch):
    monkeypatch.setattr(cells, "MAX_VIEWS", 8)


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(1)
    return [yard(rng, ["disc", "cross"] * 3) for _ in range(8)]


def test_what_was_missed_is_found_and_named_and_what_was_known_still_is(pipeline, fleet, rng):
    scenes = [yard(rng, ["pit"] * 5) for _ in range(8)]
    taught = pipeline.enroll_boxes(*zip(*scenes[:3], strict=True))
    before, after = (found_share(pipeline, g, scenes[3:], "pit") for g in (None, taught))
    assert before < 0.5 < 0.75 < after
    named = pipeline.classify(pipeline.detect(scenes[3][0], taught), taught)
    assert [each.label for each in named].count("pit") >= 3
    strip, planted = fleet.strip(2, rng)
    vehicles = [
        (
            np.abs(strip),
            [(p.column - 16, p.row - 16, p.column + 16, p.row + 16, "v") for p in planted],
        )
    ]
    assert (
        found_share(pipeline, taught, vehicles, "v")
        >= found_share(pipeline, None, vehicles, "v")
        > 0.8
    )
    assert len(pipeline.detect(rng.rayleigh(1, (1500, 1500)), taught)) <= 1


def test_what_was_left_as_background_is_found_less(pipeline, mixed):
    images, boxes = zip(*mixed[:3], strict=True)
    taught = pipeline.enroll_boxes(images, [only("cross", each) for each in boxes])
    assert found_share(pipeline, None, mixed[3:], "disc") > 0.8
    assert found_share(pipeline, taught, mixed[3:], "disc") < 0.35
    assert found_share(pipeline, taught, mixed[3:], "cross") > 0.9


@pytest.mark.parametrize(
    ("discs", "still_found"), [(None, True), ("undecided", True), ("background", False)]
)
def test_only_what_was_reviewed_is_background(pipeline, mixed, discs, still_found):
    scenes = []
    for image, boxes in mixed[:3]:
        marks = [Mark(box[:4], label="cross") for box in only("cross", boxes)]
        marks += [Mark(box[:4], discs) for box in only("disc", boxes) if discs]
        scenes.append(MarkedScene(Chip(image), marks, reviewed=discs == "undecided"))
    share = found_share(pipeline, pipeline.chain.teach(scenes), mixed[3:], "disc")
    assert share > 0.8 if still_found else share < 0.4


def test_scenes_with_no_box_make_a_gallery_that_only_rejects(pipeline, mixed):
    taught = pipeline.enroll_boxes([image for image, _ in mixed[:3]], [[], [], []])
    taught = Gallery.from_bytes(taught.to_bytes())
    assert taught.classes == {}
    assert found_share(pipeline, taught, mixed[3:], "disc") < 0.3
    assert pipeline.process([mixed[0][0]], taught)[0].prediction is None
    with pytest.raises(InputError, match="no classes"):
        pipeline.classify([mixed[0][0]], taught)
    assert len(pipeline.enroll([mixed[0][0]], ["a"], gallery=taught, **UP).scenes) == 3


def test_a_saved_gallery_finds_the_same_and_outlives_its_fit(pipeline, mixed):
    taught = pipeline.enroll_boxes(*zip(*mixed[:2], strict=True))
    loaded, refitted = (Gallery.from_bytes(taught.to_bytes()) for _ in range(2))
    assert loaded.corrections
    refitted.corrections.clear()
    found = [
        [c.detection for c in pipeline.detect(mixed[4][0], g)] for g in (taught, loaded, refitted)
    ]
    assert found[0] == found[1] == found[2] != []
    assert loaded.id == taught.id


def test_a_scene_taught_again_is_corrected_and_a_partial_review_loses_nothing(
    pipeline, gallery, mixed
):
    image, boxes = mixed[0]
    first = pipeline.enroll_boxes([image], [boxes], gallery)
    assert first.classes == gallery.classes | {"cross": 3, "disc": 3}
    second = pipeline.enroll_boxes([image], [only("cross", boxes)], first)
    assert second.classes == gallery.classes | {"cross": 3}
    renamed = MarkedScene(Chip(image), [Mark(boxes[0][:4], label="drum")], reviewed=False)
    third = pipeline.chain.teach([renamed], first)
    assert third.classes == gallery.classes | {"cross": 3, "disc": 2, "drum": 1}
    assert [scene.reviewed for scene in third.scenes] == [True]
    assert len({each.id for each in (gallery, first, second, third)}) == 4
    fewer = pipeline.enroll([], [], gallery=first, remove="disc")
    assert sorted(mark.kind for mark in fewer.scenes[0].marks) == ["object"] * 3 + ["undecided"] * 3
    untaught = pipeline.enroll([], [], gallery=first, remove="scene 0")
    assert (untaught.classes, untaught.scenes) == (gallery.classes, ())


def test_of_a_large_scene_only_patches_are_kept_and_they_teach(pipeline, mixed, rng):
    image, boxes = rng.rayleigh(1, (3000, 2000)).astype("f4"), []
    for (part, listed), (top, left) in zip(
        mixed, [(0, 0), (1400, 900), (2720, 1720)], strict=False
    ):
        image[top : top + 280, left : left + 280] = part
        boxes += [(*np.add(box[:4], [left, top] * 2), "cross") for box in only("cross", listed)]
    taught = pipeline.enroll_boxes([image], [boxes])
    assert len(taught.to_bytes()) < image.nbytes / 4
    assert found_share(pipeline, taught, mixed[3:], "disc") < 0.4
    assert found_share(pipeline, taught, mixed[3:], "cross") > 0.9


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([], "1 scenes but 0 lists"),
        ([[(1, 2, 30, 40)]], r"scene 0, box 0: .* expected \(left, top"),
        ([(1, 2, 30, 40, "a")], r"scene 0, box 0: .* expected \(left, top"),
        ([[(1, 2, 30, 40, "a"), (30, 2, 1, 40, "a")]], "box 1: .* is empty"),
        ([[(250, 2, 330, 40, "a")]], "outside its picture"),
        ([None], "expected a list"),
    ],
)
def test_a_bad_box_is_named(pipeline, mixed, boxes, message):
    with pytest.raises(InputError, match=message):
        pipeline.enroll_boxes([mixed[0][0]], boxes)

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from support import UP, as_bytes, clutter

import echosight
from echosight import Chip, Gallery, InputError
from echosight_runtime.recognition import poses
from echosight_runtime.recognition.head import Head, Views, squared_distances
from echosight_runtime.recognition.neighbours import nearest_neighbours
from echosight_simulation.survey import CLASSES, Planted
from echosight_train.ftl.surveys import simulated_survey


@pytest.fixture(scope="module")
def queries(fleet):
    return fleet.examples(12, np.random.default_rng(2))


def nearest(predictions):
    return [each.nearest for each in predictions]


def accuracy(predictions, labels):
    return np.mean(np.equal(nearest(predictions), labels))


def test_a_few_examples_name_new_views(pipeline, gallery, queries):
    predictions = pipeline.classify(queries[0], gallery)
    assert accuracy(predictions, queries[1]) > 0.9
    assert np.mean([each.label is not None for each in predictions]) > 0.8
    labels = {example.id: example.label for example in gallery.examples}
    assert [labels[each.example] for each in predictions] == nearest(predictions)


@pytest.mark.parametrize(
    "change",
    [
        np.fliplr,
        lambda image: image * 1e-9,
        np.abs,
        lambda image: np.pad(image, 25),
        lambda image: Chip(image.T, range_direction="left"),
        lambda image: Chip(image[::-1], range_direction="down"),
        lambda image: Chip(np.abs(image) ** 2, scale="power"),
        lambda image: Chip(20 * np.log10(np.abs(image)) - 60, scale="decibels"),
    ],
)
def test_side_gain_orientation_scale_and_borders_do_not_matter(pipeline, gallery, queries, change):
    plain = pipeline.classify(queries[0], gallery)
    changed = pipeline.classify([change(image) for image in queries[0]], gallery)
    assert nearest(changed) == nearest(plain)
    assert [p.confidence for p in changed] == pytest.approx([p.confidence for p in plain], abs=0.05)


def test_an_object_off_centre_in_a_larger_chip_is_named(pipeline, gallery, fleet, rng):
    labels = [*CLASSES] * 8
    chips = [
        fleet.image((200, 260), [Planted(n, *rng.uniform(60, 165, 2))], 0, rng) for n in labels
    ]
    assert accuracy(pipeline.classify(chips, gallery), labels) > 0.85


def test_another_pixel_spacing_is_converted(pipeline, gallery, queries):
    pictures = [
        Image.fromarray(np.abs(image)).resize((256, 192), Image.BICUBIC) for image in queries[0]
    ]
    chips = [Chip(np.abs(picture), pixel_spacing=(0.2 / 1.5, 0.1)) for picture in pictures]
    assert accuracy(pipeline.classify(chips, gallery), queries[1]) > 0.85


@pytest.mark.parametrize(
    "wrong", [np.square, lambda a: 20 * np.log10(a), lambda a: 20 * np.log10(a) + 90]
)
def test_a_scale_that_contradicts_the_gallery_is_unknown_with_that_reason(
    pipeline, gallery, queries, wrong
):
    for prediction in pipeline.classify(
        [wrong(np.abs(image)) for image in queries[0][::6]], gallery
    ):
        assert prediction.label is None
        assert "scale" in prediction.reason


@pytest.mark.parametrize("count", [1, 8, 24])
def test_clutter_is_unknown_even_to_one_example_or_one_class(pipeline, fleet, rng, count):
    images, labels = fleet.examples(8, rng)
    small = pipeline.enroll(images[:count], labels[:count], **UP)
    empty = pipeline.classify([clutter((128, 128), rng) for _ in range(15)], small)
    assert all(each.label is None and each.confidence < 0.2 for each in empty)
    assert pipeline.classify(images[:1], small)[0].label == labels[0]


def test_confidence_is_calibrated_and_low_for_strangers(pipeline, rng):
    confidences, rights, known = [], [], []
    for number in (200, 202, 204):
        survey = simulated_survey(number, rng)
        shown = [
            each for index, each in enumerate(survey) if index % 22 < 8 and int(each.label) < 6
        ]
        asked = [each for index, each in enumerate(survey) if index % 22 >= 8]
        enrolled = pipeline.enroll([e.amplitude for e in shown], [e.label for e in shown], **UP)
        for each, answer in zip(
            asked, pipeline.classify([e.amplitude for e in asked], enrolled), strict=True
        ):
            confidences.append(answer.confidence)
            rights.append(answer.nearest == each.label)
            known.append(int(each.label) < 6)
    confidences, rights, known = map(np.array, (confidences, rights, known))
    assert confidences.mean() == pytest.approx(rights.mean(), abs=0.12)
    assert rights[confidences > 0.8].mean() > 0.8
    assert confidences[~known].mean() < confidences[known].mean() - 0.25


def test_a_result_does_not_depend_on_its_batch_or_on_threads(pipeline, gallery, queries):
    with echosight.Pipeline(threads=3) as threaded:
        together = threaded.process([*queries[0][:9], np.full((9, 9), np.nan)], gallery)
    alone = [pipeline.process([image], gallery)[0] for image in queries[0][:9]]
    assert [r.prediction for r in together[:9]] == [r.prediction for r in alone]
    assert together[9].error


def test_a_class_of_two_hundred_does_not_swamp_a_class_of_one(pipeline, fleet, rng):
    images = [fleet.chip("carrier", rng) for _ in range(200)] + [fleet.chip("dozer", rng)]
    lopsided = pipeline.enroll(images, ["carrier"] * 200 + ["dozer"], **UP)
    for name in ("carrier", "dozer"):
        asked = [fleet.chip(name, rng) for _ in range(30)]
        assert accuracy(pipeline.classify(asked, lopsided), name) > 0.8


def test_tight_boxes_are_resized_and_fixed_chips_are_not(pipeline, gallery, fleet, rng):
    images, labels = fleet.examples(3, rng)
    boxes = [image[40 - n : 80 + n, 44 - 2 * n : 84] for n, image in enumerate(images)]
    assert pipeline.enroll(boxes, labels, **UP).framing.field_px is None
    padded = [fleet.chip(label, rng, side=128 + 9 * n) for n, label in enumerate(labels)]
    assert pipeline.enroll(padded, labels, **UP).framing.field_px == gallery.framing.field_px


def test_a_box_drawn_tighter_and_askew_is_known_better_for_the_examples_poses(
    pipeline, fleet, rng, monkeypatch
):
    images, labels = fleet.examples(2, rng)
    boxes = [
        np.abs(image[42 - 3 * n : 84, 44 - 4 * n : 86 + 2 * n]) for n, image in enumerate(images)
    ]
    redrawn = [ndimage.rotate(box, 12, reshape=False, order=1)[3:-3, 3:-3] for box in boxes]
    varied = pipeline.classify(redrawn, pipeline.enroll(boxes, labels, **UP))
    monkeypatch.setattr(poses, "VARIED_UP_TO", 0)
    plain = pipeline.classify(redrawn, pipeline.enroll(boxes, labels, **UP))
    assert nearest(varied) == list(labels)
    assert sum(1 - p.confidence for p in varied) < 0.5 * sum(1 - p.confidence for p in plain)


def test_archives_help_though_unbalanced_and_mostly_clutter_and_strangers(pipeline, rng):
    ground, gains = [np.abs(clutter((96, 72), rng)) for _ in range(250)] + [np.zeros((9, 9))], []
    rights = []
    for number in (206, 208, 210, 212):
        survey = simulated_survey(number, rng, views=70)
        views = [[each.amplitude for each in survey if each.label == str(n)] for n in range(7)]
        objects = [view for n, group in enumerate(views) for view in group[22 : 70 - 6 * n]]
        shown = [view for group in views[:5] for view in group[:2]]
        asked = [view for group in views[:5] for view in group[2:22]]
        galleries = [
            pipeline.enroll(shown, "aabbccddee", pool, **UP) for pool in (None, objects + ground)
        ]
        alone, taught = (
            accuracy(pipeline.classify(asked, each), np.repeat(list("abcde"), 20))
            for each in galleries
        )
        gains.append(taught - alone)
        places = [int(each.id.split()[1]) for each in galleries[1].learned]
        assert len(places) > 60
        assert max(places) < len(objects)
        truths = np.repeat(list("abcdefg"), [48 - 6 * n for n in range(7)])[places]
        rights.append(np.mean(truths == [each.label for each in galleries[1].learned]))
    assert np.mean(gains) > 0.02
    assert np.mean(rights) > 0.78


def test_a_dense_archive_lifts_one_example_a_class_by_fifteen_points(pipeline, data, rng):
    folders = sorted((data / "labelled/mstar/support").iterdir())[:5]
    views = [[echosight.read(path)[0] for path in sorted(each.iterdir())] for each in folders]
    views = [[group[index] for index in rng.permutation(len(group))] for group in views]
    shown, asked, archive = (
        [view for group in views for view in group[part]]
        for part in (slice(1), slice(1, 21), slice(21, None))
    )
    galleries = [pipeline.enroll(shown, "abcde", pool, **UP) for pool in (None, archive)]
    truths = np.repeat(list("abcde"), 20)
    alone, taught = (accuracy(pipeline.classify(asked, each), truths) for each in galleries)
    assert taught > alone + 0.15


@pytest.mark.parametrize(("count", "least_recall"), [(500, 1), (8000, 0.95)])
def test_neighbours_are_found_exactly_in_a_small_archive_and_nearly_in_a_large(
    count, least_recall, rng
):
    points = np.cos(rng.normal(size=(count, 4)) @ rng.normal(size=(4, 96))).astype("f4")
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    truths = np.argsort(-points[:200] @ points.T)[:, :6]
    found = nearest_neighbours(points, 6)[0][:200]
    assert (truths[:, :, None] == found[:, None]).any(axis=2).mean() >= least_recall


def test_leave_one_out_is_what_refitting_without_each_example_gives(rng):
    features = rng.normal(size=(12, 6)) + np.eye(6)[np.arange(12) % 3]
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    head = Head(Views(features, np.arange(12) % 3, np.arange(12)))
    kernel = np.exp(head.decay * squared_distances(features, features)) + 0.03 * np.eye(12)
    for left_out, guess in enumerate(head.left_out_classes()):
        rest = np.delete(np.arange(12), left_out)
        weights = np.linalg.solve(kernel[np.ix_(rest, rest)], np.eye(3)[rest % 3])
        assert (kernel[left_out, rest] @ weights).argmax() == guess


def test_the_report_names_the_classes_that_are_really_one(pipeline, fleet, rng):
    images = [fleet.chip(name, rng) for name in ["lorry"] * 30 + ["dozer"] * 6]
    report = pipeline.enroll(images, ["a", "b"] * 15 + ["c"] * 6, **UP).report
    assert report.accuracy < 0.85
    assert {report.confusions[0].label, report.confusions[0].taken_for} == {"a", "b"}


def test_a_saved_gallery_gives_the_same_answers_and_outlives_its_features(
    pipeline, gallery, gallery_file, queries
):
    expected, refitted = pipeline.classify(queries[0], gallery), Gallery.load(gallery_file)
    assert pipeline.classify(queries[0], Gallery.load(gallery_file)) == expected
    refitted.features.clear()
    assert pipeline.classify(queries[0], refitted) == expected
    stale = Gallery.load(gallery_file)  # as if saved with fewer poses of each example
    stale.features.update({name: rows[8:] for name, rows in stale.features.items()})
    assert pipeline.classify(queries[0], stale) == expected
    assert refitted.id == gallery.id


def test_classes_can_be_added_and_removed(pipeline, gallery, fleet, rng):
    images = [fleet.chip("stranger", rng) for _ in range(4)]
    grown = pipeline.enroll(images, ["Étoile 5"] * 4, gallery=gallery, remove=["lorry"])
    assert grown.classes == {"carrier": 8, "dozer": 8, "Étoile 5": 4}
    assert pipeline.enroll(images[:1], ["dozer"], gallery=grown).classes["Étoile 5"] == 3


def test_enrolment_names_what_is_wrong(pipeline, gallery, fleet, rng):
    chip = fleet.chip("lorry", rng)
    for call, message in [
        (lambda: pipeline.enroll([chip], ["a"]), "range_direction"),
        (lambda: pipeline.enroll([chip], ["a", "b"], **UP), "1 chips but 2 labels"),
        (lambda: pipeline.enroll([], [], **UP), "from 1 to"),
        (lambda: pipeline.enroll([chip, 0 * chip], "ab", **UP), "chip 1: the chip is empty"),
        (lambda: pipeline.enroll([], [], gallery=gallery, remove=["tank"]), "'tank'"),
        (lambda: pipeline.enroll([chip], "a", [chip] * 100_001, **UP), "at most 100,000"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_a_damaged_or_newer_gallery_is_refused(gallery_file, tmp_path):
    (tmp_path / "cut").write_bytes(gallery_file.read_bytes()[:-500])
    with pytest.raises(InputError, match="cut: not a gallery, or a damaged one"):
        Gallery.load(tmp_path / "cut")
    np.savez(tmp_path / "new.npz", header=np.frombuffer(b'{"version": 3}', "u1"))
    with pytest.raises(InputError, match="newer"):
        Gallery.load(tmp_path / "new.npz")


def test_an_eight_bit_picture_in_decibels_is_named(pipeline, gallery, queries):
    levels = [
        np.clip(5 * 20 * np.log10(np.abs(image)) + 110, 0, 255).astype("u1") for image in queries[0]
    ]
    assert accuracy(pipeline.classify(levels, gallery, scale="decibels"), queries[1]) > 0.85
    assert accuracy(pipeline.classify(map(as_bytes, queries[0]), gallery), queries[1]) > 0.85


def test_mstar_as_stored_and_cropped_get_the_same_answers(pipeline, data):
    def read(split, step):
        paths = sorted((data / "labelled/mstar" / split).glob("*/*"))[::step]
        whole = [echosight.read(path)[0].image for path in paths]
        cropped = [
            image[(len(image) - 128) // 2 :, (image.shape[1] - 128) // 2 :][:128, :128]
            for image in whole
        ]
        return whole, cropped, [path.parent.name for path in paths]

    shown, asked = read("support", 27), read("query", 12)
    whole, cropped = (
        pipeline.classify(asked[form], pipeline.enroll(shown[form], shown[2], **UP))
        for form in (0, 1)
    )
    assert nearest(whole) == nearest(cropped)
    assert accuracy(whole, asked[2]) > 0.85

"""Examples and chips that were cut in different ways still meet."""

from dataclasses import replace

import numpy as np
import pytest
from support import UP

from echosight import Chip
from echosight_runtime.detection.cutting import cut_chip
from echosight_simulation.survey import CLASSES, Planted

BOX = (45, 45, 83, 83)


@pytest.fixture(scope="module")
def shown(fleet):
    images, labels = fleet.examples(6, np.random.default_rng(3))
    return [np.abs(image) for image in images], labels


@pytest.fixture(scope="module")
def asked(fleet):
    return fleet.examples(10, np.random.default_rng(4))


def cropped(image, side):
    start = (len(image) - side) // 2
    return image[start : start + side, start : start + side]


def named_rightly(pipeline, gallery, chips, labels):
    return np.mean([each.label for each in pipeline.classify(chips, gallery)] == np.array(labels))


@pytest.mark.parametrize("sides", [[48], [54] + [48] * 17, [40, 47, 54, 62]], ids=str)
def test_tight_crops_serve_as_examples_for_larger_chips(pipeline, shown, asked, sides):
    crops = map(cropped, shown[0], np.resize(sides, 18))
    assert named_rightly(pipeline, pipeline.enroll(crops, shown[1], **UP), *asked) > 0.75


@pytest.mark.parametrize("sides", [[54], [12], [128], np.arange(36, 66)], ids=len)
@pytest.mark.parametrize("earlier_side", [48, 128])
def test_added_examples_do_not_wreck_a_gallery(pipeline, fleet, shown, asked, earlier_side, sides):
    earlier = pipeline.enroll([cropped(each, earlier_side) for each in shown[0]], shown[1], **UP)
    rng = np.random.default_rng(5)
    added = [cropped(np.abs(fleet.chip("stranger", rng)), side) for side in sides]
    grown = pipeline.enroll(added, ["stranger"] * len(added), gallery=earlier)
    assert named_rightly(pipeline, grown, *asked) > 0.75


@pytest.mark.parametrize("examples", ["chips", "crops", "contacts"])
def test_a_contact_is_named_from_its_own_box_and_not_its_neighbour(
    pipeline, fleet, shown, examples
):
    images, labels = shown
    if examples == "crops":
        images = map(cropped, images, np.resize([40, 47, 54, 62], 18))
    elif examples == "contacts":
        images = [cut_chip(Chip(image), BOX) for image in images]
    gallery, rng = pipeline.enroll(images, labels, **UP), np.random.default_rng(6)
    contacts, truths = [], []
    for bearing in np.linspace(0, 2 * np.pi, 24):
        own, other = rng.permutation(list(CLASSES))[:2]
        beside = Planted(other, 64 + 42 * np.sin(bearing), 64 + 42 * np.cos(bearing))
        image = fleet.image((128, 128), [Planted(own, 64, 64), beside], 0, rng)
        contacts.append(cut_chip(Chip(image), BOX))
        truths.append(own)
    assert named_rightly(pipeline, gallery, contacts, truths) > 0.85
    unboxed = [replace(each, detection=None) for each in contacts]
    assert named_rightly(pipeline, gallery, unboxed, truths) < 0.8


@pytest.mark.parametrize("direction", ["down", "left", "right"])
def test_a_contacts_box_turns_with_its_scene(pipeline, gallery, fleet, rng, direction):
    image = fleet.image((200, 160), [Planted("lorry", 30, 40), Planted("dozer", 70, 70)], 0, rng)
    turned, box = {
        "down": (image[::-1], (22, 152, 58, 188)),
        "left": (image.T, (12, 22, 48, 58)),
        "right": (image[::-1].T, (152, 22, 188, 58)),
    }[direction]
    contacts = [
        cut_chip(Chip(image, **UP), (22, 12, 58, 48)),
        cut_chip(Chip(turned, range_direction=direction), box),
    ]
    upright, other = pipeline.classify(contacts, gallery)
    assert upright.label == other.label == "lorry"
    assert other.confidence == pytest.approx(upright.confidence, abs=0.02)

"""Objects enrolled at one look angle are known at others."""

import numpy as np
import pytest
from support import UP

from echosight import Gallery
from echosight_runtime.recognition import looks
from echosight_simulation import ground
from echosight_simulation.imaging import Placement, Sensor, render
from echosight_simulation.vehicles import random_vehicle


def test_a_rendered_shadow_is_longer_or_shorter_by_its_factor_and_the_object_stays():
    window = np.zeros((1, 96, 96), "f4")
    window[0, 64:76, 30:66], window[0, 30:60, 30:66] = 2.5, -1
    for factor, look in zip(looks.SHADOW_FACTORS, looks.rendered(window), strict=True):
        assert np.array_equal(look > 0, window[0] > 0)
        assert np.sum(look[:, 48] < 0) == pytest.approx(30 * factor, abs=2)


def views(targets, count, depression_deg, rng):
    sensor = Sensor(depression_deg=depression_deg)
    placed = (Placement(t, 68, 40, rng.uniform(0, 6.3)) for t in targets for _ in range(count))
    images = (render(ground.field((112, 80), rng), [each], sensor, rng) for each in placed)
    return [np.abs(image).clip(max=12) for image in images]


@pytest.mark.parametrize(("enrolled_deg", "asked_deg"), [(17, 30), (30, 18)])
def test_known_objects_stay_known_and_strangers_do_not(pipeline, rng, enrolled_deg, asked_deg):
    kept, refused = [], []
    for _ in range(3):
        targets = [random_vehicle(rng) for _ in range(8)]
        gallery = pipeline.enroll(
            views(targets[:4], 10, enrolled_deg, rng), np.repeat(range(4), 10), **UP
        )
        asked = views(targets, 8, asked_deg, rng)
        answers = pipeline.classify(asked, gallery)
        assert answers[:8] == [pipeline.classify([chip], gallery)[0] for chip in asked[:8]]
        labels = {example.id: example.label for example in gallery.examples}
        assert all(labels[each.example] == each.nearest for each in answers)
        kept += [each.label == str(n // 8) for n, each in enumerate(answers[:32])]
        refused += [each.label is None for each in answers[32:]]
    assert np.mean(kept) > 0.7
    assert np.mean(refused) > 0.55


@pytest.mark.parametrize(
    ("enrolled_deg", "asked_deg", "factor"),
    [
        ([17, 17], 15, 1),
        ([16, 18], 30, 0.55),
        ([30, 30], 17, 1.7),
        ([17, 17], 24, None),
        ([17, 30], 30, None),
        ([17, None], 30, None),
        ([17, 17], None, None),
    ],
)
def test_stated_angles_choose_a_look_only_where_one_fits_every_example(
    enrolled_deg, asked_deg, factor
):
    look = looks.stated_look(looks.angle_range(enrolled_deg), asked_deg)
    assert (1, *looks.SHADOW_FACTORS, None)[look] == factor


def test_a_saved_gallery_uses_the_angle_of_a_chip_but_never_lends_its_own(pipeline, rng):
    targets = [random_vehicle(rng) for _ in range(4)]
    examples, labels = views(targets, 10, 30, rng), np.repeat(range(4), 10)
    plain = pipeline.enroll(examples, labels, **UP)
    saved = pipeline.enroll(examples, labels, **UP, grazing_deg=30).to_bytes()
    angled, asked = Gallery.from_bytes(saved), views(targets, 8, 17, rng)

    def trust(**stated):
        answers = pipeline.classify(asked, angled, **stated)
        return np.mean([a.confidence * (a.label == str(n // 8)) for n, a in enumerate(answers)])

    assert angled.id != plain.id
    assert pipeline.classify(asked, angled) == pipeline.classify(asked, plain, grazing_deg=17)
    assert trust(grazing_deg=17) > 0.7
    assert trust(grazing_deg=30) < trust(grazing_deg=17) - 0.02

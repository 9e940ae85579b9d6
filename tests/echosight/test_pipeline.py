import multiprocessing
from pathlib import Path

import msgspec
import numpy as np
import pytest
from support import UP, defocused, points

import echosight
from echosight import Chip, InputError, Navigation, SideLooking
from echosight_runtime.data.chip import Metadata

HERE = Navigation(latitude=50, longitude=1, heading_deg=0, altitude_m=10)


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"id": 1.5}, "an id"),
        ({"time": "noon"}, "seconds since 1970"),
        ({"time": float("nan")}, "seconds since 1970"),
        ({"time": -2.2e9}, "seconds since 1970"),
        ({"geometry": {"side": "port"}}, "SideLooking"),
        ({"geocoded": "no"}, "True or False"),
        ({"range_direction": "Up"}, "one of up"),
        ({"grazing_deg": 90}, "between 0 and 90"),
    ],
)
def test_a_chips_values_are_checked(facts, message):
    with pytest.raises(InputError, match=message):
        Chip(np.ones((8, 8)), **facts)


def test_a_grazing_angle_is_checked_and_carried_by_metadata():
    chip = Chip(np.ones((8, 8)), grazing_deg=np.float32(17))
    sent = msgspec.json.decode(msgspec.json.encode(Metadata.of(chip)), type=Metadata)
    assert Chip(chip.image).with_defaults(**sent.facts()).grazing_deg == 17
    with pytest.raises(InputError, match="grazing_deg is 0"):
        Metadata(grazing_deg=0)


def test_numbers_paths_and_numpy_scalars_give_a_gallery_that_loads(pipeline, fleet, rng, tmp_path):
    facts = {"range_direction": np.str_("up"), "pixel_spacing": np.float32(0.25)}
    ids = (5, np.int64(6), Path("a/b.npy"))
    chips = [Chip(fleet.chip("dozer", rng), id=each, time=np.int64(9), **facts) for each in ids]
    pipeline.enroll(chips, ["dozer"] * 3).save(tmp_path / "g")
    loaded = echosight.Gallery.load(tmp_path / "g")
    assert [example.id for example in loaded.examples] == ["5", "6", "a/b.npy"]
    assert type(chips[0].time) is type(chips[0].pixel_spacing) is float


def test_enrolment_refocuses_complex_examples(pipeline, rng):
    blurred = defocused(points((64, 96), rng))
    [focused] = pipeline.focus([blurred], **UP)
    given, sharp, unfocusable = (
        pipeline.enroll([image], ["a"], **UP).examples[0].amplitude
        for image in (blurred, np.abs(focused.image), np.abs(blurred))
    )
    np.testing.assert_allclose(given, sharp, atol=2e-3)
    assert given.mean() < 0.7 * unfocusable.mean()


def test_whatever_one_chip_raises_is_its_own_error(pipeline, gallery, fleet, rng):
    class Broken:
        def locate(self, *_):
            raise ZeroDivisionError

    good = Chip(fleet.chip("dozer", rng), **UP)
    chips = [good, Chip(good.image, geometry=Broken(), **UP), good]
    first, broken, last = pipeline.process(chips, gallery)
    assert "ZeroDivisionError" in broken.error
    assert first.prediction == last.prediction == pipeline.process([good], gallery)[0].prediction


def test_a_result_without_a_position_says_why(pipeline, rng):
    image, facts = points((64, 64), rng), {"pixel_spacing": 0.1, **UP}
    chips = [
        Chip(image, **facts),
        Chip(image, geometry=SideLooking(side="port", range_m=40), **facts),
        Chip(image, geometry=SideLooking(side="port", range_m=40, navigation=HERE), **UP),
        Chip(image, geometry=SideLooking(side="port", range_m=40, navigation=HERE), **facts),
    ]
    bare, lost, unscaled, placed = (result.unlocated for result in pipeline.process(chips))
    assert "no georeferencing" in bare
    assert lost.endswith("needs navigation")
    assert unscaled.endswith("needs pixel_spacing")
    assert placed is None


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_used_pipeline_works_in_a_forked_process(rng):
    chips = [defocused(points((64, 64), rng)) for _ in range(6)]
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    with echosight.Pipeline(threads=2, backend="onnxruntime") as pipeline:

        def rounds():
            return [each.rounds for each in pipeline.focus(chips, **UP)]

        expected = rounds()
        child = context.Process(target=lambda: answers.put(rounds()), daemon=True)
        child.start()
        assert answers.get(timeout=120) == expected
        child.join()

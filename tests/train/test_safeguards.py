import msgspec
import numpy as np
import torch
from support import as_bytes, points

from echosight_runtime.focus.gate import Gate, Gates
from echosight_train.dafi.run import load_judge
from echosight_train.ftl.own_chips import Pool
from echosight_train.ftl.run import load_embedder
from echosight_train.runs import starting_point
from echosight_train.safeguards import (
    FORGETTING_POINTS,
    autofocus_safeguards,
    hold_out,
    naming_checks,
)


@torch.no_grad()
def test_a_judge_that_prefers_blur_is_seen_to_do_harm(rng):
    judge, recipe = load_judge(starting_point("shipped", "judge"))
    open_gate = Gate(probability=0.5, gain=0.0)
    recipe = msgspec.structs.replace(recipe, validation_cases=20, gates=Gates(open_gate, open_gate))
    measure = autofocus_safeguards([points((48, 96), rng) for _ in range(8)], recipe)
    sound = measure(judge)
    judge.output.weight.neg_()
    assert sound["focus loss"].value < 0.05
    assert sound["share harmed"].value == 0
    assert measure(judge)["focus loss"].value > 0.2


def test_the_last_quarter_of_each_class_is_held_out():
    classes = np.array([0] * 8 + [1] * 4 + [2] * 3)
    training, held_out = hold_out(Pool(list(range(15)), classes, ["a", "b", "c"]))
    assert (held_out.amplitudes, held_out.classes.tolist()) == ([6, 7, 11], [0, 0, 1])
    assert sorted(training.amplitudes + held_out.amplitudes) == list(range(15))


@torch.no_grad()
def test_an_extractor_that_forgets_is_past_its_safeguard(fleet, rng):
    images, labels = fleet.examples(8, rng)
    names, classes = np.unique(labels, return_inverse=True)
    pool = Pool([as_bytes(image) / np.float32(20) for image in images], classes, list(names))
    validate, safeguards = naming_checks([pool], 64)
    extractor = load_embedder(starting_point("shipped", "extractor"))[0].extractor
    [before] = safeguards(extractor).values()
    assert validate(extractor) < 20
    for weight in extractor.parameters():
        if weight.ndim == 4:
            weight.copy_(weight.roll(1, 0))
    [after] = safeguards(extractor).values()
    assert after.value > before.value + FORGETTING_POINTS

import numpy as np
import pytest
import torch

from echosight_train.loop import Task, fit
from echosight_train.schedule import Schedule

REUSING = Schedule(steps=40, batch=8, rate=0.1, reuse=4, memory=20, checkpoint_every=10)


def train(folder, die_at=None):
    """Returns the weight, and the batches that it learned from."""
    torch.manual_seed(0)
    model, seen = torch.nn.Linear(1, 1), []

    def loss(model, values, doubled):
        if len(seen) == die_at:
            raise KeyboardInterrupt
        seen.append(values.flatten().tolist())
        torch.testing.assert_close(doubled, 2 * values)
        return (model(values) - doubled).float().square().mean()

    def make(size, done, rng):
        values = (rng.choice(1024, (size, 1)) / 1024).astype("f4")
        return values, 2 * values

    fit(Task(model, make, loss), REUSING, 0, folder)
    return model.weight.item(), seen


def test_each_reusing_batch_has_fresh_examples_and_draws_the_rest_from_its_memory(tmp_path):
    _, seen = train(tmp_path)
    fresh = [batch[:2] for batch in seen]
    assert np.shape(seen) == (40, 8)
    assert len(set(np.ravel(fresh))) > 70
    for step in range(9, 40):
        assert set(seen[step]) <= set(np.ravel(fresh[step - 9 : step + 1]))


def test_a_reusing_run_goes_on_exactly_as_if_it_had_not_been_stopped(tmp_path):
    weight, seen = train(tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "cut", die_at=25)
    assert train(tmp_path / "cut") == (weight, seen[20:])

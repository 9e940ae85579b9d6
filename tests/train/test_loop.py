import numpy as np
import pytest
import torch

from echosight_train.best import Safeguard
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


@pytest.mark.parametrize(("held_out_slope", "kept"), [(1.0, True), (2.0, False)])
def test_training_that_harms_held_out_data_keeps_the_starting_weights(
    tmp_path, caplog, held_out_slope, kept
):
    def tuned(die_at=None):
        model, steps = torch.nn.Linear(1, 1, bias=False), iter(range(REUSING.steps))
        torch.nn.init.ones_(model.weight)

        def loss(model, values):
            if next(steps) == die_at:
                raise KeyboardInterrupt
            return (model(values) - 2 * values).float().square().mean()

        def validate(model):
            return abs(model.weight.item() - held_out_slope)

        task = Task(model, lambda size, _, rng: [rng.random((size, 1), "f4")], loss, validate)
        fit(task, REUSING, 0, tmp_path)
        return model.weight.item()

    caplog.set_level("INFO", "echosight")
    with pytest.raises(KeyboardInterrupt):
        tuned(die_at=25)
    assert tuned() == pytest.approx(held_out_slope, abs=0 if kept else 0.3)
    assert f"held-out loss {held_out_slope - 1:.4f} before" in caplog.text
    assert ("starting weights are kept" in caplog.text) == kept


def test_the_best_weights_within_every_safeguard_are_kept(tmp_path):
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.ones_(model.weight)
    task = Task(
        model,
        lambda size, _, rng: [rng.random((size, 1), "f4")],
        lambda model, values: (model(values) - 2 * values).float().square().mean(),
        lambda model: abs(model.weight.item() - 2),
        safeguards=lambda model: {"drift": Safeguard(abs(model.weight.item() - 1), slack=0.5)},
    )
    fit(task, Schedule(steps=30, batch=8, rate=0.1, checkpoint_every=1), 0, tmp_path)
    assert 1.35 < model.weight.item() <= 1.5

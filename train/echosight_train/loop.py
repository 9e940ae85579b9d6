"""The training loop that every network shares.

A batch depends only on the seed, the step and the process, so a killed run resumes exactly.
"""

import logging
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torch.utils.tensorboard import SummaryWriter

from echosight_runtime.arrays import Array, Rng
from echosight_runtime.errors import EchoSightError
from echosight_train.best import LOSS, Best, Safeguards
from echosight_train.checkpoint import STATE_FILE, Checkpoint, prefixed
from echosight_train.progress import progress
from echosight_train.replay import Replay
from echosight_train.schedule import Schedule

log = logging.getLogger("echosight.train")

MakeBatch = Callable[[int, float, Rng], Sequence[Array]]
"""Given a size, the share of training that is done and a generator, returns a batch's arrays."""


@dataclass(frozen=True)
class Task:
    model: nn.Module
    make_batch: MakeBatch
    loss: Callable[..., Tensor]
    """Called with the model, and then each tensor of a batch."""
    validate: Callable[[nn.Module], float] | None = None
    """A loss on held-out data. The weights that minimise it are kept, even the starting ones."""
    optimiser: type[torch.optim.AdamW] = torch.optim.AdamW
    safeguards: Safeguards | None = None
    """Weights that do worse on any of these than the starting ones did are never kept."""


def fit(task: Task, schedule: Schedule, seed: int, folder: Path) -> float:
    """Train `task.model` in place, going on from `folder`'s checkpoint. Returns seconds spent."""
    accelerator = start_accelerator()
    model = on_device(task.model, accelerator.device)
    state = _State(model, _optimiser(model, schedule, task.optimiser))
    if (folder / STATE_FILE).exists():
        state.load(folder / STATE_FILE)
    elif task.validate:
        state.best.consider(model, task.validate, task.safeguards)
    wrapped = accelerator.prepare_model(model)
    batches = _batches(task, schedule, seed, state.step, accelerator)
    chief = accelerator.is_main_process
    board = SummaryWriter(str(folder / "logs"), purge_step=state.step + 1) if chief else None
    halves = torch.autocast(accelerator.device.type, torch.bfloat16, _uses_bfloat16(schedule))
    losses, began = [], time.monotonic() - state.seconds
    for batch in progress(batches, folder.name, schedule.steps - state.step) if chief else batches:
        for group in state.optimiser.param_groups:
            group["lr"] = schedule.rate * group["pace"] * schedule.rate_share(state.step)
        wrapped.train()
        with halves:
            loss = task.loss(wrapped, *batch)
        state.optimiser.zero_grad()
        accelerator.backward(loss)
        nn.utils.clip_grad_norm_(model.parameters(), 5.0, foreach=True)
        state.optimiser.step()
        state.step += 1
        losses.append(loss.detach())
        if state.step % schedule.checkpoint_every == 0 or state.step == schedule.steps:
            figures = {"loss": float(torch.stack(losses).mean())}
            if not math.isfinite(figures["loss"]):
                raise EchoSightError(f"{folder}: training diverged; lower schedule.rate")
            if task.validate:
                figures |= state.best.consider(model, task.validate, task.safeguards)
            losses, state.seconds = [], time.monotonic() - began
            if board:
                state.save(folder / STATE_FILE)
                _report(board, folder, state.step, schedule.steps, figures)
    if board:
        board.close()
        _report_outcome(folder, state.best)
    accelerator.wait_for_everyone()
    if state.best.weights:
        model.load_state_dict(state.best.weights)
    model.cpu().eval()
    return state.seconds


def on_device(model: nn.Module, device: torch.device) -> nn.Module:
    """Moved in place, with its convolutions laid out as they run fastest."""
    for weight in model.to(device).parameters():
        if weight.ndim == 4:
            # Not `contiguous`, which leaves a one-channel stem, and so its output, as it was.
            weight.data = weight.data.to(memory_format=torch.channels_last)
    return model


def start_accelerator() -> Accelerator:
    """Join torchrun's processes, if there are any, and pick this one's device."""
    return Accelerator(cpu=not torch.cuda.is_available(), mixed_precision="no")


def is_chief() -> bool:
    """Whether this is the one process that writes files."""
    return bool(start_accelerator().is_main_process)


def _batches(
    task: Task, schedule: Schedule, seed: int, step: int, accelerator: Accelerator
) -> Iterator[Sequence[Tensor]]:
    """This process's share of each batch from `step` on, with torch seeded for that step."""
    share = math.ceil(schedule.batch / accelerator.num_processes)
    fresh = math.ceil(share / schedule.reuse)
    # Some batches are made ahead, or the first few would be reused far more than the rest.
    ahead = schedule.steps // 20 if fresh < share else 0
    end = ahead + schedule.steps
    replay = Replay(min(math.ceil(schedule.memory / fresh), end) if fresh < share else 0)
    first = max(0, ahead + step - replay.batches) if step < schedule.steps else end
    source = _Batches(task.make_batch, fresh, end, seed, accelerator.process_index)
    loader = DataLoader(
        source,
        batch_size=None,
        sampler=range(first, end),
        num_workers=_workers(schedule, accelerator),
        pin_memory=accelerator.device.type == "cuda",
    )
    for number, made in enumerate(loader, first):
        torch.manual_seed(int(source.generator(number).integers(2**62)))
        batch = [part.to(accelerator.device, non_blocking=True) for part in made]
        if replay.batches:
            replay.keep(number, batch)
        if number >= ahead + step:
            yield replay.filled_up(batch, share) if replay.batches else batch


class _Batches(Dataset[Sequence[Array]]):
    def __init__(self, make: MakeBatch, size: int, steps: int, seed: int, process: int) -> None:
        self.make, self.size, self.steps, self.key = make, size, steps, [seed, process]

    def generator(self, step: int) -> Rng:
        return np.random.default_rng([*self.key, step])

    def __getitem__(self, step: int) -> Sequence[Array]:
        return self.make(self.size, step / self.steps, self.generator(step))


class _State:
    """Everything that a run needs in order to go on."""

    def __init__(self, model: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        self.model, self.optimiser = model, optimiser
        self.step, self.seconds, self.best = 0, 0.0, Best()

    def save(self, path: Path) -> None:
        tensors = prefixed("model.", self.model.state_dict()) | prefixed("best.", self.best.weights)
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors |= prefixed(f"optimiser.{index}.", moments)
        facts = {"step": self.step, "seconds": self.seconds, **self.best.facts()}
        facts["processes"] = start_accelerator().num_processes
        Checkpoint("state", tensors, facts).save(path)

    def load(self, path: Path) -> None:
        stored = Checkpoint.load(path, "state")
        self.model.load_state_dict(stored.under("model."))
        weights = [weight for group in self.optimiser.param_groups for weight in group["params"]]
        # The fused optimiser needs each moment laid out in memory as its weight is.
        moments = {
            index: {
                name: torch.empty_like(weight).copy_(value) if name != "step" else value
                for name, value in stored.under(f"optimiser.{index}.").items()
            }
            for index, weight in enumerate(weights)
        }
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.step, self.seconds = stored.facts["step"], stored.facts["seconds"]
        self.best = Best.restored(stored.under("best."), stored.facts)


def _optimiser(
    model: nn.Module, schedule: Schedule, kind: type[torch.optim.AdamW]
) -> torch.optim.Optimizer:
    """A layer with a `pace` attribute learns that many times as fast as the rest."""
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for layer in model.modules():
        for weight in layer.parameters(recurse=False):
            if weight.requires_grad:
                decay = schedule.weight_decay if weight.ndim > 1 else 0.0
                groups.setdefault((getattr(layer, "pace", 1.0), decay), []).append(weight)
    return kind(
        [
            {"params": weights, "pace": pace, "weight_decay": decay}
            for (pace, decay), weights in groups.items()
        ],
        fused=True,
    )


def _uses_bfloat16(schedule: Schedule) -> bool:
    if schedule.precision != "auto":
        return schedule.precision == "bfloat16"
    if torch.cuda.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    abilities = torch.cpu.get_capabilities()
    return any(abilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def _workers(schedule: Schedule, accelerator: Accelerator) -> int:
    if schedule.workers >= 0:
        return schedule.workers
    if accelerator.device.type == "cpu":
        return 0  # the network already has every core
    return min(16, max(1, (os.cpu_count() or 2) // torch.cuda.device_count() - 1))


def _report(
    board: SummaryWriter, folder: Path, step: int, steps: int, figures: dict[str, float]
) -> None:
    for name, value in figures.items():
        board.add_scalar(name, value, step)
    board.flush()
    summary = ", ".join(f"{name} {value:.4f}" for name, value in figures.items())
    log.info("%s: step %d of %d, %s", folder.name, step, steps, summary)


def _report_outcome(folder: Path, best: Best) -> None:
    for name, before in best.first.items():
        shown, after = "loss" if name == LOSS else name, best.figures[name]
        log.info("%s: held-out %s %.4f before, %.4f after", folder.name, shown, before, after)
    if best.first and best.figures == best.first:
        log.warning("%s: training did not help, so the starting weights are kept", folder.name)

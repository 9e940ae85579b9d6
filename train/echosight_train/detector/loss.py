"""What the detector is trained to minimise."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from echosight_runtime.detection.grid import OFFSET_PX, SIDE_PX

CELLS_AN_OBJECT = 200
"""The loss is divided by a fixed count, so that a batch with few objects weighs no more."""
BOX_WEIGHT = 1.5


def detection_loss(
    network: nn.Module,
    contrast: Tensor,
    centrality: Tensor,
    codes: Tensor,
    shares: Tensor,
    background_weight: float = 1.0,
) -> Tensor:
    """A cell's score learns how central it is times how good its box is, so good boxes rank first.

    That is the quality focal loss of Li et al. (2020). The arguments are a batch of `Targets`.
    """
    answers = network(contrast)
    logits, on_object = answers[..., 0], centrality > 0
    guessed, true = answers[on_object][:, 1:], codes[on_object]
    overlap = _overlap(guessed, true)
    error = functional.smooth_l1_loss(guessed, true, reduction="none", beta=0.1).mean(dim=1)
    weights = (shares * centrality)[on_object].sqrt()
    quality = torch.zeros_like(logits)
    quality[on_object] = centrality[on_object] * (0.25 + 0.85 * overlap.detach()).clamp(max=1)
    surprise = functional.binary_cross_entropy_with_logits(logits, quality, reduction="none")
    focal = surprise * (logits.sigmoid() - quality).abs().pow(1.5)
    focal = focal * (on_object + background_weight * (centrality == 0))
    total = 2 * focal.sum() + BOX_WEIGHT * (weights * (1 - overlap + 0.5 * error)).sum() / 2
    return total * (CELLS_AN_OBJECT / logits.numel())


def _overlap(first: Tensor, second: Tensor) -> Tensor:
    """The intersection over union of boxes, given as codes of the same cell."""
    sides = [each[:, 2:].clamp(-3, 3).exp() * SIDE_PX for each in (first, second)]
    apart = (first[:, :2] - second[:, :2]).abs() * OFFSET_PX
    common = torch.minimum((sides[0] + sides[1]) / 2 - apart, torch.minimum(*sides))
    shared = common.clamp(min=0).prod(dim=1)
    return shared / (sides[0].prod(dim=1) + sides[1].prod(dim=1) - shared)

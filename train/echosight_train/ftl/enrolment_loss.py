"""Learning features by enrolling them: the head that a gallery fits is fitted inside the loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from echosight_runtime.recognition.head import RIDGE, SHARPNESS

USUAL_DISTANCE = 1.2
"""A gallery measures this. Here it is fixed, so that a survey's features cannot shrink together."""
LOGITS_A_SCORE = {1: 16.0, 3: 12.0}
"""By the number of shots."""
LOGITS_LEFT_OUT = 10.0


def survey_loss(extractor: nn.Module, windows: Tensor) -> Tensor:
    """windows: (surveys, classes, views, 1, side, side)."""
    features = functional.normalize(extractor(windows.flatten(0, 2))[0].float())
    order = torch.randperm(windows.shape[2], device=windows.device)
    return enrolment_loss(features.unflatten(0, windows.shape[:3])[:, :, order])


def enrolment_loss(features: Tensor) -> Tensor:
    """Of galleries with one, a few, and all but one of each object's views.

    features: unit vectors, (surveys, classes, views, features), with the views in random order.
    """
    with torch.autocast(features.device.type, enabled=False):
        _, classes, views, _ = features.shape
        flat = features.float().transpose(1, 2).flatten(1, 2)
        kernel = torch.exp((flat @ flat.mT - 1) * (2 * SHARPNESS / USUAL_DISTANCE))
        targets = torch.eye(classes, device=flat.device).repeat(views, 1)
        losses = [
            _surprise(gain * _few_shot_scores(kernel, targets, shots), targets, shots * classes)
            for shots, gain in LOGITS_A_SCORE.items()
        ]
        inverse = _regularised_inverse(kernel)
        left_out = targets - inverse @ targets / inverse.diagonal(0, -2, -1)[..., None]
        losses.append(_surprise(LOGITS_LEFT_OUT * left_out[:, None], targets, 0))
        return torch.stack(losses).mean()


def _few_shot_scores(kernel: Tensor, targets: Tensor, shots: int) -> Tensor:
    """Each run of `shots` views is a gallery. Returns (surveys, galleries, chips, classes)."""
    size = shots * targets.shape[1]
    to_examples = kernel.unflatten(2, (-1, size)).transpose(1, 2)
    among = to_examples.unflatten(2, (-1, size)).diagonal(0, 1, 2).movedim(-1, 1)
    return to_examples @ (_regularised_inverse(among) @ targets[:size])


def _regularised_inverse(kernel: Tensor) -> Tensor:
    ridge = RIDGE * torch.eye(kernel.shape[-1], device=kernel.device)
    return torch.linalg.inv_ex(kernel + ridge)[0]


def _surprise(logits: Tensor, targets: Tensor, size: int) -> Tensor:
    """Cross entropy, over the chips that are not among a gallery's `size` examples."""
    _, galleries, chips, _ = logits.shape
    surprise = -(functional.log_softmax(logits, -1) * targets).sum(-1).mean(0)
    if not size:
        return surprise.mean()
    own = torch.eye(galleries, device=logits.device).repeat_interleave(size, 1)
    return (surprise * (1 - own)).sum() / (galleries * (chips - size))

"""Muon (Jordan et al. 2024), which trains a small convolutional network in fewer steps."""

from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ADAM_RMS = 0.2
"""The size of AdamW's usual update. Matching it lets one learning rate serve both."""


class Muon(torch.optim.AdamW):
    """A convolution steps along its momentum, made orthogonal. Other weights follow AdamW.

    torch's own Muon takes only matrices.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.ndim == 4 and weight.grad is not None:
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.sub_(self._update(weight, weight.grad), alpha=group["lr"])
                    weight.grad = None
        return super().step(closure)

    def _update(self, weight: Tensor, gradient: Tensor) -> Tensor:
        state = self.state[weight]
        if not state:
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        ahead = gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
        filters = ahead.permute(0, 2, 3, 1)  # as they lie in memory
        matrix = orthogonalised(filters.reshape(len(filters), -1))
        return (
            (matrix * (ADAM_RMS * max(matrix.shape) ** 0.5))
            .reshape(filters.shape)
            .permute(0, 3, 1, 2)
        )


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with all its singular values brought near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    result = (matrix / (matrix.norm() + 1e-12)).bfloat16()
    for _ in range(5):
        gram = result @ result.T
        factor = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        result = torch.addmm(result, factor, result, beta=linear)
    return result.float()

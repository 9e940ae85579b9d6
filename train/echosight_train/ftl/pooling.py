"""Brownian distance covariance (BDC) pooling."""

import math

import torch
from torch import Tensor, nn


def distance_covariance(maps: Tensor, scale: Tensor | float = 1.0) -> Tensor:
    """The doubly centred distances between channels, (batch, channels, channels).

    maps: (batch, channels, positions). Always in float32: halves overflow.
    """
    with torch.autocast(maps.device.type, enabled=False):
        maps = maps.float()
        energy = (maps * maps).sum(2, keepdim=True)
        squared = energy + energy.transpose(1, 2) - 2 * maps @ maps.transpose(1, 2)
        distance = torch.sqrt(scale * squared.relu() + 1e-5)
        distance = distance - distance.mean(1, keepdim=True)
        return distance - distance.mean(2, keepdim=True)


class BdcPooling(nn.Module):
    """Narrows the channels, then keeps the upper triangle of their distance covariance."""

    upper: Tensor

    def __init__(self, inputs: int, channels: int, positions: int) -> None:
        super().__init__()
        self.narrow = nn.Sequential(
            nn.Conv2d(inputs, channels, 1, bias=False), nn.BatchNorm2d(channels), nn.ReLU()
        )
        self.log_scale = nn.Parameter(torch.tensor(math.log(1 / (2 * positions))))
        rows, columns = torch.triu_indices(channels, channels)
        self.register_buffer("upper", rows * channels + columns, persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        covariance = distance_covariance(self.narrow(maps).flatten(2), self.log_scale.exp())
        return covariance.flatten(1).index_select(1, self.upper)

"""Brownian distance covariance (BDC) pooling."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

MAP_CHANNELS = 64


def distance_covariance(maps: Tensor, scale: Tensor | float = 1.0) -> Tensor:
    """The doubly centred distances between channels, (batch, channels, channels).

    maps: (batch, channels, positions). Always in float32: halves overflow.
    """
    with torch.autocast(maps.device.type, enabled=False):
        maps = maps.float()
        squared = _squared_distances(maps @ maps.transpose(1, 2))
        distance = torch.sqrt(scale * squared.relu() + 1e-5)
        distance = distance - distance.mean(1, keepdim=True)
        return distance - distance.mean(2, keepdim=True)


class BdcPooling(nn.Module):
    """Narrows the channels, then keeps the upper triangle of their distance covariance."""

    upper: Tensor

    def __init__(self, inputs: int, channels: int, positions: int) -> None:
        super().__init__()
        self.narrow = _narrowing(inputs, channels)
        self.log_scale = nn.Parameter(torch.tensor(math.log(1 / (2 * positions))))
        rows, columns = torch.triu_indices(channels, channels)
        self.register_buffer("upper", rows * channels + columns, persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        covariance = distance_covariance(self.narrow(maps).flatten(2), self.log_scale.exp())
        return covariance.flatten(1).index_select(1, self.upper)


class JoinedPooling(nn.Module):
    """BDC of several stages, and the last map, through one linear layer.

    That layer subsumes BDC's centring. The stages share each operator, because in a small network
    an operator costs more to call than to compute.
    """

    upper: Tensor

    def __init__(
        self, inputs: Sequence[int], positions: Sequence[int], channels: int, features: int
    ) -> None:
        super().__init__()
        self.shapes = [(channels, count) for count in positions]
        self.narrow = nn.ModuleList(_narrowing(count, channels) for count in inputs)
        self.narrow_map, self.map_size = (
            _narrowing(inputs[-1], MAP_CHANNELS),
            MAP_CHANNELS * positions[-1],
        )
        upper = torch.ones(len(inputs), channels, channels).triu(1).flatten().nonzero()[:, 0]
        self.register_buffer("upper", upper, persistent=False)
        joined = len(upper) + self.map_size
        self.join = nn.Sequential(nn.BatchNorm1d(joined), nn.Linear(joined, features))

    def forward(self, stages: Sequence[Tensor]) -> Tensor:
        narrowed = [
            narrow(maps).reshape(-1, *shape).float()
            for narrow, maps, shape in zip(self.narrow, stages, self.shapes, strict=True)
        ]
        layout = self.narrow_map(stages[-1]).reshape(-1, self.map_size).float()
        with torch.autocast(layout.device.type, enabled=False):
            products = torch.stack([maps @ maps.transpose(1, 2) for maps in narrowed], 1)
            squared = _squared_distances(products).flatten(1).index_select(1, self.upper)
        return self.join(torch.cat([squared.clamp(min=0.01).sqrt(), layout], 1))


def _squared_distances(products: Tensor) -> Tensor:
    """Between channels, from their inner products."""
    energy = (products * torch.eye(int(products.shape[-1]), device=products.device)).sum(
        -1, keepdim=True
    )
    one_way = energy - products
    return one_way + one_way.transpose(-1, -2)


def _narrowing(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )

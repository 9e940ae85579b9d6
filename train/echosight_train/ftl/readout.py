"""The last, linear step of a deployed extractor: it shortens and joins the kinds of feature."""

import torch
from torch import Tensor, nn

from echosight_train.ftl.network import Extractor

KEPT_OF_VECTOR = 320
KEPT_CHANNELS = 48


def unit(rows: Tensor) -> Tensor:
    """As torch's own `normalize`, which exports with two more operators."""
    return rows / rows.norm(dim=1, keepdim=True).clamp(min=1e-12)


class Projection(nn.Module):
    """Centres one kind of feature, keeps its principal axes, and scales it to unit length.

    A map keeps its layout, and only its channels are narrowed.
    """

    mean: Tensor
    axes: Tensor

    def __init__(self, shape: torch.Size) -> None:
        super().__init__()
        kept = min(shape[0], KEPT_OF_VECTOR if len(shape) == 1 else KEPT_CHANNELS)
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("axes", torch.eye(shape[0], kept))

    def forward(self, part: Tensor) -> Tensor:
        centred = (part - self.mean).movedim(1, -1)
        return unit((centred @ self.axes).flatten(1))

    def fit(self, samples: Tensor) -> None:
        self.mean.copy_(samples.mean(0))
        if self.axes.shape[0] > self.axes.shape[1]:
            rows = (samples - self.mean).movedim(1, -1).flatten(0, -2)
            axes = torch.svd_lowrank(rows, min(self.axes.shape[1], len(rows)))[2]
            self.axes.zero_()[:, : axes.shape[1]] = axes


class Embedder(nn.Module):
    """What a bundle runs: windows to unit vectors."""

    def __init__(self, extractor: Extractor) -> None:
        super().__init__()
        self.extractor, side = extractor.eval(), extractor.settings.window_px
        with torch.no_grad():
            parts = extractor(torch.zeros(1, 1, side, side))
        # A joined extractor's last layer is a readout already.
        projected = [] if extractor.settings.pooling == "joined" else parts
        self.readout = nn.ModuleList(Projection(part.shape[1:]) for part in projected)
        self.eval()

    def forward(self, windows: Tensor) -> Tensor:
        parts = self.extractor(windows)
        if self.readout:
            parts = [project(part) for project, part in zip(self.readout, parts, strict=True)]
        return unit(torch.cat(parts, 1))

    @torch.no_grad()
    def fit_readout(self, windows: Tensor) -> None:
        if not self.readout:
            return
        parts = zip(*(self.extractor(batch) for batch in windows.split(64)), strict=True)
        for projection, samples in zip(self.readout, parts, strict=True):
            assert isinstance(projection, Projection)
            projection.fit(torch.cat(samples))

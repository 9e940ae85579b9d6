"""ArtFlow (An et al., 2021): style transfer through an invertible network."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from echosight_train.resnet import ResNet

CONTENT_WEIGHT = 0.1


class Flow(nn.Module):
    """ActNorm, an invertible 1 x 1 convolution, and an additive coupling."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.shift = nn.Parameter(torch.zeros(channels, 1, 1))
        self.log_gain = nn.Parameter(torch.zeros(channels, 1, 1))
        self.mixing = nn.Parameter(torch.linalg.qr(torch.randn(channels, channels))[0].contiguous())
        last = nn.Conv2d(width, channels // 2, 3, padding=1)
        for weight in last.parameters():
            nn.init.zeros_(weight)
        self.coupling = nn.Sequential(
            nn.Conv2d(channels // 2, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 1),
            nn.ReLU(),
            last,
        )

    def forward(self, maps: Tensor) -> Tensor:
        maps = functional.conv2d(
            (maps + self.shift) * self.log_gain.exp(), self.mixing[..., None, None]
        )
        kept, moved = maps.chunk(2, 1)
        return torch.cat([kept, moved + self.coupling(kept)], 1)

    def inverse(self, maps: Tensor) -> Tensor:
        kept, moved = maps.chunk(2, 1)
        maps = torch.cat([kept, moved - self.coupling(kept)], 1)
        maps = functional.conv2d(maps, torch.linalg.inv(self.mixing)[..., None, None])
        return maps / self.log_gain.exp() - self.shift


class ArtFlowNetwork(nn.Module):
    """Two blocks, each a 2 x 2 squeeze and some flows."""

    def __init__(self, flows: int, width: int) -> None:
        super().__init__()
        self.per_block = flows
        self.flows = nn.ModuleList(Flow(c, width) for c in (4, 16) for _ in range(flows))

    def encode(self, images: Tensor) -> Tensor:
        for index, flow in enumerate(self.flows):
            images = flow(
                images if index % self.per_block else functional.pixel_unshuffle(images, 2)
            )
        return images

    def decode(self, latent: Tensor) -> Tensor:
        for index, flow in reversed(list(enumerate(self.flows))):
            assert isinstance(flow, Flow)
            latent = flow.inverse(latent)
            latent = latent if index % self.per_block else functional.pixel_shuffle(latent, 2)
        return latent

    def forward(self, contents: Tensor, styles: Tensor) -> Tensor:
        with torch.autocast(contents.device.type, enabled=False):  # halves would not invert
            return self.decode(adain(*self.encode(torch.cat([contents, styles])).chunk(2)))


def moments(maps: Tensor) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(maps.float(), (2, 3), keepdim=True)
    return mean, (variance + 1e-5).sqrt()


def adain(content: Tensor, style: Tensor) -> Tensor:
    """Give each channel of the content the mean and spread of the style's."""
    (mean, spread), (style_mean, style_spread) = moments(content), moments(style)
    return (content - mean) / spread * style_spread + style_mean


def perceptual_loss(
    perception: ResNet, network: nn.Module, contents: Tensor, styles: Tensor
) -> Tensor:
    """Keep the content's deep layout, and match the style's statistics at every depth."""
    perception.to(contents.device)
    restyled = network(contents, styles)
    with torch.no_grad():
        content_maps, style_maps = perception(contents), [styles, *perception(styles)]
    maps = [restyled, *perception(restyled)]
    loss = CONTENT_WEIGHT * functional.mse_loss(
        maps[-1].float(), adain(content_maps[-1], style_maps[-1])
    )
    for made, wanted in zip(maps, style_maps, strict=True):
        for ours, theirs in zip(moments(made), moments(wanted), strict=True):
            loss = loss + functional.mse_loss(ours, theirs)
    return loss

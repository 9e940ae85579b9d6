"""Judges of focus: the paper's, and the compact one that ships.

Both embed each image once, then pass the two embeddings through a fully connected head.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from echosight_runtime.focus.measurements import EVIDENCE
from echosight_train.dafi.recipe import Network
from echosight_train.resnet import ResNet

Layer = tuple[Tensor, Tensor]
"""The weight, (outputs, inputs), and the bias of a linear layer. A ReLU joins each to the next."""


class PooledResNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = ResNet("resnet18")

    def forward(self, windows: Tensor) -> Tensor:
        return self.backbone(windows)[-1].mean((2, 3))


class PaperJudge(nn.Module):
    """A shared ResNet-18, and a head on the concatenated features."""

    antisymmetric = False

    def __init__(self) -> None:
        super().__init__()
        self.embed = PooledResNet()
        self.hidden, self.norm, self.output = (
            nn.Linear(1024, 128),
            nn.BatchNorm1d(128),
            nn.Linear(128, 1),
        )

    def forward(self, windows: Tensor, evidence: Tensor) -> Tensor:
        features = self.embed(windows.flatten(0, 1)).unflatten(0, windows.shape[:2])
        first, second = _pairs(features)
        hidden = self.hidden(torch.cat([first, second], -1))
        return self.output(self.norm(hidden.flatten(0, 2)).view_as(hidden).relu()).float()

    def head(self) -> list[Layer]:
        folded = nn.utils.fuse_linear_bn_eval(self.hidden, self.norm)
        return [(folded.weight, folded.bias), (self.output.weight, self.output.bias)]


class SmallEmbedder(nn.Module):
    size = 24

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 16, 4, 2, 1)
        self.conv2 = nn.Conv2d(16, 32, 3, 2, 1)
        self.conv3 = nn.Conv2d(32, 32, 3, (1, 2), 1)
        self.conv4 = nn.Conv2d(32, self.size, 1)
        for layer in (self.conv1, self.conv2, self.conv3):
            nn.init.kaiming_normal_(layer.weight)

    def forward(self, windows: Tensor) -> Tensor:
        maps = self.conv3(self.conv2(self.conv1(windows).relu()).relu()).relu()
        return self.conv4(maps).relu().float().mean((2, 3))


class CompactJudge(nn.Module):
    """Sees the measured evidence too. Swapping a pair negates its outputs exactly."""

    antisymmetric = True
    contrast = 8.0  # two versions of one scene differ far less than two scenes do

    def __init__(self) -> None:
        super().__init__()
        self.embed = SmallEmbedder()
        self.hidden1 = nn.Linear(2 * self.embed.size + EVIDENCE, 128)
        self.hidden2 = nn.Linear(128, 64)
        self.output = nn.Linear(64, 2)

    def forward(self, windows: Tensor, evidence: Tensor) -> Tensor:
        """From (cases, versions, 1, h, w) to (cases, first, second, [log odds, gain])."""
        features = self.embed(windows.flatten(0, 1)).unflatten(0, windows.shape[:2])
        with torch.autocast(features.device.type, enabled=False):
            values = torch.cat([*_pairs(features), evidence], -1)
            for weight, bias in self.head()[:-1]:
                values = functional.linear(values, weight, bias).relu()
            values = self.output(values)
            return values - values.transpose(1, 2)

    def head(self) -> list[Layer]:
        size = self.embed.size
        shared, change, evidence = self.hidden1.weight.split([size, size, EVIDENCE], 1)
        change = change * self.contrast
        return [
            (torch.cat([shared - change, shared + change, evidence], 1), self.hidden1.bias),
            (self.hidden2.weight, self.hidden2.bias),
            (self.output.weight, self.output.bias),
        ]


JudgeNetwork = PaperJudge | CompactJudge


def build_judge(settings: Network) -> JudgeNetwork:
    return PaperJudge() if settings.kind == "paper" else CompactJudge()


def _pairs(features: Tensor) -> tuple[Tensor, Tensor]:
    first, second = torch.broadcast_tensors(features[:, :, None], features[:, None])
    return first, second


def ranking_loss(model: nn.Module, windows: Tensor, evidence: Tensor, quality: Tensor) -> Tensor:
    """Teach which of each two versions has the higher quality and, if it can say, by how much."""
    outputs = model(windows, evidence)
    gain = quality[:, None] - quality[:, :, None]
    # The first version is the input, and steps from it are the ones that decide.
    weight = 1 - torch.eye(quality.shape[1], device=gain.device)
    weight[0] *= 3
    weight[:, 0] *= 3
    better = torch.sigmoid(gain / 0.005)
    loss = functional.binary_cross_entropy_with_logits(outputs[..., 0], better, reduction="none")
    if outputs.shape[-1] > 1:
        loss = loss + 12 * (outputs[..., 1] - gain) ** 2
    return (loss * weight).mean() / weight.mean()

"""The extractor, and the classifier that teaches it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from echosight_train.ftl.pooling import BdcPooling, JoinedPooling
from echosight_train.ftl.recipe import Network
from echosight_train.resnet import ResNet

EMBEDDING = 192
COSINE_SCALE = 16.0
TEMPERATURE = 4.0
NEW_LAYER_PACE = 3.0  # against the pretrained ones


class Extractor(nn.Module):
    """Maps windows, (batch, 1, side, side), to one or more kinds of feature."""

    def __init__(self, settings: Network) -> None:
        super().__init__()
        self.settings = settings
        self.backbone = ResNet(
            settings.backbone, settings.stages, settings.last_stride, settings.channels
        )
        sides = [settings.window_px // 2 ** (stage + 2) for stage in range(settings.stages)]
        sides[-1] = sides[-2] // settings.last_stride
        pooled = {"bdc": [-1], "pyramid": [-2, -1]}.get(settings.pooling, [])
        self.poolings = nn.ModuleList(
            BdcPooling(self.backbone.channels[stage], settings.bdc_channels, sides[stage] ** 2)
            for stage in pooled
        )
        triangle = settings.bdc_channels * (settings.bdc_channels + 1) // 2
        self.size = len(pooled) * triangle or self.backbone.channels[-1]
        if settings.pooling == "pyramid":
            joined = self.size + self.backbone.channels[-1]
            self.embedding = nn.Sequential(
                nn.BatchNorm1d(joined), nn.Linear(joined, EMBEDDING), nn.BatchNorm1d(EMBEDDING)
            )
            self.size = EMBEDDING
        elif settings.pooling == "joined":
            self.size, positions = settings.joined_features, [side**2 for side in sides[-2:]]
            self.joined = JoinedPooling(
                self.backbone.channels[-2:], positions, settings.bdc_channels, self.size
            )

    def forward(self, windows: Tensor) -> list[Tensor]:
        """Each kind of feature. The first is the one that training classifies."""
        stages = self.backbone(windows)
        if self.settings.pooling == "joined":
            return [self.joined(stages[-2:])]
        average = stages[-1].mean((2, 3))
        if self.settings.pooling == "average":
            return [average]
        if self.settings.pooling == "bdc":
            return [self.poolings[0](stages[-1])]
        covariances = [pool(maps) for pool, maps in zip(self.poolings, stages[-2:], strict=True)]
        embedding = self.embedding(torch.cat([*covariances, average.float()], 1))
        return [embedding, *covariances, stages[-1]]

    def train(self, mode: bool = True) -> "Extractor":
        super().train(mode)
        if self.settings.pretrained:
            self.backbone.eval()
        return self


class Pupil(nn.Module):
    """An extractor with a classifier over the base classes."""

    def __init__(self, settings: Network, classes: int) -> None:
        super().__init__()
        self.extractor = Extractor(settings)
        self.dropout = nn.Dropout(0.5 if settings.pooling == "bdc" else 0)
        self.cosine = settings.classifier == "cosine"
        self.classifier = nn.Linear(self.extractor.size, classes, bias=not self.cosine)
        if settings.pretrained:
            for layer in set(self.modules()) - set(self.extractor.backbone.modules()):
                layer.pace = NEW_LAYER_PACE  # type: ignore[assignment]

    def forward(self, windows: Tensor) -> Tensor:
        features = self.dropout(self.extractor(windows)[0])
        if not self.cosine:
            return self.classifier(features).float()
        directions = functional.normalize(self.classifier.weight)
        return COSINE_SCALE * (functional.normalize(features) @ directions.T).float()


def distillation_loss(logits: Tensor, labels: Tensor, teacher_logits: Tensor | None) -> Tensor:
    """Cross entropy, averaged with the divergence from the previous generation if there is one."""
    loss = functional.cross_entropy(logits, labels)
    if teacher_logits is None:
        return loss
    pupil, teacher = ((each / TEMPERATURE).log_softmax(1) for each in (logits, teacher_logits))
    divergence = functional.kl_div(pupil, teacher, reduction="batchmean", log_target=True)
    return (loss + TEMPERATURE**2 * divergence) / 2

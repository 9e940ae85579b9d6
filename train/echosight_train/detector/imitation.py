"""A second task for the detector's features: to predict those of a network that knows ImageNet.

Boxes alone leave little in the features but "object or not", and teaching needs more.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from echosight_train.detector.network import FEATURES, DetectorNetwork
from echosight_train.loop import on_device, start_accelerator
from echosight_train.resnet import ResNet

CONTRAST_GAIN = 4.0  # brings contrast to about the spread of a standardised photograph


class Imitator(nn.Module):
    def __init__(self, network: DetectorNetwork, source: str) -> None:
        super().__init__()
        teacher = ResNet("resnet18", stages=3)
        teacher.load_imagenet(source)
        on_device(teacher, start_accelerator().device).eval()
        self._teach = teacher.forward  # not a submodule, so it is neither trained nor saved
        self.network, self.guess = network, nn.Conv2d(FEATURES, sum(teacher.channels[1:]), 1)

    def forward(self, contrast: Tensor) -> tuple[Tensor, Tensor]:
        """The detector's answers, and the mean squared error of the imitation."""
        with torch.no_grad():
            _, fine, coarse = self._teach(CONTRAST_GAIN * contrast)
            coarse = functional.interpolate(coarse, scale_factor=2, mode="bilinear")
            maps = torch.cat([fine, coarse.to(fine.dtype)], 1)
            wanted = functional.batch_norm(maps, None, None, training=True, eps=1e-3)
        features = self.network.features(contrast)
        return self.network.answers(features), functional.mse_loss(self.guess(features), wanted)

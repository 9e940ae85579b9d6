"""The detector's network: dense features of one level of a pyramid, and a linear head on them."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from echosight_runtime.arrays import FloatArray
from echosight_runtime.detection.search import LinearHead, Search
from echosight_train.checkpoint import Checkpoint
from echosight_train.resnet import normalised

FEATURES = 64


class _Layer(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        padding = (size - stride + 1) // 2
        convolution = nn.Conv2d(inputs, outputs, size, stride, padding, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs, momentum=0.02))

    def forward(self, maps: Tensor) -> Tensor:
        return normalised(self[0], self[1], maps).relu_()


class DenseFeatures(nn.Module):
    """Maps contrast, (batch, 1, rows, columns), to (batch, FEATURES, rows / 8, columns / 8).

    Both sides must be multiples of 32. Most weights lie at the coarse strides, where they are
    cheap to apply.
    """

    def __init__(self) -> None:
        super().__init__()
        self.stride8 = nn.Sequential(_Layer(1, 32, 8, 4), _Layer(32, 64, stride=2), _Layer(64, 64))
        self.stride16 = _Layer(64, 128, stride=2)
        self.residual16 = nn.Sequential(_Layer(128, 128), _Layer(128, 128))
        self.stride32 = nn.Sequential(
            _Layer(128, 192, stride=2), _Layer(192, 192), _Layer(192, 128, 1)
        )
        self.merge16 = nn.Sequential(_Layer(128, 128, 1), _Layer(128, 64, 1))
        self.merge8 = nn.Sequential(_Layer(64, 64), _Layer(64, FEATURES, 1))

    def forward(self, contrast: Tensor) -> Tensor:
        fine = self.stride8(contrast)
        middle = self.stride16(fine)
        middle = middle + self.residual16(middle)
        middle = middle + functional.interpolate(self.stride32(middle), scale_factor=2)
        return self.merge8(fine + functional.interpolate(self.merge16(middle), scale_factor=2))


class DetectorNetwork(nn.Module):
    """Gives each cell a logit and a box, as `echosight_runtime.detection.grid` defines them."""

    def __init__(self) -> None:
        super().__init__()
        self.features = DenseFeatures()
        self.fixed_statistics = False
        """Whether batch normalisation keeps its statistics in training, as it does in service."""
        self.head = nn.Linear(FEATURES, 5)
        self.calibration: Tensor
        """The gain and offset that make a logit the log odds that a detection is an object."""
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))
        with torch.no_grad():
            self.head.weight.mul_(0.1)
            self.head.bias.copy_(torch.tensor([-4.0, 0, 0, 0, 0]))

    def forward(self, contrast: Tensor) -> Tensor:
        """Returns (batch, rows / 8, columns / 8, 5), in single precision."""
        features = self.features(contrast).permute(0, 2, 3, 1)
        with torch.autocast(contrast.device.type, enabled=False):
            return self.head(features.float())

    def train(self, mode: bool = True) -> "DetectorNetwork":
        return super().train(mode and not self.fixed_statistics)

    def search(self) -> Search:
        """The runtime's search, with this network as it now is in place of a back end."""

        @torch.no_grad()
        def features(contrast: FloatArray) -> FloatArray:
            given = torch.from_numpy(contrast).to(self.head.weight.device)
            return self.features(given).cpu().numpy()

        return Search(features, LinearHead(**self.head_arrays()))

    def head_arrays(self) -> dict[str, FloatArray]:
        """What a bundle stores of the head: `weight`, (FEATURES, 5), and `bias`, (5,)."""
        weight, bias = (each.detach().cpu().numpy() for each in (self.head.weight, self.head.bias))
        weight, bias, (gain, offset) = weight.T.copy(), bias.copy(), self.calibration.tolist()
        weight[:, 0], bias[0] = gain * weight[:, 0], gain * bias[0] + offset
        return {"weight": weight, "bias": bias}


def load_detector(path: Path) -> DetectorNetwork:
    network = DetectorNetwork()
    network.load_state_dict(Checkpoint.load(path, "detector").tensors)
    return network.eval()

"""One-channel residual networks. Layer names follow timm's, so that its weights load."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

Backbone = Literal["resnet10", "resnet16", "resnet18", "resnet34", "resnet50", "resnet101"]
DEPTHS: dict[Backbone, tuple[int, ...]] = {
    "resnet10": (1, 1, 1, 1),
    "resnet16": (1, 2, 2, 2),
    "resnet18": (2, 2, 2, 2),
    "resnet34": (3, 4, 6, 3),
    "resnet50": (3, 4, 6, 3),
    "resnet101": (3, 4, 23, 3),
}


def normalised(convolution: nn.Module, norm: nn.Module, maps: Tensor) -> Tensor:
    """A convolution and its batch norm. With fixed statistics the two fold into one, for speed."""
    assert isinstance(convolution, nn.Conv2d)
    assert isinstance(norm, nn.BatchNorm2d)
    if norm.training or not torch.is_grad_enabled():
        return norm(convolution(maps))
    gain = norm.weight * torch.rsqrt(norm.get_buffer("running_var") + norm.eps)
    weight = convolution.weight * gain[:, None, None, None]
    bias = norm.bias - gain * norm.get_buffer("running_mean")
    return functional.conv2d(maps, weight, bias, convolution.stride, convolution.padding)


class Block(nn.Module):
    """A basic block, or a bottleneck when `width` is narrower than `outputs`."""

    def __init__(self, inputs: int, width: int, outputs: int, stride: int) -> None:
        super().__init__()
        if width == outputs:
            shapes = [(inputs, width, 3, stride), (width, outputs, 3, 1)]
        else:
            shapes = [(inputs, width, 1, 1), (width, width, 3, stride), (width, outputs, 1, 1)]
        self.depth = len(shapes)
        for number, (source, target, size, step) in enumerate(shapes, 1):
            self.add_module(
                f"conv{number}", nn.Conv2d(source, target, size, step, size // 2, bias=False)
            )
            self.add_module(f"bn{number}", nn.BatchNorm2d(target))
        nn.init.zeros_(self.get_parameter(f"bn{self.depth}.weight"))
        self.downsample = None
        if stride != 1 or inputs != outputs:
            self.downsample = nn.Sequential(
                nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
            )

    def forward(self, maps: Tensor) -> Tensor:
        skip = maps
        if self.downsample is not None:
            skip = normalised(self.downsample[0], self.downsample[1], maps)
        for number in range(1, self.depth + 1):
            maps = normalised(getattr(self, f"conv{number}"), getattr(self, f"bn{number}"), maps)
            maps = (maps + skip if number == self.depth else maps).relu_()
        return maps


class ResNet(nn.Module):
    """Maps (batch, 1, height, width) to the feature maps of each of its stages."""

    def __init__(
        self,
        name: Backbone,
        stages: int = 4,
        last_stride: int = 2,
        channels: int = 64,
    ) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, channels, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(channels)
        self.channels: list[int] = []
        inputs, expansion = channels, 4 if name in ("resnet50", "resnet101") else 1
        for stage, depth in enumerate(DEPTHS[name][:stages]):
            width, blocks = channels * 2**stage, []
            stride = 1 if stage == 0 else last_stride if stage == stages - 1 else 2
            for index in range(depth):
                blocks.append(Block(inputs, width, width * expansion, 1 if index else stride))
                inputs = width * expansion
            self.add_module(f"layer{stage + 1}", nn.Sequential(*blocks))
            self.channels.append(inputs)

    def forward(self, windows: Tensor) -> list[Tensor]:
        maps = normalised(self.conv1, self.bn1, windows).relu_()
        maps = functional.max_pool2d(maps, 3, 2, 1)
        stages = []
        for stage in range(len(self.channels)):
            maps = getattr(self, f"layer{stage + 1}")(maps)
            stages.append(maps)
        return stages

    def load_imagenet(self, repository: str) -> None:
        """Start from a timm model on the Hugging Face hub, its colours summed to one channel."""
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        weights = load_file(hf_hub_download(repository, "model.safetensors"))
        weights["conv1.weight"] = weights["conv1.weight"].sum(1, keepdim=True)
        self.load_state_dict({name: weights[name] for name in self.state_dict()})

"""Small changes of pose, sharpness, tone and noise, made on the training device."""

import torch
from torch import Tensor
from torch.nn import functional

from echosight_train.ftl.mixture import MIRRORED_SHARE


def augmented(windows: Tensor) -> Tensor:
    """No two uses of a view are then alike, and no sensor's exact grain is learned."""

    def between(low: float, high: float) -> Tensor:
        return windows.new_empty(len(windows), 1, 1, 1).uniform_(low, high)

    with torch.autocast(windows.device.type, enabled=False):
        pose = torch.eye(2, 3, device=windows.device) + 0.015 * torch.randn(
            len(windows), 2, 3, device=windows.device
        )
        pose[:, :, 2] *= 2
        pose[:, 0] *= torch.where(between(0, 1) < MIRRORED_SHARE, -1, 1)[:, 0, 0]
        grid = functional.affine_grid(pose, list(windows.shape), align_corners=False)
        windows = functional.grid_sample(windows, grid, "bicubic", "reflection", False)
        blurred = functional.avg_pool2d(functional.avg_pool2d(windows, 2, 1, 1), 2, 1)
        windows = torch.lerp(windows, blurred, between(-0.4, 0.6))
        gain = between(0.85, 1.15) * torch.where(windows < 0, between(0.8, 1.2), 1)
        return (
            gain * windows + between(-0.075, 0.075) + between(0, 0.12) * torch.randn_like(windows)
        )

"""Teaching a small extractor to give the features of large ones."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from echosight_train.ftl.readout import Embedder, unit
from echosight_train.ftl.recipe import Teacher
from echosight_train.loop import on_device


class Lesson:
    """The teachers' features, joined, and cut to the pupil's length along their principal axes."""

    def __init__(
        self, teachers: Sequence[tuple[Teacher, Embedder]], windows: Tensor, length: int
    ) -> None:
        self._teachers = [
            (teacher, on_device(embedder, windows.device).requires_grad_(False))
            for teacher, embedder in teachers
        ]
        features = torch.cat([self._features(batch) for batch in windows.split(64)])
        self._axes = features.new_zeros(features.shape[1], length)
        axes = torch.linalg.eigh(features.T @ features)[1].flip(1)[:, :length]
        self._axes[:, : axes.shape[1]] = axes * axes.sum(0).sign()  # the same in every process

    def loss(self, pupil: nn.Module, windows: Tensor, labels: Tensor) -> Tensor:
        """The labels play no part."""
        wanted = unit((self._features(windows) @ self._axes).float())
        return (unit(pupil(windows)[0].float()) - wanted).square().sum(1).mean()

    def _features(self, windows: Tensor) -> Tensor:
        parts = [
            teacher.share**0.5 * unit(embedder(windows)[:, : teacher.features or None])
            for teacher, embedder in self._teachers
        ]
        return torch.cat(parts, 1)

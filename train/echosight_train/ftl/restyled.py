"""The paper's data engine: glyphs restyled by ArtFlow after a folder of unlabelled chips."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from echosight_runtime.arrays import Array, FloatArray, Rng
from echosight_runtime.recognition.framing import choose_framing
from echosight_runtime.recognition.window import Framing, cut_window, untone
from echosight_train.ftl.artflow import ArtFlowNetwork, perceptual_loss
from echosight_train.ftl.glyphs import Glyphs, posed
from echosight_train.ftl.recipe import ArtFlow
from echosight_train.ftl.simulated import View
from echosight_train.loop import Task, fit, is_chief, start_accelerator
from echosight_train.resnet import ResNet

SHEET_FILE = "contact-sheet.png"
LEVELS_A_TONE, CLUTTER_LEVEL = 55, 90  # restyled glyphs are kept as bytes


class RestyledEngine:
    def __init__(
        self,
        glyphs: Glyphs,
        styles: list[FloatArray],
        settings: ArtFlow,
        side: int,
        seed: int,
        folder: Path,
    ) -> None:
        """Train the flow in `folder`, unless that is done, then restyle the glyphs once."""
        framing = choose_framing(styles)
        self.framing, self.side = Framing(None, framing.ceiling), side
        self._styles = np.array([cut_window(each, framing, side) for each in styles])[:, None]
        self._glyphs = glyphs.images
        network = self._trained(settings, seed, folder).to(device := start_accelerator().device)
        rng = np.random.default_rng([seed, 3])
        chosen = rng.permutation(len(glyphs.labels))[: settings.glyphs]
        self.images = np.empty((len(chosen), side, side), np.uint8)
        for start in range(0, len(chosen), 32):
            pair = self._pair(chosen[start : start + 32], rng)
            with torch.no_grad():
                made = network(*(torch.from_numpy(each).to(device) for each in pair)).cpu().numpy()
            self.images[start : start + 32] = _levels(made[:, 0])
            if start == 0 and is_chief():
                rows = [np.hstack(list(_levels(each[:12, 0]))) for each in (*pair, made)]
                Image.fromarray(np.vstack(rows)).save(folder / SHEET_FILE)
        labels = glyphs.labels[chosen]
        self.members = [np.flatnonzero(labels == name) for name in np.unique(labels)]
        self.classes = len(self.members)

    def view(self, label: int, rng: Rng) -> View:
        levels = np.roll(
            self.images[rng.choice(self.members[label])], rng.integers(-3, 4, 2), (0, 1)
        )
        tones = (levels.astype(np.float32) - CLUTTER_LEVEL) / LEVELS_A_TONE
        return untone(tones, self.framing.ceiling), self.framing

    def _trained(self, settings: ArtFlow, seed: int, folder: Path) -> ArtFlowNetwork:
        torch.manual_seed(seed)
        network, perception = ArtFlowNetwork(settings.flows, settings.width), ResNet("resnet18", 3)
        if settings.perception:
            perception.load_imagenet(settings.perception)
        loss = partial(perceptual_loss, perception.eval().requires_grad_(False))
        fit(Task(network, self._batch, loss), settings.schedule, seed, folder)
        return network

    def _batch(self, size: int, done: float, rng: Rng) -> tuple[FloatArray, FloatArray]:
        return self._pair(rng.integers(len(self._glyphs), size=size), rng)

    def _pair(self, chosen: Array, rng: Rng) -> tuple[FloatArray, FloatArray]:
        ink = np.array([posed(self._glyphs[i], self.side, rng, 15, (0.55, 0.85)) for i in chosen])
        # AdaIN can only rescale what is there, so a flat background would stay flat.
        contents = ink[:, None] * 1.6 + 0.3 * rng.standard_normal(ink.shape, np.float32)[:, None]
        return contents, self._styles[rng.integers(len(self._styles), size=len(chosen))]


def _levels(tones: FloatArray) -> Array:
    return np.clip(tones * LEVELS_A_TONE + CLUTTER_LEVEL, 0, 255).round().astype(np.uint8)

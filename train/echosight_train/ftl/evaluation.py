"""Few-shot accuracy over many episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from torch import nn

from echosight_runtime.arrays import FloatArray
from echosight_runtime.data.chip import Sensor
from echosight_runtime.errors import InputError
from echosight_runtime.recognition.framing import choose_framing
from echosight_runtime.recognition.poses import posed
from echosight_runtime.recognition.window import Framing, cut_window
from echosight_train.ftl.episodes import CLASSIFIERS, Episodes
from echosight_train.ftl.own_chips import Pool, read_pool
from echosight_train.ftl.run import embed
from echosight_train.plots import figure, save_json

SHOTS = (1, 2, 5, 10)
QUERIES = 15


class Score(msgspec.Struct):
    classifier: str
    ways: int
    shots: int
    mean: float
    interval: float
    """Half the width of the 95% interval of the mean, in points."""
    confusion: list[list[int]]
    """Rows are true classes, and columns guesses."""


@dataclass(frozen=True)
class Benchmark:
    support: Pool
    query: Pool | None
    framing: Framing | None = None
    """By default, the one that enrolment would choose."""

    @classmethod
    def read(cls, support: Path, query: Path | None, sensor: Sensor) -> "Benchmark":
        shown, asked = read_pool(support, sensor), read_pool(query, sensor) if query else None
        if asked and asked.names != shown.names:
            raise InputError(f"{query}: its classes are not those of {support}")
        return cls(shown, asked)

    def score(
        self,
        network: nn.Module,
        side: int,
        classifiers: Sequence[str],
        shots: Sequence[int],
        ways: int | None,
        count: int,
    ) -> list[Score]:
        framing = self.framing or choose_framing(self.support.amplitudes)

        def features(pool: Pool, pose: int = 0) -> FloatArray:
            windows = np.array([cut_window(each, framing, side) for each in pool.amplitudes])
            return embed(network, posed(windows, pose, framing))

        plain, scores = features(self.support), []
        asked = features(self.query) if self.query else plain
        shown = dict.fromkeys(classifiers, plain)
        if "gallery" in shown:  # enrolment shows its head each example's mirror image too
            shown["gallery"] = np.stack([plain, features(self.support, pose=1)])
        for examples in shots:
            queries, rng = (
                self.query.classes if self.query else None,
                np.random.default_rng(examples),
            )
            episodes = Episodes.draw(
                self.support.classes, queries, ways, examples, QUERIES, count, rng
            )
            scores += [self._score(name, shown[name], asked, episodes) for name in classifiers]
        return sorted(scores, key=lambda score: classifiers.index(score.classifier))

    def _score(
        self, classifier: str, shown: FloatArray, asked: FloatArray, episodes: Episodes
    ) -> Score:
        guesses = CLASSIFIERS[classifier](shown, asked, episodes)
        accuracies = 100 * (guesses == episodes.truths).mean(axis=1)
        interval = 1.96 * accuracies.std(ddof=1) / np.sqrt(len(accuracies))
        confusion = np.zeros((len(self.support.names),) * 2, int)
        np.add.at(confusion, (episodes.truths, guesses), 1)
        _, ways, shots = episodes.support.shape
        return Score(
            classifier, ways, shots, float(accuracies.mean()), float(interval), confusion.tolist()
        )


def save_scores(scores: Sequence[Score], names: list[str], folder: Path) -> None:
    save_json(folder / "scores.json", {"classes": names, "scores": scores})
    drawn = [score for score in scores if score.classifier == scores[0].classifier]
    with figure(folder / "confusion.png", len(drawn)) as panels:
        for panel, score in zip(panels, drawn, strict=True):
            shares = np.divide(
                score.confusion, np.maximum(np.sum(score.confusion, 1, keepdims=True), 1)
            )
            panel.imshow(shares, vmin=0, vmax=1, cmap="Blues")
            for row, column in np.argwhere(shares >= 0.05):
                colour = "white" if shares[row, column] > 0.55 else "black"
                panel.text(
                    column,
                    row,
                    f"{100 * shares[row, column]:.0f}",
                    ha="center",
                    va="center",
                    color=colour,
                    size=8,
                )
            panel.set_xticks(range(len(names)), names, rotation=90)
            panel.set_yticks(range(len(names)), names)
            panel.set(
                title=f"{score.shots}-shot: {score.mean:.1f}%", xlabel="guess", ylabel="truth"
            )

"""How well a detector finds the boxed objects of a folder of scenes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from scipy.special import expit, logit

from echosight_runtime.chain import Chain
from echosight_runtime.detection.merging import Boxes
from echosight_runtime.detection.scene import Detector
from echosight_runtime.errors import InputError
from echosight_runtime.recognition.gallery import Gallery
from echosight_train.detector.boxed import BoxedScene
from echosight_train.detector.scoring import LOOSE, TIGHT, Ranking

SETTINGS = (0.001, 0.01, 0.05, 0.3, 2.0, 100.0)
"""The values of `false_alarms` that are reported."""


class WorkingPoint(msgspec.Struct, frozen=True):
    false_alarms: float
    recall: float
    precision: float
    false_per_scene: float


@dataclass(frozen=True)
class Evaluation:
    loose: Ranking
    tight: Ranking
    scenes: int

    @classmethod
    def of(
        cls,
        chain: Chain,
        scenes: Sequence[BoxedScene],
        gallery: Gallery | None = None,
        object_px: int | None = None,
    ) -> "Evaluation":
        """Each scene is searched once, at the lowest threshold, which holds all the others."""
        everything, found = Detector(max(SETTINGS), object_px), []
        for each in scenes:
            try:
                chips = chain.detect(each.scene, everything, gallery)
                objects = [chip.detection for chip in chips if chip.detection]
            except InputError as error:
                raise InputError(f"{each.scene.id}: {error}") from error
            edges = np.array([one.box for one in objects], float).reshape(-1, 4)
            found.append(Boxes(edges, logit(np.array([one.score for one in objects], float))))
        return cls(Ranking.of(found, scenes, LOOSE), Ranking.of(found, scenes, TIGHT), len(scenes))

    def at(self, false_alarms: float) -> WorkingPoint:
        hits, false = self.loose.counts(Detector(false_alarms).least_logit)
        recall, precision = hits / max(self.loose.objects, 1), hits / max(hits + false, 1)
        return WorkingPoint(false_alarms, recall, precision, false / self.scenes)

    def table(self) -> str:
        lines = [
            f"{self.loose.objects} objects in {self.scenes} scenes",
            f"average precision {self.loose.average_precision:.3f} at an overlap of {LOOSE}, "
            f"and {self.tight.average_precision:.3f} at {TIGHT}",
            f"{'--false-alarms':>14}{'recall':>9}{'precision':>11}{'false a scene':>15}",
        ]
        lines += [
            f"{p.false_alarms:14g}{p.recall:9.1%}{p.precision:11.1%}{p.false_per_scene:15.2f}"
            for p in map(self.at, SETTINGS)
        ]
        return "\n".join(lines)

    def save(self, folder: Path) -> None:
        """Write `detection.json` and `precision-recall.png`."""
        from echosight_train.plots import figure, save_json

        points = [self.at(setting) for setting in SETTINGS]
        figures = {
            "scenes": self.scenes,
            "objects": self.loose.objects,
            "ap": self.loose.average_precision,
            "ap50": self.tight.average_precision,
            "working_points": points,
        }
        save_json(folder / "detection.json", figures)
        with figure(folder / "precision-recall.png", panels=2) as (curves, scores):
            for overlap, ranking in ((LOOSE, self.loose), (TIGHT, self.tight)):
                label = f"overlap {overlap}: average precision {ranking.average_precision:.3f}"
                curves.plot(ranking.recall, ranking.precision, label=label)
            default = self.at(Detector().false_alarms)
            curves.plot(default.recall, default.precision, "ko", label="the default threshold")
            curves.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
            scores.plot(expit(self.loose.logits), self.loose.precision, label="precision")
            scores.plot(expit(self.loose.logits), self.loose.recall, label="recall")
            scores.set(xlabel="least score", xlim=(0, 1), ylim=(0, 1.02))
            for axes in (curves, scores):
                axes.legend(loc="lower left")
                axes.grid(alpha=0.3)

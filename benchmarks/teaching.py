"""What a few boxed scenes teach the detector, and what it forgets of other objects."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import echosight
from benchmarks.meters import Row
from echosight_runtime.detection.scene import Detector
from echosight_train.detector.boxed import BoxedScene, read_boxed
from echosight_train.detector.evaluation import Evaluation

TAUGHT_SCENES = (3, 10)
DRAWS = 5


def scores(
    pipeline: echosight.Pipeline, scenes: Sequence[BoxedScene], gallery: echosight.Gallery | None
) -> dict[str, float]:
    evaluation = Evaluation.of(pipeline.chain, scenes, gallery)
    default = evaluation.at(Detector().false_alarms)
    return {
        "ap": evaluation.loose.average_precision,
        "ap50": evaluation.tight.average_precision,
        "found": default.recall,
        "false_per_scene": default.false_per_scene,
    }


def loaded(folder: Path) -> list[BoxedScene]:
    return [each._replace(scene=each.scene.loaded()) for each in read_boxed(folder)]


def measure(data: Path | None) -> Iterator[Row]:
    rng, folders = np.random.default_rng(7), sorted(data.glob("scenes/*/train")) if data else []
    tests = {folder.parent.name: loaded(folder.parent / "test") for folder in folders}
    with echosight.Pipeline(threads=1) as pipeline:
        for folder, (name, test) in zip(folders, tests.items(), strict=True):
            yield {"set": name, "scenes": 0, **scores(pipeline, test, None)}
            train = read_boxed(folder)
            for count in TAUGHT_SCENES:
                rows = []
                for _ in range(DRAWS):
                    shown = [train[index] for index in rng.permutation(len(train))[:count]]
                    boxes = [[(*box, name) for box in each.boxes] for each in shown]
                    began = time.process_time()
                    gallery = pipeline.enroll_boxes([each.scene for each in shown], boxes)
                    rows.append(
                        {"s": time.process_time() - began} | scores(pipeline, test, gallery)
                    )
                means = {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}
                yield {"set": name, "scenes": count, **means}
            for other in sorted(tests.keys() - {name}):
                yield {"set": other, "taught_on": name, **scores(pipeline, tests[other], gallery)}

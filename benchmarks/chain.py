"""The Python calls, side by side with fastsar's PGA and with the papers' own chain."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from fastsar.autofocus import pga

import echosight
from benchmarks.gil import gil_share
from benchmarks.meters import Row, seconds
from echosight_runtime.arrays import ComplexArray, Rng
from echosight_simulation.motion import blurred
from echosight_simulation.survey import CLASSES, Fleet
from echosight_train.dafi.network import PaperJudge
from echosight_train.ftl.network import Extractor
from echosight_train.ftl.recipe import Network

UP = {"range_direction": "up"}
MAX_ITERATIONS = 20


def mosaics(data: Path | None, side: int, count: int, rng: Rng) -> list[ComplexArray]:
    """Real land chips if there are any, or else simulated ones, tiled and then blurred."""
    if data:
        stock = [chip.image.T for chip in echosight.read(data / "complex/land/test.npz")]
    else:
        stock = [Fleet().chip(name, rng, side=64) for name in CLASSES]
    grids = rng.integers(len(stock), size=(count, side // 64, side // 64))
    whole = [np.block([[stock[index] for index in row] for row in grid]) for grid in grids]
    return [blurred(image, (0.0, 0.7, 1.5, 2.5)[n % 4], rng) for n, image in enumerate(whole)]


def papers_chain() -> Callable[[ComplexArray], None]:
    """PGA with a ResNet-18 judge after each iteration, then a ResNet-18 extractor, in float32.

    The networks are untrained, so the loop runs until PGA itself has converged.
    """
    judge, extractor = PaperJudge().eval(), Extractor(Network(last_stride=1, window_px=128)).eval()

    @torch.no_grad()
    def run(image: ComplexArray) -> None:
        for _ in range(MAX_ITERATIONS):
            judge.embed(torch.from_numpy(np.abs(image))[None, None])  # each version only once
            transposed, _, [step] = pga(image.T, iterations=1)
            image = transposed.T
            if step["rms"] < 0.1:
                break
        window = torch.from_numpy(np.abs(image))[None, None]
        judge.embed(window)
        extractor(window)

    return run


def threading(
    one: echosight.Pipeline, two: echosight.Pipeline, chips: list, gallery: echosight.Gallery
) -> Row:
    """Turn about, because the host's speed wanders. Two busy cores would be perfect sharing."""
    rounds = []
    for _ in range(61):
        alone, used = seconds(one.process, chips, gallery), time.process_time()
        shared = seconds(two.process, chips, gallery)
        rounds.append([len(chips) / alone, alone / shared, (time.process_time() - used) / shared])
    names = ("chips_a_second", "two_threads_speedup", "busy_cores")
    quartiles = np.percentile(rounds, [25, 75], axis=0)[:, 1].round(2).tolist()
    medians = dict(zip(names, np.median(rounds, axis=0).tolist(), strict=True))
    return medians | {"speedup_quartiles": quartiles}


def measure(data: Path | None) -> Iterator[Row]:
    rng, papers = np.random.default_rng(7), papers_chain()
    with echosight.Pipeline(threads=1) as one, echosight.Pipeline(threads=2) as two:
        gallery = one.enroll(mosaics(data, 64, 40, rng), "abcd" * 10, **UP)
        calls = {
            "process": lambda chip: one.process([chip], gallery),
            "focus": lambda chip: one.focus([chip], **UP),
            "classify": lambda chip: one.classify([chip], gallery),
            "compare": lambda chip: one.compare([chip], [chip], **UP),
            "fastsar": lambda chip: pga(chip.T),
        }
        for side, count in ((64, 200), (128, 120), (256, 40), (512, 24), (1280, 5)):
            chips = mosaics(data, side, count, rng)
            times = [[seconds(call, chip) for call in calls.values()] for chip in chips]
            ms = dict(zip(calls, (1e3 * np.mean(times[1:], axis=0)).tolist(), strict=True))
            held = gil_share(partial(one.process, 4 * chips, gallery))
            yield {"px": side, **ms, "speedup": ms["fastsar"] / ms["process"], "gil_share": held}
        chips = mosaics(data, 128, 400, rng)
        theirs, ours = np.mean(
            [[seconds(c, chip) for c in (papers, calls["process"])] for chip in chips[:21]][1:], 0
        )
        yield {"papers_chain_ms": 1e3 * theirs, "speedup": theirs / ours}
        yield threading(one, two, chips, gallery)

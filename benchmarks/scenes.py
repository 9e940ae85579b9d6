"""Refocusing whole scenes: each kind of blur, a swaying track, and a file too large to hold."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

import echosight
from benchmarks.meters import Row, cold
from echosight_runtime.arrays import ComplexArray, Rng
from echosight_runtime.focus.carrier import measure_carrier
from echosight_runtime.focus.refocus import refocus_chip
from echosight_simulation.ground import seabed, speckle
from echosight_simulation.imaging import Sensor, through_aperture
from echosight_simulation.motion import scene_blurred
from echosight_simulation.stripmap import strehl_ratio, wandering_strip
from echosight_train.scene_evaluation import KINDS, score_scenes

SCENES = 12
LARGE_SHAPES = ((2048, 8192), (8192, 16384))


def stony_ground(shape: tuple[int, int], rng: Rng) -> ComplexArray:
    stones = (rng.random(shape) < 0.002) * rng.lognormal(2.3, 0.5, shape)
    ground = speckle(shape, rng) * (seabed(shape, rng) + stones)
    return through_aperture(ground, Sensor(taper=0.6)).astype(np.complex64)


def mosaics(path: Path, rng: Rng) -> list[ComplexArray]:
    """Of 8 x 8 real chips, each with its spectrum centred so that they share one aperture."""
    chips = [np.ascontiguousarray(chip.image.T) for chip in echosight.read(path)]
    centred = [chip * measure_carrier(chip).phasors for chip in chips]
    grids = rng.integers(len(chips), size=(SCENES, 8, 8))
    return [np.block([[centred[index] for index in row] for row in grid]) for grid in grids]


def blurs(pipeline: echosight.Pipeline, name: str, images: list[ComplexArray]) -> Iterator[Row]:
    scenes = [echosight.Chip(image, range_direction="up") for image in images]
    for kind in KINDS:
        score = score_scenes(pipeline.chain, scenes, kind, SCENES)
        yield {"scenes": name, "blur": kind, **msgspec.structs.asdict(score)}


def strips(pipeline: echosight.Pipeline, rng: Rng) -> Iterator[Row]:
    for sway_m in (0.01, 0.025, 0.05):
        ratios = []
        for truth, image in (wandering_strip((96, 800), sway_m, rng) for _ in range(4)):
            one = refocus_chip(image, pipeline.chain.loop)
            [focused] = pipeline.focus([image], range_direction="up")
            versions = (image, one.image if one else image, focused.image)
            ratios.append([strehl_ratio(version, truth) for version in versions])
        names = ("untouched", "one_phase", "refocused")
        yield {
            "strehl_at_sway_m": sway_m,
            **dict(zip(names, np.mean(ratios, 0).tolist(), strict=True)),
        }


def write_blurred_scene(path: Path, shape: tuple[int, int], rng: Rng) -> None:
    """One blurred piece, repeated: its blur wraps round, so the copies join."""
    piece = scene_blurred(stony_ground((256, 2048), rng), "drift", rng).astype(np.complex64)
    band = piece.take(range(shape[1]), axis=1, mode="wrap")
    stored = np.lib.format.open_memmap(path, "w+", np.complex64, shape)
    for top in range(0, shape[0], len(band)):
        stored[top : top + len(band)] = band[: shape[0] - top]
    stored.flush()


def large_files(rng: Rng) -> Iterator[Row]:
    for shape in LARGE_SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            write_blurred_scene(path := Path(folder, "scene.npy"), shape, rng)
            options = ("--range-direction", "up", "--threads", 1)
            spent = cold("focus", path, "--out", Path(folder, "out"), *options)
            yield {"megapixels": shape[0] * shape[1] / 1e6, **spent}


def measure(data: Path | None) -> Iterator[Row]:
    rng = np.random.default_rng(7)
    with echosight.Pipeline(threads=1) as pipeline:
        yield from strips(pipeline, rng)
        yield from blurs(pipeline, "stones", [stony_ground((256, 512), rng) for _ in range(SCENES)])
        if data:
            yield from blurs(pipeline, "land", mosaics(data / "complex/land/test.npz", rng))
    yield from large_files(rng)

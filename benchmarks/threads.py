"""Two threads against one, on large scenes and a long recording, in Python and by command."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import echosight
from benchmarks.commands import write_scene
from benchmarks.meters import Row, cold, seconds
from benchmarks.scenes import write_blurred_scene
from benchmarks.sonar import write_recording

ROUNDS = 3  # the host's speed wanders, so the two sides take turns
SIDE_PX, HELD_SHAPE, HOURS = 20_000, (4096, 16_384), 2


def compared(task: str, attempt: Callable[[int], Row]) -> Row:
    """`attempt` takes a number of threads, and gives its seconds and any peak memory."""
    rounds = [(attempt(1), attempt(2)) for _ in range(ROUNDS)]
    one_s, two_s = np.transpose([(one["s"], two["s"]) for one, two in rounds])
    return {
        "task": task,
        "one_thread_s": float(np.median(one_s)),
        "two_threads_s": float(np.median(two_s)),
        "speedup": float(np.median(one_s / two_s)),
        "speedup_by_round": (one_s / two_s).round(2).tolist(),
        "peak_mb": [round(each["peak_mb"]) for each in rounds[-1] if "peak_mb" in each],
    }


def in_python(task: str, call: Callable[[echosight.Pipeline], object]) -> Row:
    with echosight.Pipeline(threads=1) as one, echosight.Pipeline(threads=2) as two:
        call(two)  # which loads the kernels
        return compared(task, lambda threads: {"s": seconds(call, (one, two)[threads - 1])})


def by_command(task: str, command: str, path: Path, *options: str, out: Path | None = None) -> Row:
    def attempt(threads: int) -> Row:
        arguments = command, path, *options
        with path.open("rb") as stream:  # so that neither side waits for the disk
            while stream.read(2**24):
                pass
        if out is None:
            return cold(*arguments, "--threads", threads)
        shutil.rmtree(out, ignore_errors=True)  # or `run` would find its work done
        return cold(*arguments, "--threads", threads, "--out", out)

    return compared(task, attempt)


def on_file(name: str, path: Path, *described: str) -> Iterator[Row]:
    direction = described[-1] if described else None
    detect = partial(echosight.Pipeline.detect, scene=path, range_direction=direction)
    yield in_python(f"Pipeline.detect, {name}", detect)
    call = "run", path, "--detect", *described
    yield by_command(f"run --detect, {name}", *call)
    yield by_command(f"run --detect --out, {name}", *call, out=path.with_name("out"))


def measure(data: Path | None) -> Iterator[Row]:
    rng, upward = np.random.default_rng(7), ("--range-direction", "up")
    with TemporaryDirectory() as name:
        scene, recording = Path(name, "scene.npy"), Path(name, "line.xtf")
        write_scene(scene, SIDE_PX)
        yield from on_file("sharp scene", scene, *upward)
        write_blurred_scene(scene, (SIDE_PX, SIDE_PX), rng)
        yield by_command("focus", "focus", scene, *upward, out=Path(name, "out"))
        write_blurred_scene(scene, HELD_SHAPE, rng)
        yield in_python(
            "Pipeline.focus",
            partial(echosight.Pipeline.focus, chips=echosight.read(scene), range_direction="up"),
        )
        write_recording(recording, HOURS)
        yield from on_file("recording", recording)

"""Each command from a cold start, with its peak memory."""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.meters import Row, cold
from echosight_simulation.ground import speckle


def write_scene(path: Path, side: int) -> None:
    """Complex speckle, with an object every thousand pixels each way."""
    band = speckle((1000, side), np.random.default_rng(0))
    for left in range(490, side, 1000):
        band[:12, left : left + 30] *= 8
    with path.open("wb") as stream:
        header = {"descr": "<c8", "fortran_order": False, "shape": (side, side)}
        np.lib.format.write_array_header_1_0(stream, header)
        for _ in range(side // 1000):
            np.roll(band, 500, axis=0).tofile(stream)


def measure(data: Path | None) -> Iterator[Row]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        demo, gallery = folder / "demo", ("--gallery", folder / "demo/vehicles.gallery")
        uncompiled = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
        yield {
            "command": "demo, first ever",
            **cold("demo", "--out", folder / "first", env=uncompiled),
        }
        yield {"command": "demo", **cold("demo", "--out", demo)}
        chip = demo / "examples/lorry/0.npy"
        np.save(folder / "stack.npy", np.tile(np.load(chip), (2000, 1, 1)))
        for label, call in {
            "--help": ["--help"],
            "run, 1 chip": ["run", chip, *gallery],
            "focus, 1 chip": ["focus", chip, "--out", folder / "focused"],
            "enroll, 24 chips": ["enroll", demo / "examples", "--out", folder / "g"],
            "selftest": ["selftest"],
        }.items():
            yield {"command": label, **cold(*call, repeats=3)}
        yield {"command": "run, 2,000 chips", **cold("run", folder / "stack.npy", *gallery)}
        reported = cold("run", folder / "stack.npy", *gallery, "--out", folder / "out")
        yield {"command": "run --out, 2,000 chips", **reported}
        for side in (2000, 20_000):
            write_scene(folder / "scene.npy", side)
            out = folder / f"out{side}"
            figures = cold("run", folder / "scene.npy", "--detect", *gallery, "--out", out)
            found = len((out / "results.jsonl").read_text().splitlines())
            yield {
                "command": f"run --detect, {side} px",
                **figures,
                "found": found,
                "of": (side // 1000) ** 2,
            }

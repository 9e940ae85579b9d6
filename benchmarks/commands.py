"""Each command from a cold start, with its peak memory."""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.files import write_raster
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


def _chips(folder: Path, chip: Path, gallery: tuple[object, ...]) -> Iterator[Row]:
    for count in (2000, 20_000):
        np.save(stack := folder / "stack.npy", np.broadcast_to(np.load(chip), (count, 128, 128)))
        yield {"command": f"run, {count} chips", **cold("run", stack, *gallery)}
        reported = cold("run", stack, *gallery, "--out", folder / f"chips{count}")
        yield {"command": f"run --out, {count} chips", **reported}
    stack.unlink()


def _map_tiles(folder: Path) -> Iterator[Row]:
    """Small scenes, each with its own projection to set up and its own pictures in the report."""
    tile = np.abs(speckle((512, 512), np.random.default_rng(0)))
    tile[250:262, 240:270] *= 8
    for count in (20, 200):
        (tiles := folder / f"tiles{count}").mkdir()
        for number in range(count):
            write_raster(tiles / f"{number}.tif", tile)
        figures = cold("run", tiles, "--detect", "--out", tiles / "out")
        yield {"command": f"run --detect --out, {count} GeoTIFFs of 512 px", **figures}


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
        for label, call in {
            "--help": ["--help"],
            "run, 1 chip": ["run", chip, *gallery],
            "focus, 1 chip": ["focus", chip, "--out", folder / "focused"],
            "enroll, 24 chips": ["enroll", demo / "examples", "--out", folder / "g"],
            "run --detect, a sonar line of 70 s": ["run", demo / "line.xtf", "--detect"],
            "selftest": ["selftest"],
        }.items():
            yield {"command": label, **cold(*call, repeats=3)}
        yield from _chips(folder, chip, gallery)
        yield from _map_tiles(folder)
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

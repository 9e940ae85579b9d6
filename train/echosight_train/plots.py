"""Figures saved to files, with no display and no global state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import msgspec
from matplotlib.figure import Figure

from echosight_runtime.files.atomic import whole_file


@contextmanager
def figure(path: Path, panels: int = 1, size_in: float = 5.0) -> Iterator[list[Any]]:
    """Yield a row of axes, and save them when the block ends."""
    with mpl.rc_context({"text.parse_math": False}):  # a class may be named "$5"
        canvas = Figure((panels * size_in, size_in * 0.9), layout="constrained")
        yield list(canvas.subplots(1, panels, squeeze=False)[0])
        with whole_file(path) as draft:
            canvas.savefig(draft, dpi=110)


def save_json(path: Path, content: object) -> None:
    with whole_file(path) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(content), indent=1))

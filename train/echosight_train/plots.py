"""Figures saved to files, with no display and no global state."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from echosight_runtime.files.atomic import begins_with, refuse_overwriting, whole_file

_IS_PLOT = begins_with(rb"\x89PNG.*tEXtSoftware\x00Matplotlib")


@contextmanager
def figure(path: Path, panels: int = 1, size_in: float = 5.0) -> Iterator[list[Any]]:
    """Yield a row of axes, and save them when the block ends."""
    import matplotlib as mpl  # only here, so that evaluating needs no extra
    from matplotlib.figure import Figure

    refuse_overwriting(path, (), _IS_PLOT)
    with mpl.rc_context({"text.parse_math": False}):  # a class may be named "$5"
        canvas = Figure((panels * size_in, size_in * 0.9), layout="constrained")
        yield list(canvas.subplots(1, panels, squeeze=False)[0])
        with whole_file(path) as draft:
            canvas.savefig(draft, dpi=110)


def save_json(path: Path, content: object) -> None:
    """An earlier file is replaced only if it opens as this one does, up to its first key."""
    text = msgspec.json.format(msgspec.json.encode(content), indent=1)
    refuse_overwriting(path, (), begins_with(re.escape(text.partition(b":")[0])))
    with whole_file(path) as draft:
        draft.write_bytes(text)

"""Keeping a cache folder from growing with every upgrade."""

import os
import re
from contextlib import suppress
from pathlib import Path


def mark_used(*paths: Path) -> None:
    with suppress(OSError):  # a cache that cannot be written is not pruned either
        for path in paths:
            os.utime(path)


def prune(folder: Path, names: str, max_bytes: int) -> None:
    """Of the files whose names match, delete those used longest ago, until the rest fit."""
    with suppress(OSError):  # another process may be pruning too
        files = [(path.stat(), path) for path in folder.iterdir() if re.fullmatch(names, path.name)]
        for stat, path in sorted(files, key=lambda file: file[0].st_mtime, reverse=True):
            max_bytes -= stat.st_size
            if max_bytes < 0:
                path.unlink()

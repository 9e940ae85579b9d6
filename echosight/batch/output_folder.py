"""A folder of refocused files, in which only earlier outputs are ever replaced.

A refocused file looks just like a user's own, so the folder keeps a list of what was written.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec

from echosight_runtime.files.readers.files import SIDECAR_SUFFIX, sidecar_path

LIST_NAME = ".echosight-focus.jsonl"
MAX_NAME_BYTES = 255


class Output(msgspec.Struct, frozen=True):
    """A file as it was written. One that has since been changed or replaced is the user's."""

    name: bytes
    size: int
    modified_ns: int


class OutputFolder:
    def __init__(self, folder: Path, inputs: Iterable[Path]) -> None:
        self._folder = folder
        self._taken = {_identity(path) for path in inputs}
        self._outputs: set[Output] = set()
        with suppress(FileNotFoundError):
            for line in (folder / LIST_NAME).read_bytes().splitlines():
                with suppress(msgspec.DecodeError):
                    self._outputs.add(msgspec.json.decode(line, type=Output))

    def free_path(self, stem: Path, suffix: str) -> Path:
        """`stem` and `suffix` under the folder, with a number between them if that is taken."""
        endings = (f"-{number}{suffix}" if number > 1 else suffix for number in count(1))
        paths = (self._folder / stem.parent / _fitting(stem.name, ending) for ending in endings)
        path = next(path for path in paths if self._is_free(path))
        self._taken.add(_identity(path))
        return path

    def note_written(self, path: Path) -> None:
        written = [each for each in (path, sidecar_path(path)) if each.exists()]
        lines = msgspec.json.Encoder().encode_lines(map(self._as_output, written))
        with (self._folder / LIST_NAME).open("ab") as stream:
            stream.write(lines)

    def _is_free(self, path: Path) -> bool:
        return _identity(path) not in self._taken and all(
            not os.path.lexists(each) or self._as_output(each) in self._outputs
            for each in (path, sidecar_path(path))
        )

    def _as_output(self, path: Path) -> Output:
        found = path.lstat()
        return Output(os.fsencode(path.relative_to(self._folder)), found.st_size, found.st_mtime_ns)


def _identity(path: Path) -> str:
    """In lower case, because two names that differ only so are one file on some disks."""
    return os.path.realpath(path).lower()


def _fitting(stem: str, ending: str) -> str:
    """The name, cut short if it would leave no room for its sidecar's."""
    while stem and len(os.fsencode(stem + ending + SIDECAR_SUFFIX)) > MAX_NAME_BYTES:
        stem = stem[:-1]
    return stem + ending

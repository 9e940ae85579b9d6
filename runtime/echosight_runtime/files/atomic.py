"""Files that appear whole or not at all, and never in place of something else."""

import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from echosight_runtime.errors import InputError

_OPENING_BYTES = 4096
_MAX_SUFFIX = 16  # libraries go by a draft's suffix, but its name must fit the file system


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to. It replaces `path` only if the block succeeds.

    A file that is replaced keeps its permissions and owner, and a link to it stays a link.
    """
    real = Path(os.path.realpath(path))
    _refuse_special(path)
    real.parent.mkdir(parents=True, exist_ok=True)
    draft = real.with_name(f".{secrets.token_hex(6)}{path.suffix[:_MAX_SUFFIX]}")
    try:
        if real.exists():
            draft.touch(0o600)  # so that what was private is never readable meanwhile
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if real.exists():
            _copy_access(real, draft)
        draft.replace(real)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def refuse_overwriting(
    target: Path, inputs: Iterable[Path], is_same_kind: Callable[[Path], bool]
) -> None:
    """Raise unless `target` is absent, empty, or of the kind to be written and no input."""
    _refuse_special(target)
    if not os.path.exists(target):  # noqa: PTH110  # Path.exists raises on an overlong name
        return
    found = target.stat()
    for given in inputs:
        with suppress(OSError):  # an input that cannot be reached is not this file
            if os.path.samestat(found, given.stat()):
                raise InputError(f"{target}: is an input of this command; write somewhere else")
    if found.st_size and not is_same_kind(target):
        raise InputError(
            f"{target}: is not a file that this command writes, so it is left alone; "
            "move it, or write somewhere else"
        )


def begins_with(pattern: bytes) -> Callable[[Path], bool]:
    """A test of a file's kind: whether its first bytes match a regular expression."""

    def matches(path: Path) -> bool:
        with path.open("rb") as stream:
            return bool(re.match(pattern, stream.read(_OPENING_BYTES), re.DOTALL))

    return matches


def _refuse_special(path: Path) -> None:
    if os.path.exists(path) and not path.is_file():  # noqa: PTH110
        raise InputError(f"{path}: is a folder, device or pipe, and not a file to replace")


def _copy_access(source: Path, target: Path) -> None:
    if hasattr(os, "chown"):
        with suppress(PermissionError):  # only root may give a file away
            os.chown(target, source.stat().st_uid, source.stat().st_gid)
    shutil.copymode(source, target)

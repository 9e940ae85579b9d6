"""Putting a new bundle in a folder without losing anything that is there."""

import filecmp
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

import msgspec

from echosight_runtime.errors import InputError
from echosight_runtime.files.atomic import refuse_overwriting
from echosight_runtime.models.bundle import MANIFEST_FILE, FileName


class _Listing(msgspec.Struct):
    """What the manifests of all versions have, and another program's manifest.json has not."""

    version: int
    seal: str
    sha256: dict[FileName, str]


@contextmanager
def whole_bundle(out: Path, inputs: Collection[Path]) -> Iterator[Path]:
    """Yield an empty folder to fill. Its files move into `out` only if the block succeeds.

    Only the files that an earlier manifest there lists are replaced or removed.
    """
    earlier, existed = _bundle_files(out), out.exists()
    out.mkdir(parents=True, exist_ok=True)
    scratch = Path(mkdtemp(dir=out, prefix=".export-"))
    draft, previous = scratch / "new", scratch / "previous"
    try:
        draft.mkdir()
        yield draft
        changed = [path for path in draft.iterdir() if not _same(path, out / path.name)]
        stale = [out / name for name in earlier if not (draft / name).exists()]
        for target in (*(out / path.name for path in changed), *stale):
            refuse_overwriting(target, inputs, lambda path: path.name in earlier)
        _move_in(changed, out, earlier, previous)
        for path in stale:
            path.unlink(missing_ok=True)
    finally:
        if not previous.exists():  # else it is the one whole copy of the earlier bundle
            shutil.rmtree(scratch)
        if not existed and not any(out.iterdir()):
            out.rmdir()


def _bundle_files(out: Path) -> set[str]:
    """The files of the bundle in `out`, which must be absent or empty if it holds none."""
    if not out.exists() or (out.is_dir() and all(p.match(".export-*") for p in out.iterdir())):
        return set()
    try:
        listing = msgspec.json.decode((out / MANIFEST_FILE).read_bytes(), type=_Listing)
    except (OSError, msgspec.MsgspecError) as error:
        raise InputError(f"{out}: exists and is not a bundle; choose another --out") from error
    return {MANIFEST_FILE, *listing.sha256}


def _same(new: Path, old: Path) -> bool:
    return old.is_file() and filecmp.cmp(new, old, shallow=False)


def _move_in(files: list[Path], out: Path, earlier: set[str], previous: Path) -> None:
    """The earlier bundle is first copied to `previous`, which outlasts even a power cut."""
    copying = previous.with_name("copying")
    copying.mkdir()
    for name in earlier:
        if (out / name).exists():
            shutil.copy2(out / name, copying / name)
    for path in (*copying.iterdir(), *files):
        with path.open("rb") as stream:
            os.fsync(stream.fileno())
    copying.rename(previous)
    moved = []
    try:
        for path in sorted(files, key=lambda path: path.name == MANIFEST_FILE):
            if (out / path.name).exists():
                shutil.copymode(out / path.name, path)
            moved.append(path.replace(out / path.name))
    except BaseException:
        for path in moved:
            if (previous / path.name).exists():
                (previous / path.name).replace(path)
            else:
                path.unlink()
        shutil.rmtree(previous)
        raise
    shutil.rmtree(previous)

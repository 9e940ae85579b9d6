"""Finding the images in folders."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from echosight_runtime.errors import InputError

_LITTER = {"thumbs.db", "desktop.ini", "__macosx", "__pycache__", "icon\r"}
_NOT_IMAGES = {
    *(".csv", ".gallery", ".geojson", ".html", ".json", ".jsonl", ".log", ".md", ".pdf"),
    *(".ovr", ".prj", ".tfw", ".toml", ".txt", ".xlsx", ".xml", ".yaml", ".yml"),
}


def is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def image_files(inputs: Iterable[Path], leaving_out: Path | None = None) -> list[Path]:
    """Each file named, and the images under each folder, in order and once only."""
    found: dict[str, Path] = {}
    for given in inputs:
        for path in _walk(given, leaving_out) if given.is_dir() else [given]:
            found.setdefault(os.path.abspath(path), path)  # noqa: PTH100  # links stay distinct
    return list(found.values())


def labelled_files(folder: Path) -> dict[str, list[Path]]:
    """The images of each class, from one subfolder a class."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    classes = {
        # macOS stores accents apart from their letters.
        unicodedata.normalize("NFC", member.name): image_files([member])
        for member in sorted(folder.iterdir())
        if member.is_dir() and not is_litter(member.name)
    }
    if not classes:
        raise InputError(f"{folder}: no subfolders; put the examples of each class in their own")
    return classes


def loose_files(folder: Path) -> list[Path]:
    """The images in a folder itself, and not in its subfolders."""
    return [path for path in sorted(folder.iterdir()) if path.is_file() and _may_be_image(path)]


def _may_be_image(path: Path) -> bool:
    return not is_litter(path.name) and path.suffix.lower() not in _NOT_IMAGES


def _walk(folder: Path, leaving_out: Path | None, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    real = folder.resolve()
    if real in above or (above and leaving_out and real == leaving_out.resolve()):
        return
    try:
        members = sorted(folder.iterdir())
    except OSError:
        yield folder  # opening it will give the reason, and the rest goes on
        return
    for member in members:
        if is_litter(member.name):
            continue
        if member.is_dir():
            yield from _walk(member, leaving_out, (*above, real))
        elif _may_be_image(member):
            yield member

"""Finding the images in folders."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.companions import WORLD_SUFFIXES
from echosight_runtime.files.readers.snap import TIE_POINTS, is_quadrature

SAFE_MANIFEST = "manifest.safe"
_LITTER = {"thumbs.db", "desktop.ini", "__macosx", "__pycache__", "icon\r"}
_NOT_IMAGES = {
    *(".csv", ".gallery", ".geojson", ".html", ".json", ".jsonl", ".log", ".md", ".pdf"),
    *(".toml", ".txt", ".xlsx", ".xml", ".yaml", ".yml"),
    *(".aux", ".dim", ".hdr", ".idx", ".kml", ".msk", ".ovr", ".prj", ".pyxtf_idx", ".rpb"),
    *WORLD_SUFFIXES,
}


def is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def is_safe_product(folder: Path) -> bool:
    return os.path.isfile(folder / SAFE_MANIFEST)  # noqa: PTH113


def image_files(inputs: Iterable[Path], leaving_out: Path | None = None) -> list[Path]:
    """Each file named, and the images under each folder, in order and once only."""
    found: dict[str, Path] = {}
    for given in inputs:
        for path in _walk(given, leaving_out) if _is_folder(given) else [given]:
            found.setdefault(os.path.abspath(path), path)  # noqa: PTH100  # links stay distinct
    return list(found.values())


def labelled_files(folder: Path) -> dict[str, list[Path]]:
    """The images of each class, from one subfolder a class."""
    if not _is_folder(folder):
        raise InputError(f"{folder}: no such folder")
    classes = {
        # macOS stores accents apart from their letters.
        unicodedata.normalize("NFC", member.name): image_files([member])
        for member in sorted(folder.iterdir())
        if _is_folder(member) and not is_litter(member.name)
    }
    if not classes:
        raise InputError(f"{folder}: no subfolders; put the examples of each class in their own")
    return classes


def loose_files(folder: Path) -> list[Path]:
    """The images in a folder itself, and not in its subfolders."""
    members = sorted(folder.iterdir())
    return [path for path in members if os.path.isfile(path) and _may_be_image(path)]  # noqa: PTH113


def _may_be_image(path: Path) -> bool:
    """SNAP's file of Q is read together with its file of I."""
    return not (is_litter(path.name) or path.suffix.lower() in _NOT_IMAGES or is_quadrature(path))


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112  # Path.is_dir raises on an overlong name


def _is_special(path: Path) -> bool:
    """A pipe, socket or device. A broken link is not one: it is listed, and fails with a reason."""
    return os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113


def _walk(folder: Path, leaving_out: Path | None, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    real = Path(os.path.realpath(folder))  # Path.resolve raises on a loop of links
    if real in above or (above and leaving_out and str(real) == os.path.realpath(leaving_out)):
        return
    if is_safe_product(folder):
        yield folder / SAFE_MANIFEST
        return
    try:
        members = sorted(folder.iterdir())
    except OSError:
        yield folder  # opening it will give the reason, and the rest goes on
        return
    for member in members:
        if is_litter(member.name) or (folder.suffix == ".data" and member.name == TIE_POINTS):
            continue
        if _is_folder(member):
            yield from _walk(member, leaving_out, (*above, real))
        elif _may_be_image(member) and not _is_special(member):
            yield member

"""Opening a file of any supported format."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Chip, Metadata
from echosight_runtime.data.geometry import Cutout
from echosight_runtime.data.lazy_image import LazyImage, RowConsumer
from echosight_runtime.errors import BackendError, InputError
from echosight_runtime.files.readers import formats
from echosight_runtime.files.readers.companions import beside, describing
from echosight_runtime.files.readers.folders import SAFE_MANIFEST
from echosight_runtime.files.readers.snap import complex_parts
from echosight_runtime.files.readers.stored import Choice, band_index, refuse_oversized

SIDECAR_SUFFIX = ".json"


def file_format(path: Path) -> str:
    """The name of the module that reads this file."""
    with explained("a file"):
        return formats.file_format(path)


def open_chips(
    path: Path, choice: Choice = Choice(), consumer: RowConsumer | None = None, **defaults: Any
) -> list[Chip]:
    """The chips in a file, their pixels not yet read. Errors do not name the file.

    `defaults` stand for what the file does not say. They describe the scene, not its window.
    """
    name = file_format(path)
    with explained(name):
        reader = importlib.import_module(f"{__package__}.{name}")
        if not getattr(reader, "HAS_BANDS", False):
            band_index([None], choice.band)
        is_consumed = getattr(reader, "TAKES_ROW_CONSUMER", False) and not choice.window
        chips = reader.read(path, choice, consumer) if is_consumed else reader.read(path, choice)
    stated = stated_in_sidecar(path)
    prefix = stated.pop("id", str(path))
    for chip in chips:
        refuse_oversized(chip.shape)
    if "geometry" in stated:
        stated["unlocated"] = None
    chips = [
        replace(
            chip,
            image=_explaining(chip.image, name),
            id=prefix if len(chips) == 1 else f"{prefix}#{index}",
            source=str(path),
            **stated,
        ).with_defaults(**defaults)
        for index, chip in enumerate(chips)
    ]
    return [_windowed(chip, *choice.window) for chip in chips] if choice.window else chips


def read_chips(path: Path, choice: Choice = Choice()) -> list[Chip]:
    try:
        return [chip.loaded() for chip in open_chips(path, choice)]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def sidecar_path(path: Path) -> Path:
    return path.parent / (path.name + SIDECAR_SUFFIX)


def files_behind(path: Path) -> list[Path]:
    """Every file that reading this one may read. If none has changed, nor has what it gives."""
    found = [path, *beside(path, ".hdr", ".prj", ".msk"), *describing(path)]
    if path.name == SAFE_MANIFEST:
        found += sorted([*path.parent.glob("measurement/*"), *path.parent.glob("annotation/*.xml")])
    elif path.suffix == ".dim":
        found += sorted(path.with_suffix(".data").glob("*.img"))
    elif path.suffix == ".img":
        found += complex_parts(path) or ()
    sidecar = sidecar_path(path)
    return found + [sidecar] * os.path.isfile(sidecar)  # noqa: PTH113


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Decoders raise anything at all on a damaged file, so this is where that stops."""
    try:
        yield
    except (InputError, BackendError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror and error.filename:
            raise InputError(error.strerror.lower()) from error
        raise InputError(f"cannot be read as {name}; damaged or truncated? ({error})") from error


def _windowed(scene: Chip, top: int, left: int, rows: int, columns: int) -> Chip:
    """A window that reaches past the scene's edge ends there."""
    if top >= scene.shape[0] or left >= scene.shape[1]:
        raise InputError(
            f"the window begins at row {top:,} and column {left:,}, outside its "
            f"{scene.shape[0]:,} x {scene.shape[1]:,} pixels"
        )

    def fetch(down: slice, across: slice) -> Array:
        return scene.image[
            top + down.start : top + down.stop, left + across.start : left + across.stop
        ]

    shape = min(rows, scene.shape[0] - top), min(columns, scene.shape[1] - left)
    return replace(
        scene,
        image=LazyImage(shape, scene.image.dtype, fetch).as_array(),
        geometry=scene.geometry and Cutout(scene.geometry, scene, top, left),
        origin=(top, left),
    )


def _explaining(image: Array, name: str) -> Array:
    def fetch(rows: slice, columns: slice) -> Array:
        with explained(name):
            return image[rows, columns]

    consumed = image.consumed if isinstance(image, LazyImage) else None
    return LazyImage(image.shape, image.dtype, fetch, consumed=consumed).as_array()


def stated_in_sidecar(path: Path) -> dict[str, object]:
    sidecar = sidecar_path(path)
    if not os.path.isfile(sidecar):  # noqa: PTH113  # Path.is_file raises on an overlong name
        return {}
    try:
        return msgspec.json.decode(sidecar.read_text("utf-8-sig"), type=Metadata).facts()
    except (msgspec.MsgspecError, UnicodeDecodeError, OSError) as error:
        raise InputError(f"its sidecar {sidecar.name}: {error}") from error

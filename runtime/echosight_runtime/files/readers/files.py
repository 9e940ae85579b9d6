"""Opening a file of any supported format."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Chip, Metadata
from echosight_runtime.data.lazy_image import LazyImage
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.stored import Choice

MAX_SCENE_PIXELS = 2**32
SIDECAR_SUFFIX = ".json"

# By content, because MSTAR's extensions are serial numbers and others are often wrong.
_SIGNATURES = {
    "npy": (b"\x93NUMPY",),
    "npz": (b"PK\x03\x04",),
    "sicd": (b"NITF", b"NSIF"),
    "tiff": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "hdf5": (b"\x89HDF", b"MATLAB 7.3"),
    "matlab": (b"MATLAB 5",),
    "phoenix": (b"[PhoenixHeader",),
}


def file_format(path: Path) -> str:
    """The name of the module that reads this file."""
    with explained("a file"), path.open("rb") as stream:
        start = stream.read(32).lstrip()
    if not start:
        raise InputError("the file is empty")
    return next((name for name, magic in _SIGNATURES.items() if start.startswith(magic)), "picture")


def open_chips(path: Path, choice: Choice = Choice()) -> list[Chip]:
    """The chips in a file, their pixels not yet read. Errors do not name the file."""
    name = file_format(path)
    with explained(name):
        chips = importlib.import_module(f"{__package__}.{name}").read(path, choice)
    stated = _read_sidecar(path)
    prefix = stated.pop("id", str(path))
    for chip in chips:
        if chip.image.shape[0] * chip.image.shape[1] > MAX_SCENE_PIXELS:
            raise InputError(
                f"shape {chip.image.shape} is past the limit of {MAX_SCENE_PIXELS:,} pixels"
            )
    return [
        replace(
            chip,
            image=_explaining(chip.image, name),
            id=prefix if len(chips) == 1 else f"{prefix}#{index}",
            source=str(path),
            **stated,
        )
        for index, chip in enumerate(chips)
    ]


def read_chips(path: Path, choice: Choice = Choice()) -> list[Chip]:
    try:
        return [chip.loaded() for chip in open_chips(path, choice)]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def sidecar_path(path: Path) -> Path:
    return path.with_name(path.name + SIDECAR_SUFFIX)


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Decoders raise anything at all on a damaged file, so this is where that stops."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror and error.filename:
            raise InputError(error.strerror.lower()) from error
        raise InputError(f"cannot be read as {name}; damaged or truncated? ({error})") from error


def _explaining(image: Array, name: str) -> Array:
    def fetch(rows: slice, columns: slice) -> Array:
        with explained(name):
            return image[rows, columns]

    return LazyImage(image.shape, image.dtype, fetch).as_array()


def _read_sidecar(path: Path) -> dict[str, object]:
    sidecar = sidecar_path(path)
    if not sidecar.is_file():
        return {}
    try:
        return msgspec.json.decode(sidecar.read_text("utf-8-sig"), type=Metadata).facts()
    except (msgspec.MsgspecError, UnicodeDecodeError, OSError) as error:
        raise InputError(f"its sidecar {sidecar.name}: {error}") from error

"""PNG, JPEG, BMP and the like, at their full depth."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.lazy_image import LazyImage
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.companions import read_companions
from echosight_runtime.files.readers.orientation import oriented
from echosight_runtime.files.readers.rendering import Rendering
from echosight_runtime.files.readers.stored import Choice, Stored, band_index

HAS_BANDS = True
MAX_PICTURE_PIXELS = 2**29
FORMATS = ("PNG", "JPEG", "BMP", "PPM", "GIF", "WEBP")
# None of these formats has whole numbers of more than 16 bits, though Pillow may widen them.
_DEEP_MODES = {"I;16": np.uint16, "I;16B": np.uint16, "I": np.uint16, "F": np.float32}
_TOO_LARGE = f"past the limit of {MAX_PICTURE_PIXELS:,} pixels for a picture"

# Pillow's own guard is below the size of a survey scene. Ours replaces it, in _decoded().
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PICTURE_PIXELS)


def read(path: Path, choice: Choice) -> list[Chip]:
    picture = _decoded(path)
    kind = {"MPO": "JPEG", "PPM": "PNM"}.get(picture.format or "", picture.format or "")
    facts = read_companions(path, kind).facts or {"unlocated": "the picture has no world file"}
    turn = picture.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in picture.info else 1
    is_grey = Image.getmodebase(picture.mode) == "L"
    if choice.band:
        index = band_index(["grey"] if is_grey else ["red", "green", "blue"], choice.band)
        picture, is_grey = picture if is_grey else picture.convert("RGB").getchannel(index), True
    dtype = np.dtype(_DEEP_MODES.get(picture.mode, np.uint8))
    shape = picture.height, picture.width

    def part(rows: slice, columns: slice) -> Image.Image:
        return picture.crop((columns.start, rows.start, columns.stop, rows.stop))

    def colours(index: Any) -> Array:
        piece = part(*index[:2])
        if piece.mode not in _DEEP_MODES:
            piece = _opaque(piece, "L" if is_grey else "RGB")
        return np.atleast_3d(np.asarray(piece))

    shown, rendering = Stored((*shape, 1 if is_grey else 3), dtype, colours), Rendering()
    if dtype == np.uint8:
        rendering = Rendering.of(shown, choice.echoes, lossy=kind in ("JPEG", "WEBP"))
    elif dtype == np.uint16:
        rendering = Rendering.of_deep(shown, choice.echoes)

    def fetch(rows: slice, columns: slice) -> Array:
        piece = part(rows, columns)
        if piece.mode in _DEEP_MODES:
            return rendering.levels(np.array(piece, dtype)[..., None], rows, columns)
        values = np.atleast_3d(np.array(_opaque(piece, "RGB" if rendering.palette else "L")))
        levels = rendering.levels(values, rows, columns)
        if piece.has_transparency_data:  # inverting, or a palette, may have lit those pixels
            levels[np.asarray(piece.convert("RGBA").getchannel("A")) == 0] = 0
        return levels

    image = LazyImage(shape, dtype, fetch).as_array()
    return [oriented(Chip(image, seems_inverted=rendering.seems_inverted, **facts), turn)]


def _decoded(path: Path) -> Image.Image:
    try:
        with Image.open(path, formats=FORMATS) as picture:
            if picture.width * picture.height > MAX_PICTURE_PIXELS:
                raise InputError(_TOO_LARGE)
            picture.load()
    except UnidentifiedImageError as error:
        raise InputError(
            "not a picture, nor a TIFF, JPEG 2000, ENVI, SAFE, SICD, HDF5, MATLAB, numpy, MSTAR "
            "or XTF file"
        ) from error
    except Image.DecompressionBombError as error:
        raise InputError(_TOO_LARGE) from error
    return picture


def _opaque(piece: Image.Image, mode: str) -> Image.Image:
    """Black wherever it is wholly transparent."""
    if not piece.has_transparency_data:
        return piece.convert(mode)
    piece = piece.convert("RGBA")
    shown = Image.new(mode, piece.size)
    shown.paste(piece.convert(mode), mask=piece.getchannel("A").point([0] + [255] * 255))
    return shown

"""PNG, JPEG, BMP and the like, at their full depth."""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.lazy_image import LazyImage
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.stored import Choice

MAX_PICTURE_PIXELS = 2**29
FORMATS = ("PNG", "JPEG", "BMP", "PPM", "GIF", "WEBP", "JPEG2000")
_DEEP_MODES = {"I;16": np.uint16, "I;16B": np.uint16, "I": np.int32, "F": np.float32}

# Pillow's own guard is below the size of a survey scene. Ours replaces it, in read().
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PICTURE_PIXELS)


def read(path: Path, choice: Choice) -> list[Chip]:
    try:
        with Image.open(path, formats=FORMATS) as header:
            (width, height), dtype = header.size, _DEEP_MODES.get(header.mode, np.uint8)
            turn = (
                header.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in header.info else 1
            )
    except UnidentifiedImageError as error:
        raise InputError("not a picture, SICD, TIFF, HDF5, MATLAB, numpy or MSTAR file") from error
    except Image.DecompressionBombError as error:
        raise InputError(
            f"past the limit of {MAX_PICTURE_PIXELS:,} pixels for a picture"
        ) from error
    if width * height > MAX_PICTURE_PIXELS:
        raise InputError(f"past the limit of {MAX_PICTURE_PIXELS:,} pixels for a picture")

    @cache
    def decoded() -> Image.Image:
        with Image.open(path, formats=FORMATS) as picture:
            picture.load()
        return ImageOps.exif_transpose(picture) if turn > 1 else picture

    def fetch(rows: slice, columns: slice) -> Array:
        part = decoded().crop((columns.start, rows.start, columns.stop, rows.stop))
        if part.mode in _DEEP_MODES:
            return np.array(part, dtype)
        if not part.has_transparency_data:
            return np.array(part.convert("L"))
        grey, alpha = np.moveaxis(np.asarray(part.convert("RGBA").convert("LA")), -1, 0)
        return grey * (alpha > 0)

    shape = (width, height) if turn > 4 else (height, width)
    return [Chip(LazyImage(shape, np.dtype(dtype), fetch).as_array())]

"""Raw MSTAR chips: a Phoenix text header, then magnitudes, then phases."""

import re
from pathlib import Path

from echosight_runtime.data.chip import Chip
from echosight_runtime.data.geometry import Direction
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.angles import grazing_deg
from echosight_runtime.files.readers.axes import images
from echosight_runtime.files.readers.stored import Choice, Stored

_AWAY_FROM_RADAR: dict[str, Direction] = {
    "bottom": "up",
    "top": "down",
    "left": "right",
    "right": "left",
}


def read(path: Path, choice: Choice) -> list[Chip]:
    with path.open("rb") as stream:
        text, end, _ = stream.read(2**14).decode("latin-1").partition("[EndofPhoenixHeader]")
    if not end:
        raise InputError("truncated: its Phoenix header does not end")
    header = {key: value.strip() for key, value in re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE)}
    offset = int(header["PhoenixHeaderLength"]) + int(header.get("native_header_length", 0))
    shape = (2, int(header["NumberOfRows"]), int(header["NumberOfColumns"]))
    [image] = images(
        Stored.mapped(path, offset, shape, ">f4").transposed(1, 2, 0), Choice(pairs="polar")
    )
    spacing = None
    if "RangePixelSpacing" in header:
        spacing = float(header["RangePixelSpacing"]), float(header["CrossRangePixelSpacing"])
    direction = _AWAY_FROM_RADAR.get(header.get("RadarPosition", "bottom"))
    angle = grazing_deg(header.get("MeasuredDepression"))
    return [Chip(image, range_direction=direction, pixel_spacing=spacing, grazing_deg=angle)]

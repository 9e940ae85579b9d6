"""SICD: NGA's complex radar images, in NITF. Rows are range."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.geometry import Grid, Position
from echosight_runtime.data.lazy_image import LazyImage
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.stored import Choice
from echosight_runtime.files.readers.times import utc_seconds

try:
    from lxml import etree
    from sarkit import sicd, wgs84
except ImportError as error:
    raise InputError("reading SICD needs sarkit, and so Python 3.11 or newer") from error

# Many real files leave optional NITF fields blank, which is not worth a line each.
logging.getLogger("jbpy").addHandler(logging.NullHandler())

# sarkit refuses these versions, whose fields that matter here are those of their successors.
_SUCCESSORS = {"1.0.0": "1.1.0", "1.0.1": "1.1.0", "1.2.0": "1.2.1"}


@dataclass(frozen=True)
class SicdGeometry:
    """Projects pixels to the height of the scene's centre point."""

    xml: Any

    def locate(self, grid: Grid, row: float, column: float) -> Position | None:
        first = [_number(self.xml, f"ImageData/First{axis}") for axis in ("Row", "Col")]
        grid = sicd.rowcol_to_xrowycol(self.xml, np.add(first, [row, column]))
        height = _number(self.xml, "GeoData/SCP/LLH/HAE")
        point, _, converged = sicd.image_to_constant_hae_surface(self.xml, grid, height)
        latitude, longitude, _ = wgs84.cartesian_to_geodetic(point)
        found = converged and np.isfinite(latitude + longitude)
        return Position(float(latitude), float(longitude)) if found else None


@contextmanager
def open_sicd(path: Path) -> Iterator[Any]:
    with path.open("rb") as stream, sicd.NitfReader(stream) as reader:
        xml = etree.tostring(reader.metadata.xmltree).decode()
        for old, new in _SUCCESSORS.items():
            xml = xml.replace(f"urn:SICD:{old}", f"urn:SICD:{new}")
        reader.metadata.xmltree = etree.fromstring(xml).getroottree()
        yield reader


def read(path: Path, choice: Choice) -> list[Chip]:
    with open_sicd(path) as reader:
        xml = reader.metadata.xmltree

    def fetch(rows: slice, columns: slice) -> Array:
        with open_sicd(path) as reader:
            raw, _ = reader.read_sub_image(rows.start, columns.start, rows.stop, columns.stop)
        return _complex(raw, xml)

    shape = tuple(int(_number(xml, f"ImageData/Num{axis}")) for axis in ("Rows", "Cols"))
    start = xml.findtext("{*}Timeline/{*}CollectStart")
    chip = Chip(
        LazyImage(shape, np.dtype(np.complex64), fetch).as_array(),
        range_direction="down",
        pixel_spacing=(_number(xml, "Grid/Row/SS"), _number(xml, "Grid/Col/SS")),
        time=utc_seconds(start, _number(xml, "SCPCOA/SCPTime")),
        geometry=SicdGeometry(xml),
    )
    return [chip]


def _number(xml: Any, path: str) -> float:
    return float(xml.findtext("/".join("{*}" + name for name in path.split("/"))))


def _complex(raw: Array, xml: Any) -> Array:
    if raw.dtype.kind == "c":
        return raw.astype(np.complex64)
    if raw.dtype.names == ("real", "imag"):
        return raw.view(">i2").astype(np.float32).view(np.complex64)
    table = np.arange(256, dtype=np.float32)
    for entry in xml.findall("{*}ImageData/{*}AmpTable/{*}Amplitude"):
        table[int(entry.get("index"))] = float(entry.text)
    turns = np.exp(2j * np.pi * np.arange(256) / 256).astype(np.complex64)
    return table[raw["amp"]] * turns[raw["phase"]]

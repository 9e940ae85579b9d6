"""SICD: NGA's complex radar images, in NITF. Rows are range."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.geometry import Grid, Position
from echosight_runtime.data.lazy_image import LazyImage
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.angles import grazing_deg
from echosight_runtime.files.readers.stored import Choice, Stored
from echosight_runtime.files.readers.times import utc_seconds

try:
    from lxml import etree
    from sarkit import sicd, wgs84
    from sarkit.sicd import projection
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
        stated, offsets = self._parameters
        pixel = np.add([stated.FirstRow, stated.FirstCol], [row, column])
        metres = (pixel - [stated.SCP_Row, stated.SCP_Col]) * [stated.Row_SS, stated.Col_SS]
        contour = projection.compute_projection_sets(stated, metres)
        if offsets:
            contour = projection.apply_apos(stated, contour, offsets)
        point, _, converged = projection.r_rdot_to_constant_hae_surface(
            stated.LOOK, stated.SCP, contour, stated.SCP_HAE
        )
        latitude, longitude, _ = wgs84.cartesian_to_geodetic(point)
        found = converged and np.isfinite(latitude + longitude)
        return Position(float(latitude), float(longitude)) if found else None

    @cached_property
    def _parameters(self) -> tuple[Any, Any]:
        """Parsing them takes twenty times as long as a projection, and a report makes thousands."""
        adjustable = projection.AdjustableParameterOffsets
        offsets = adjustable.from_xml(self.xml) if adjustable.exists(self.xml) else None
        return projection.MetadataParams.from_xml(self.xml), offsets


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
        xml, segments = reader.metadata.xmltree, _segments(path, reader)

    def fetch(rows: slice, columns: slice) -> Array:
        pieces, top = [], 0
        for segment in segments:
            part = slice(*np.clip([rows.start - top, rows.stop - top], 0, segment.shape[0]))
            pieces.append(_complex(segment.read((part, columns)), xml))
            top += segment.shape[0]
        return np.concatenate(pieces) if len(pieces) > 1 else pieces[0]

    start = xml.findtext("{*}Timeline/{*}CollectStart")
    chip = Chip(
        LazyImage(_shape(xml), np.dtype(np.complex64), fetch).as_array(),
        range_direction="down",
        pixel_spacing=(_number(xml, "Grid/Row/SS"), _number(xml, "Grid/Col/SS")),
        grazing_deg=grazing_deg(xml.findtext("{*}SCPCOA/{*}GrazeAng")),
        time=utc_seconds(start, _number(xml, "SCPCOA/SCPTime")),
        geometry=SicdGeometry(xml),
    )
    return [chip]


def _segments(path: Path, reader: Any) -> list[Stored]:
    """NITF cuts a large image into bands of rows. sarkit would parse the file for each window."""
    xml = reader.metadata.xmltree
    dtype = sicd.PIXEL_TYPES[xml.findtext("{*}ImageData/{*}PixelType")]["dtype"].newbyteorder(">")
    named = {each["subheader"]["IID1"].value: each for each in reader.jbp["ImageSegments"]}
    (rows, columns), segments = _shape(xml), []
    for segment in (named[name] for name in sorted(named) if name.startswith("SICD")):
        if segment["subheader"]["IC"].value != "NC":
            raise InputError("its pixels are compressed or masked, which SICD does not allow")
        shape = segment["Data"].size // (columns * dtype.itemsize), columns
        segments.append(Stored.mapped(path, segment["Data"].get_offset(), shape, dtype))
    if sum(segment.shape[0] for segment in segments) < rows:
        raise InputError(f"damaged: it holds fewer than the {rows:,} rows that its XML states")
    return segments


def _shape(xml: Any) -> tuple[int, int]:
    return int(_number(xml, "ImageData/NumRows")), int(_number(xml, "ImageData/NumCols"))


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

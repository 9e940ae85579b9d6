"""Sentinel-1 SAFE products, SLC and GRD, as a folder or a zip archive."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.geometry import Geometry, Grid, Position
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.angles import grazing_deg
from echosight_runtime.files.readers.folders import SAFE_MANIFEST
from echosight_runtime.files.readers.gdal import RasterFile
from echosight_runtime.files.readers.georeferencing import Facts, control_point_facts, dataset_facts
from echosight_runtime.files.readers.raster import Raster
from echosight_runtime.files.readers.stored import Choice, band_index
from echosight_runtime.files.readers.tiff import directories
from echosight_runtime.files.readers.times import utc_seconds

HAS_BANDS = True
MAX_ANNOTATION_BYTES = 2**26


@dataclass(frozen=True, eq=False)
class Bursts:
    """Bursts overlap on the ground, so it is a line's time that says where it lies."""

    by_time: Geometry
    """Its rows are times, in lines since the first."""
    starts: FloatArray
    lines: int

    def locate(self, grid: Grid, row: float, column: float) -> Position | None:
        burst = int(np.clip((row + 0.5) // self.lines, 0, len(self.starts) - 1))
        return self.by_time.locate(grid, self.starts[burst] + row - burst * self.lines, column)


def read(path: Path, choice: Choice) -> list[Chip]:
    """`path` is the folder, its manifest, one of its measurements, or the archive."""
    with _product(path) as root:
        # By the folder's layout, and not the manifest's links, which could lead anywhere.
        folder = root / "measurement"
        present = sorted(each.name for each in folder.iterdir()) if folder.is_dir() else []
        names = [name for name in present if name.endswith((".tiff", ".tif")) and name[0] != "."]
        if not names:
            raise InputError("holds no Sentinel-1 images: only SLC and GRD products are read")
        if path.name in names:
            names = [path.name]
        labels = [" ".join(name.upper().split("-")[1:4:2]) for name in names]
        name = names[band_index(labels, choice.band)]
        facts = _facts(_annotation(root / "annotation" / f"{PurePosixPath(name).stem}.xml"))
        member = getattr(folder / name, "at", None)
    file = RasterFile(path if member else folder / name, "GTiff", member)
    if not member:
        list(directories(file.path))
    with file.opened() as dataset:
        raster = Raster.of(dataset, file.samples(dataset))
        if "geometry" not in facts and "geometry" in (own := dataset_facts(dataset)):
            facts |= {"geometry": own["geometry"], "unlocated": None}
    return [raster.chip(replace(choice, band=None), **facts)]


@contextmanager
def _product(path: Path) -> Iterator[Any]:
    if path.is_dir() or path.name == SAFE_MANIFEST:
        yield path if path.is_dir() else path.parent
    elif path.absolute().parent.name == "measurement":
        yield path.absolute().parents[1]
    else:
        with zipfile.ZipFile(path) as archive:
            roots = [name for name in archive.namelist() if name.split("/")[-1] == SAFE_MANIFEST]
            if len(roots) > 1:
                raise InputError(f"holds {len(roots)} SAFE products; unpack it")
            yield zipfile.Path(archive, roots[0].removesuffix(SAFE_MANIFEST))


def _annotation(source: Any) -> ElementTree.Element:
    if not source.is_file():
        raise InputError(f"its annotation/{source.name} is missing")
    with source.open("rb") as stream:
        return ElementTree.fromstring(stream.read(MAX_ANNOTATION_BYTES))


def _facts(annotation: Any) -> Facts:
    image = annotation.find("imageAnnotation/imageInformation")
    first, last = (
        utc_seconds(image.findtext(f"product{end}LineUtcTime")) for end in ("First", "Last")
    )
    spacing = tuple(float(image.findtext(f"{axis}PixelSpacing")) for axis in ("range", "azimuth"))
    return {
        "range_direction": "right",
        "pixel_spacing": spacing,
        "grazing_deg": grazing_deg(image.findtext("incidenceAngleMidSwath"), is_incidence=True),
        "time": first and last and (first + last) / 2,
        **_located(annotation, image),
    }


def _located(annotation: Any, image: Any) -> Facts:
    points = list(annotation.iter("geolocationGridPoint"))
    rows, columns, x, y = (
        [float(point.findtext(field)) for point in points]
        for field in ("line", "pixel", "longitude", "latitude")
    )
    bursts = annotation.findall("swathTiming/burstList/burst")
    if not (bursts and points):
        return control_point_facts(rows, columns, x, y)

    def lines_since_first(elements: list[Any]) -> FloatArray:
        stamps = [each.findtext("azimuthTime") for each in (bursts[0], *elements)]
        times = np.array(stamps, "datetime64[ns]")
        line_s = float(image.findtext("azimuthTimeInterval"))
        return (times[1:] - times[0]) / np.timedelta64(1, "s") / line_s

    facts = control_point_facts(lines_since_first(points), columns, x, y)
    if "geometry" in facts:
        lines = int(annotation.findtext("swathTiming/linesPerBurst"))
        facts["geometry"] = Bursts(facts["geometry"], lines_since_first(bursts), lines)
    return facts

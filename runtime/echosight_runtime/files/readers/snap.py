"""SNAP's products: a `.dim` file that describes the ENVI bands in a `.data` folder."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Scale
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.angles import grazing_deg
from echosight_runtime.files.readers.companions import beside
from echosight_runtime.files.readers.georeferencing import Facts, control_point_facts
from echosight_runtime.files.readers.times import utc_seconds

TIE_POINTS = "tie_point_grids"
_SCALES: dict[str, Scale] = {
    "amplitude": "amplitude",
    "intensity": "power",
    "intensity_db": "decibels",
    "amplitude_db": "decibels",
    "db": "decibels",
}
_MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC".split()  # noqa: SIM905


def scale_of(unit: str) -> Scale | None:
    return _SCALES.get(unit.strip("{} \n").lower())


def complex_parts(path: Path) -> tuple[Path, Path] | None:
    """The files of I and Q, if this is one of such a pair: `i_VV.img` and `q_VV.img`."""
    if path.suffix != ".img" or path.name[:2] not in ("i_", "q_", "i.", "q."):
        return None
    real, imaginary = (path.with_name(letter + path.name[1:]) for letter in "iq")
    return (real, imaginary) if real.is_file() and imaginary.is_file() else None


def is_quadrature(path: Path) -> bool:
    return path.name.startswith("q") and complex_parts(path) is not None


def band_files(description: Path) -> list[Path]:
    """In the product's order. A pair of I and Q counts once."""
    names = [each.text for each in ElementTree.parse(description).iter("BAND_NAME")]
    present = {path.stem: path for path in description.with_suffix(".data").glob("*.img")}
    files = [present[name] for name in names if name in present]
    if not files:
        raise InputError(f"its bands are missing from {description.stem}.data")
    return [path for path in files if not is_quadrature(path)]


@dataclass(frozen=True)
class Product:
    root: ElementTree.Element
    folder: Path

    @classmethod
    def holding(cls, band: Path) -> "Product | None":
        folder = band.absolute().parent
        found = beside(folder, ".dim") if folder.suffix == ".data" else []
        return cls(ElementTree.parse(found[0]).getroot(), folder) if found else None

    def nodata(self, band: str) -> float | None:
        used = self._of_band(band, "NO_DATA_VALUE_USED") == "true"
        return float(self._of_band(band, "NO_DATA_VALUE")) if used else None

    def facts(self, band: str, geocoded: bool, load: Callable[[Path], Array]) -> Facts:
        facts: Facts = {"time": self._time()}
        if scale := scale_of(self._of_band(band, "PHYSICAL_UNIT")):
            facts["scale"] = scale
        if geocoded:
            return facts
        spacing = [float(self._stated(f"{axis}_spacing") or 0) for axis in ("range", "azimuth")]
        if min(spacing) > 0 and max(spacing) < 99999:  # which stands for none
            facts["pixel_spacing"] = tuple(spacing)
        ends = [
            grazing_deg(self._stated(f"incidence_{end}"), is_incidence=True)
            for end in ("near", "far")
        ]
        if ends[0] and ends[1]:
            facts["grazing_deg"] = (ends[0] + ends[1]) / 2
        # Other missions' products may be mirrored, to lie north up.
        if self._stated("MISSION").upper().startswith("SENTINEL-1"):
            facts["range_direction"] = "right"
        return facts | self._control_points(load)

    def _control_points(self, load: Callable[[Path], Array]) -> Facts:
        grid = self.root.find(".//Tie_Point_Grid_Info[TIE_POINT_GRID_NAME='latitude']")
        files = [self.folder / TIE_POINTS / f"{name}.img" for name in ("longitude", "latitude")]
        if grid is None or not all(path.is_file() for path in files):
            return {}
        longitude, latitude = map(load, files)
        rows, columns = (
            float(grid.findtext(f"OFFSET_{axis}", ""))
            + float(grid.findtext(f"STEP_{axis}", "")) * index
            - 0.5
            for axis, index in zip("YX", np.indices(latitude.shape), strict=True)
        )
        return control_point_facts(rows, columns, longitude, latitude)

    def _time(self) -> float | None:
        """The middle of the scene, from times such as 01-APR-2021 15:28:55.111501."""
        ends = []
        for end in ("START", "STOP"):
            text = self.root.findtext(f"Production/PRODUCT_SCENE_RASTER_{end}_TIME", "")
            if text[3:6] in _MONTHS:
                day = f"{text[7:11]}-{_MONTHS.index(text[3:6]) + 1:02}-{text[:2]}"
                ends.append(utc_seconds(day + text[11:]))
        known = [each for each in ends if each]
        return sum(known) / len(known) if known else None

    def _stated(self, name: str) -> str:
        query = f".//MDElem[@name='Abstracted_Metadata']/MDATTR[@name='{name}']"
        return self.root.findtext(query, "").strip()

    def _of_band(self, band: str, field: str) -> str:
        for each in self.root.iter("Spectral_Band_Info"):
            if each.findtext("BAND_NAME") == band:
                return each.findtext(field, "")
        return ""

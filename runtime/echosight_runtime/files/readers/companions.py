"""The files beside a raster that say where it lies: world files, `.prj` and `.aux.xml`."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from echosight_runtime.files.readers.georeferencing import Facts, dataset_facts, map_facts

WORLD_SUFFIXES = (
    *(".tfw", ".pgw", ".jgw", ".j2w", ".bpw", ".gfw", ".wld"),
    *(".tifw", ".tiffw", ".pngw", ".jpgw", ".jpegw"),
)


@dataclass(frozen=True)
class Companions:
    facts: Facts = field(default_factory=dict)
    nodata: float | None = None


def beside(path: Path, *suffixes: str) -> list[Path]:
    """The files whose names are this one's, with a suffix added or in place of its own."""
    names = (
        stem + suffix
        for stem in (path.name, path.stem)
        for each in suffixes
        for suffix in (each, each.upper())
    )
    folder = f"{path.parent}{os.sep}"
    # Unlike Path.is_file, this takes a name that is too long for one that does not exist.
    return [Path(folder + name) for name in names if os.path.isfile(folder + name)]  # noqa: PTH113


def has_companions(path: Path) -> bool:
    """Whether a copy of the file alone would say less."""
    return bool(describing(path) or beside(path, ".msk"))


def describing(path: Path) -> list[Path]:
    """Its world file and its `.aux.xml`, which GDAL reads."""
    ending = path.suffix[1:].lower()
    return beside(path, ".aux.xml", ".wld", f".{ending}w", f".{ending[:1]}{ending[-1:]}w")


def read_companions(path: Path, driver: str) -> Companions:
    found = describing(path)
    if not found:
        return Companions()
    from echosight_runtime.files.readers.gdal import with_companions

    with with_companions(path, driver, found) as dataset:
        projections = beside(path, ".prj")
        if projections and not (dataset.crs or dataset.transform.is_identity):
            crs = projections[0].read_text("utf-8-sig", "replace").strip()
            return Companions(map_facts(dataset.transform, crs, dataset.shape), dataset.nodata)
        return Companions(dataset_facts(dataset), dataset.nodata)

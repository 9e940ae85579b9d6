"""ENVI: raw pixels beside a text header. SNAP writes each band of a product so."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Chip
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers import snap
from echosight_runtime.files.readers.companions import beside
from echosight_runtime.files.readers.gdal import numpy_type, with_companions
from echosight_runtime.files.readers.georeferencing import Facts, dataset_facts
from echosight_runtime.files.readers.raster import Raster
from echosight_runtime.files.readers.stored import Choice, Stored, band_index, complex_from

HAS_BANDS = True
_LAYOUTS = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}  # of rows, columns and bands


def read(path: Path, choice: Choice) -> list[Chip]:
    if path.suffix.lower() == ".dim":
        bands = snap.band_files(path)
        path = bands[band_index([each.stem for each in bands], choice.band)]
        choice = replace(choice, band=None)
    elif path.suffix.lower() == ".hdr":
        path = _pixels_beside(path)
    parts = snap.complex_parts(path)
    raster, facts = open_envi(parts[0] if parts else path)
    if parts:
        samples = complex_from(raster.samples, open_envi(parts[1])[0].samples)
        raster = replace(raster, samples=samples)
    if product := snap.Product.holding(path):
        stated = product.facts(path.stem, bool(facts.get("geocoded")), _tie_points)
        facts = facts | {"unlocated": None} | stated if "geometry" in stated else facts | stated
        if raster.nodata is None:
            raster = replace(raster, nodata=product.nodata(path.stem))
    return [raster.chip(choice, **facts)]


def open_envi(path: Path) -> tuple[Raster, Facts]:
    """GDAL reads the header. It would fill out a truncated file with zeros, so we map the rest."""
    with with_companions(path, "ENVI", beside(path, ".hdr")) as dataset:
        header = dataset.tags(ns="ENVI")
        if int(header.get("file_compression", 0)):
            raise InputError("is compressed, as its ENVI header says; unpack it with gunzip")
        dtype = numpy_type(dataset).newbyteorder(">" if int(header.get("byte_order", 0)) else "<")
        layout = _LAYOUTS[header.get("interleave", "bsq").lower() if dataset.count > 1 else "bip"]
        shape = tuple((*dataset.shape, dataset.count)[axis] for axis in layout)
        mapped = Stored.mapped(path, int(header.get("header_offset", 0)), shape, dtype)
        raster = Raster.of(dataset, mapped.transposed(*np.argsort(layout).tolist()))
        facts = dataset_facts(dataset)
    if scale := snap.scale_of(header.get("description", "").rpartition("Unit:")[2]):
        facts["scale"] = scale
    return replace(raster, is_lossy=False), facts


def _pixels_beside(header: Path) -> Path:
    for path in beside(header, "", ".img", ".dat", ".bin", ".bsq", ".bil", ".bip", ".raw"):
        if path != header:
            return path
    raise InputError("is an ENVI header, and no file of pixels has its name")


def _tie_points(path: Path) -> Array:
    return open_envi(path)[0].samples.read((slice(None), slice(None), 0))

"""JPEG 2000, with the georeferencing of GeoJP2 or GMLJP2."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from echosight_runtime.data.chip import Chip
from echosight_runtime.files.readers.companions import read_companions
from echosight_runtime.files.readers.gdal import RasterFile
from echosight_runtime.files.readers.georeferencing import dataset_facts
from echosight_runtime.files.readers.raster import Raster
from echosight_runtime.files.readers.stored import Choice

HAS_BANDS = True
DRIVER = "JP2OpenJPEG"


def read(path: Path, choice: Choice) -> list[Chip]:
    file, companions = RasterFile(path, DRIVER), read_companions(path, DRIVER)
    with file.opened() as dataset:
        raster = Raster.of(dataset, file.samples(dataset))
        facts = companions.facts or dataset_facts(dataset)
        roles = [each.name for each in dataset.colorinterp]
        if roles == ["palette"]:
            raster = replace(raster, palette=np.array([*dataset.colormap(1).values()])[:, :3] * 257)
    return [replace(raster, nodata=companions.nodata).chip(choice, **facts)]

"""SICD, as 32-bit floats."""

import warnings
from pathlib import Path
from typing import Any

import jbpy
import numpy as np
from sarkit import sicd

from echosight.batch.writers.job import Job
from echosight_runtime.files.readers.sicd import open_sicd

_PIXEL = np.dtype(">c8")


def write(job: Job, draft: Path) -> None:
    with open_sicd(job.source) as reader:
        metadata = reader.metadata
    _describe(job, metadata.xmltree)
    with warnings.catch_warnings(), draft.open("wb") as stream:
        warnings.simplefilter("ignore")  # whatever the schema dislikes was in the input too
        sicd.NitfWriter(stream, metadata)  # it takes only whole images, so we fill in the pixels
    with draft.open("rb+") as stream:
        row_bytes = job.chip.shape[1] * _PIXEL.itemsize
        row_offsets = [
            start + row * row_bytes
            for segment in jbpy.Jbp().load(stream)["ImageSegments"]  # type: ignore[arg-type]
            for start in [segment["Data"].get_offset()]
            for row in range(segment["subheader"]["NROWS"].value)
        ]
        for rows, columns, values in job.blocks(job.focused[0].image):
            for offset, line in zip(row_offsets[rows], values, strict=True):
                stream.seek(offset + columns.start * _PIXEL.itemsize)
                stream.write(line.astype(_PIXEL).tobytes())


def _describe(job: Job, xml: Any) -> None:
    image_data, [focused] = xml.find("{*}ImageData"), job.focused
    image_data.find("{*}PixelType").text = "RE32F_IM32F"
    for table in image_data.findall("{*}AmpTable"):
        image_data.remove(table)
    for applied in xml.findall("{*}ImageFormation/{*}AzAutofocus") if focused.rounds else ():
        applied.text = "SV" if focused.phase[..., 0].size > 1 or applied.text == "SV" else "GLOBAL"
    if job.choice.window:
        _describe_window(job, xml)


def _describe_window(job: Job, xml: Any) -> None:
    chip, fields = job.chip, sicd.XmlHelper(xml)
    for axis, start, size in zip(("Row", "Col"), chip.origin, chip.shape, strict=True):
        first = f"{{*}}ImageData/{{*}}First{axis}"
        fields.set(first, fields.load(first) + start)
        fields.set(f"{{*}}ImageData/{{*}}Num{axis}s", size)
    bottom, right = chip.shape[0] - 1, chip.shape[1] - 1
    clockwise = ((0, 0), (0, right), (bottom, right), (bottom, 0))
    places = [chip.geometry.locate(chip, *pixel) for pixel in clockwise if chip.geometry]
    corners = [(each.latitude, each.longitude) for each in places if each]
    if len(corners) == len(clockwise):
        fields.set("{*}GeoData/{*}ImageCorners", np.array(corners))

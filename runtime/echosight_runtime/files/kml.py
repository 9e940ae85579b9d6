"""Contacts and coverage as KML 2.2, for Google Earth and chart plotters."""

import html
import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from echosight_runtime.data.coverage import Coverage
from echosight_runtime.files.atomic import begins_with, whole_file
from echosight_runtime.files.record_files import Row, coverage_row, ring

NAMESPACE = "http://www.opengis.net/kml/2.2"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

is_our_kml = begins_with(rb"<\?xml[^>]*>\s*<kml[^>]*><Document><name>EchoSight</name>")


def write_kml(path: Path, rows: Iterable[Row], scenes: Iterable[Coverage]) -> None:
    """Whatever has no position is left out."""
    root = Element("kml", xmlns=NAMESPACE)
    document = SubElement(root, "Document")
    _add(document, "name", "EchoSight")
    style = SubElement(document, "Style", id="plain")
    _add(style, "PolyStyle/fill", 0)
    # A balloon is HTML, and the default one would pour names and data into it unescaped.
    _add(style, "BalloonStyle/text", "$[description]")
    contacts, coverage = _folder(document, "Contacts"), _folder(document, "Coverage")
    for row in rows:
        if row["latitude"] is not None:
            mark = _placemark(contacts, f"{row['number']} {row['label'] or 'unknown'}", row)
            _add(mark, "Point/coordinates", f"{row['longitude']:.8f},{row['latitude']:.8f}")
    for scene in scenes:
        if scene.footprint:
            parts = SubElement(_placemark(coverage, scene.id, coverage_row(scene)), "MultiGeometry")
            for outline in scene.footprint:
                points = (f"{(x + 180) % 360 - 180:.8f},{y:.8f}" for x, y in ring(outline))
                _add(parts, "Polygon/outerBoundaryIs/LinearRing/coordinates", " ".join(points))
    with whole_file(path) as draft:
        ElementTree(root).write(draft, "utf-8", xml_declaration=True)


def _folder(document: Element, name: str) -> Element:
    folder = SubElement(document, "Folder")
    _add(folder, "name", name)
    return folder


def _placemark(folder: Element, name: str, row: Row) -> Element:
    mark = SubElement(folder, "Placemark")
    known = {key: value for key, value in row.items() if value is not None}
    _add(mark, "name", name)
    _add(mark, "description", "<br>".join(html.escape(f"{k}: {v}") for k, v in known.items()))
    _add(mark, "styleUrl", "#plain")
    data = SubElement(mark, "ExtendedData")
    for key, value in known.items():
        _add(SubElement(data, "Data", name=key), "value", value)
    return mark


def _add(parent: Element, path: str, text: object) -> None:
    for tag in path.split("/"):
        parent = SubElement(parent, tag)
    parent.text = _NOT_XML.sub("\N{REPLACEMENT CHARACTER}", str(text))

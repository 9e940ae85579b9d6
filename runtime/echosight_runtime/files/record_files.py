"""Contacts and coverage as files for spreadsheets and maps."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from echosight_runtime.data.coverage import Coverage
from echosight_runtime.data.geometry import Position
from echosight_runtime.data.merging import Contact
from echosight_runtime.files.atomic import begins_with, whole_file
from echosight_runtime.files.tables import write_table

BOX_COLUMNS = ("box_left", "box_top", "box_right", "box_bottom")
# New columns go last, for programs that count them.
COLUMNS = (
    *("id", "source", "label", "nearest", "confidence", "example", "reason"),
    *("latitude", "longitude", "time", "row", "column"),
    *("length_px", "width_px", "length_m", "width_m", "contrast_db"),
    *("focus_method", "focus_confidence", "focus_rounds", "focus_correction_rad", "error"),
    *("sightings", "number", "score", "orientation_deg", "height_m", *BOX_COLUMNS),
    *("unlocated", "mission", "scene_correction_rad"),
)

Row = Mapping[str, Any]

is_our_csv = begins_with(rb"\xef\xbb\xbfid,source,label,nearest,.*?,error(,sightings.*?)?\r\n")
is_our_geojson = begins_with(
    rb'{"type":"FeatureCollection","features":\[(\]}|{"type":"Feature","id":")'
)


def contact_rows(contacts: Iterable[Contact]) -> list[Row]:
    """A flat row each, numbered from 1 as in the report."""
    return [_row(contact, number) for number, contact in enumerate(contacts, 1)]


def write_csv(path: Path, rows: Iterable[Row]) -> None:
    write_table(path, COLUMNS, ([row[name] for name in COLUMNS] for row in rows))


def write_geojson(path: Path, rows: Iterable[Row]) -> None:
    """A result with no position has a null geometry, and a failure is left out."""
    features = (
        _feature(
            None
            if row["latitude"] is None
            else {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]},
            {k: v for k, v in row.items() if k not in ("latitude", "longitude", "error")},
        )
        for row in rows
        if not row["error"]
    )
    _write_features(path, features)


def write_coverage(path: Path, scenes: Iterable[Coverage]) -> None:
    """GeoJSON, with the footprint of each scene whose place is known."""
    features = (
        _feature(
            {"type": "MultiPolygon", "coordinates": [[ring(each)] for each in scene.footprint]}
            if scene.footprint
            else None,
            coverage_row(scene),
        )
        for scene in scenes
    )
    _write_features(path, features)


def coverage_row(scene: Coverage) -> Row:
    names = ("id", "source", "outcome", "contacts", "error", "time", "unlocated", "geotiff")
    return {name: getattr(scene, name) for name in names}


def ring(outline: Sequence[Position]) -> list[tuple[float, float]]:
    """Anticlockwise. Longitudes run on past 180, so that no edge spans the world."""
    first = outline[0].longitude
    points = [
        (round(first + (each.longitude - first + 180) % 360 - 180, 8), round(each.latitude, 8))
        for each in outline
    ]
    clockwise = sum((x2 - x1) * (y2 + y1) for (x1, y1), (x2, y2) in pairwise(points)) > 0
    return points[::-1] if clockwise else points


def _row(contact: Contact, number: int) -> Row:
    fields = msgspec.to_builtins(contact.record)
    fields |= fields.get("detection", {}) | fields.get("position", {})
    fields |= {f"focus_{name}": value for name, value in fields.get("focus", {}).items()}
    fields |= dict(zip(BOX_COLUMNS, fields.get("box") or (), strict=False))
    fields |= {"sightings": len(contact.sightings), "number": number}
    return {name: fields.get(name) for name in COLUMNS}


def _feature(geometry: Row | None, properties: Row) -> Row:
    identity = properties["id"]
    return {"type": "Feature", "id": identity, "geometry": geometry, "properties": properties}


def _write_features(path: Path, features: Iterable[Row]) -> None:
    """RFC 7946."""
    collection = {"type": "FeatureCollection", "features": list(features)}
    with whole_file(path) as draft:
        draft.write_bytes(msgspec.json.encode(collection))

"""Records as files for spreadsheets and maps."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from echosight_runtime.data.records import Record
from echosight_runtime.files.atomic import whole_file
from echosight_runtime.files.tables import write_table

COLUMNS = (
    *("id", "source", "label", "nearest", "confidence", "example", "reason"),
    *("latitude", "longitude", "time", "row", "column"),
    *("length_px", "width_px", "length_m", "width_m", "contrast_db"),
    *("focus_method", "focus_confidence", "focus_rounds", "focus_correction_rad", "error"),
)

Row = Mapping[str, Any]


def flat(record: Record) -> dict[str, Any]:
    fields = msgspec.to_builtins(record)
    fields |= fields.get("position", {}) | fields.get("detection", {})
    fields |= {f"focus_{name}": value for name, value in fields.get("focus", {}).items()}
    return {name: fields.get(name) for name in COLUMNS}


def write_csv(path: Path, rows: Iterable[Row], columns: tuple[str, ...] = COLUMNS) -> None:
    write_table(path, columns, ([row[name] for name in columns] for row in rows))


def write_geojson(path: Path, rows: Iterable[Row]) -> None:
    """RFC 7946. A result with no position has a null geometry, and a failure is left out."""
    features = [
        {
            "type": "Feature",
            "id": row["id"],
            "geometry": None
            if row["latitude"] is None
            else {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]},
            "properties": {
                k: v for k, v in row.items() if k not in ("latitude", "longitude", "error")
            },
        }
        for row in rows
        if not row["error"]
    ]
    with whole_file(path) as draft:
        draft.write_bytes(msgspec.json.encode({"type": "FeatureCollection", "features": features}))

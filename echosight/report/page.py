"""One HTML file that needs nothing else, and can fetch nothing."""

import base64
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from jinja2 import Environment, FileSystemLoader

from echosight.report.cards import Card, example_thumbnail
from echosight.report.scenes import SceneView
from echosight.report.tiles import Tile
from echosight_runtime.data.chip import Box
from echosight_runtime.data.coverage import Coverage
from echosight_runtime.files import labels
from echosight_runtime.files.atomic import begins_with, whole_file
from echosight_runtime.files.readers.stored import Choice
from echosight_runtime.files.record_files import COLUMNS, Row, ring
from echosight_runtime.recognition.gallery import Gallery

MAX_PICTURED = 30_000
MAX_TILE_BYTES = 2**28
_PAGE = Path(__file__).parent / "browser"
# In the order in which they need each other.
_SCRIPTS = (
    *("elements", "ground", "contacts", "review", "labels"),
    *("views", "viewer", "tools", "list", "exports", "start"),
)

is_our_report = begins_with(rb"<!doctype html>.*<title>EchoSight report</title>")


class Sighting(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where a contact was seen: in a box of a scene, or as a chip of its own."""

    id: str
    source: str
    scene: int | None = None
    box: Box | None = None
    origin: labels.Origin | None = None


class ShownContact(msgspec.Struct, frozen=True, omit_defaults=True):
    row: Row
    sightings: list[Sighting]
    card: Card | None = None
    focus_reason: str | None = None


@dataclass(frozen=True)
class ShownScene:
    coverage: Coverage
    source: str
    """Where `enroll` will find its pixels."""
    view: SceneView | None
    level_bytes: Sequence[int]
    tiles: Callable[[int], Iterable[Tile]]
    """Those of a level and above."""


def write_report(
    path: Path,
    contacts: Sequence[ShownContact],
    scenes: Sequence[ShownScene],
    gallery: Gallery | None,
    choice: Choice,
) -> None:
    cited = {contact.row.get("example") for contact in contacts}
    examples = [each for each in gallery.examples if each.id in cited] if gallery else []
    finest = _finest_levels([scene.level_bytes for scene in scenes])
    content = {
        "id": _identity(contacts, scenes, choice),
        "columns": COLUMNS,
        "contacts": contacts,
        "scenes": list(map(_scene_data, scenes, finest)),
        "examples": [(e.id, example_thumbnail(e.amplitude.astype(np.float32))) for e in examples],
        "hasGallery": gallery is not None,
        "classes": list(gallery.classes) if gallery else [],
        # Each origin says which window of its file was read.
        "labelsFile": {"version": labels.VERSION, "choice": replace(choice, window=None)},
    }
    script = '"use strict";\n' + "".join(
        (_PAGE / f"{name}.js").read_text("utf-8") for name in _SCRIPTS
    )
    page = Environment(loader=FileSystemLoader(_PAGE), autoescape=True).get_template("report.html")
    with whole_file(path) as draft:
        page.stream(
            # With no "<" left in it, no name can end the element that holds the data.
            data=msgspec.json.encode(content).replace(b"<", b"\\u003c").decode(),
            tiles=_tile_elements(scenes, finest),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        ).dump(str(draft), "utf-8")


def _identity(
    contacts: Sequence[ShownContact], scenes: Sequence[ShownScene], choice: Choice
) -> str:
    """The browser keeps a review under this, so it must change whenever the contacts do."""
    told = [[contact.row for contact in contacts], [scene.coverage for scene in scenes], choice]
    return hashlib.sha256(msgspec.json.encode(told)).hexdigest()[:24]


def _finest_levels(scenes: Sequence[Sequence[int]]) -> list[int]:
    """The finest level of each scene that the page has room for, given every level's bytes.

    All lose detail alike. If even their coarsest levels do not fit, the last get no picture.
    """
    for level in range(max(map(len, scenes), default=0)):
        finest = [min(level, max(len(sizes) - 1, 0)) for sizes in scenes]
        spent = np.cumsum([sum(sizes[at:]) for sizes, at in zip(scenes, finest, strict=True)])
        if spent[-1] <= MAX_TILE_BYTES:
            return finest
    spent = np.cumsum([sum(sizes[-1:]) for sizes in scenes])
    return [
        len(sizes) - int(bool(sizes) and so_far <= MAX_TILE_BYTES)
        for sizes, so_far in zip(scenes, spent, strict=True)
    ]


def _scene_data(scene: ShownScene, finest: int) -> dict[str, Any]:
    coverage = scene.coverage
    return {
        "id": coverage.id,
        "source": scene.source,
        "error": coverage.error,
        "unlocated": coverage.unlocated,
        "outlines": [ring(outline) for outline in coverage.footprint],
        "view": scene.view,
        "finest": finest if finest < len(scene.level_bytes) else None,
    }


def _tile_elements(
    scenes: Sequence[ShownScene], finest: Sequence[int]
) -> Iterator[tuple[str, str]]:
    for number, (scene, level) in enumerate(zip(scenes, finest, strict=True)):
        for tile in scene.tiles(level):
            name = f"tile-{number}-{tile.level}-{tile.row}-{tile.column}"
            yield name, base64.b64encode(tile.picture).decode()

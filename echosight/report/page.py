"""One HTML file that needs nothing else, and can fetch nothing."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np
from jinja2 import Environment, FileSystemLoader

from echosight.report.cards import LABELS_VERSION, Card, Overview, example_thumbnail
from echosight_runtime.data.records import Record
from echosight_runtime.files.atomic import whole_file
from echosight_runtime.files.readers.stored import Choice
from echosight_runtime.recognition.gallery import Gallery

MAX_PICTURED = 30_000
MAX_SCENES = 100
_HERE = Path(__file__).parent


def write_report(
    path: Path,
    records: Sequence[Record],
    cards: Iterable[Card | None],
    overviews: Iterable[Overview],
    gallery: Gallery | None,
    choice: Choice,
) -> None:
    cited = {record.example for record in records}
    examples = [each for each in gallery.examples if each.id in cited] if gallery else []
    content = {
        "records": records,
        "cards": list(islice(cards, MAX_PICTURED)),
        "scenes": list(islice(overviews, MAX_SCENES)),
        "examples": [(e.id, example_thumbnail(e.amplitude.astype(np.float32))) for e in examples],
        "classes": list(gallery.classes) if gallery else [],
        "labelsFile": {"version": LABELS_VERSION, "choice": choice},
    }
    script = (_HERE / "report.js").read_text("utf-8")
    page = Environment(loader=FileSystemLoader(_HERE), autoescape=True).get_template("report.html")
    with whole_file(path) as draft:
        page.stream(
            # With no "<" left in it, no name can end the element that holds the data.
            data=msgspec.json.encode(content).replace(b"<", b"\\u003c").decode(),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        ).dump(str(draft), "utf-8")

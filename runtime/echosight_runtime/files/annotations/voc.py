"""Pascal VOC annotations: an XML file a picture."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from echosight_runtime.errors import InputError
from echosight_runtime.files.annotations.annotation import (
    Annotation,
    Shape,
    at_line,
    check_stated_size,
    class_name,
    inside_picture,
    read_bytes,
)


def read_boxes(path: Path, shape: Shape) -> list[Annotation] | None:
    """None for another kind of XML file, such as a raster's metadata."""
    lines = _elements(path)
    root, found = next(iter(lines)), []
    if root.tag != "annotation":
        return None
    for element in root:
        try:
            if element.tag == "size":
                check_stated_size(_number(element, "width"), _number(element, "height"), shape)
            elif element.tag == "object":
                found.append(_annotation(element, shape))
        except InputError as error:
            raise at_line(path, lines[element], error) from error
    return found


def _elements(path: Path) -> dict[Element, int]:
    """Every element, the root first, with the line on which it starts."""
    parser: XMLPullParser[Element] = XMLPullParser(["start"])
    lines: dict[Element, int] = {}
    try:
        for number, line in enumerate(read_bytes(path).splitlines(keepends=True), 1):
            parser.feed(line if lines else line.lstrip())
            lines.update((event[-1], number) for event in parser.read_events())  # type: ignore[misc]
        parser.close()
    except ParseError as error:
        problem = str(error).partition(":")[0]
        raise at_line(path, error.position[0], f"damaged XML ({problem})") from error
    except (LookupError, ValueError) as error:
        raise at_line(path, 1, f"{error}; save it as UTF-8") from error
    return lines


def _annotation(element: Element, shape: Shape) -> Annotation:
    label = class_name(element.findtext("name") or "")
    edges = [_number(element, f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax")]
    known = [edge for edge in edges if edge is not None]
    if not label or len(known) < 4:
        raise InputError("an <object> needs a <name>, and a <bndbox> with xmin, ymin, xmax, ymax")
    left, top, right, bottom = known
    # The format counts pixels from 1, and includes both ends.
    return Annotation(inside_picture((left - 1, top - 1, right, bottom), shape), label)


def _number(element: Element, name: str) -> float | None:
    text = (element.findtext(name) or "").strip()
    try:
        return float(text) if text else None
    except ValueError as error:
        raise InputError(f"<{name.rpartition('/')[2]}> is {text!r}; expected a number") from error

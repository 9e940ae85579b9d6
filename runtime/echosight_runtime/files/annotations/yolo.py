"""YOLO annotations: a text file a picture, with a line a box, in shares of the picture's size."""

from pathlib import Path

from echosight_runtime.errors import InputError
from echosight_runtime.files.annotations.annotation import (
    Annotation,
    Shape,
    at_line,
    class_name,
    inside_picture,
    read_text,
)

NAME_LISTS = ("classes.txt", "*.names", "_darknet.labels", "*.yaml", "*.yml")

Names = dict[int, str]


def read_boxes(path: Path, shape: Shape, names: Names | None) -> list[Annotation]:
    """With no `names`, each class is called by its number."""
    found = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if fields := line.partition("#")[0].split():
            try:
                found.append(_annotation(fields, shape, names))
            except InputError as error:
                raise at_line(path, number, error) from error
    return found


def read_names(folder: Path) -> Names | None:
    """The classes that a list in this folder names, if there is one."""
    for path in (each for pattern in NAME_LISTS for each in sorted(folder.glob(pattern))):
        if path.name.startswith(".") or not path.is_file():
            continue
        if path.suffix not in (".yaml", ".yml"):
            return dict(enumerate(map(class_name, read_text(path).strip().splitlines())))
        if names := _names_in_yaml(path):
            return names
    return None


def _names_in_yaml(path: Path) -> Names | None:
    import yaml

    try:
        content = yaml.load(read_text(path), yaml.BaseLoader)  # so that a class "no" stays text
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise at_line(path, mark.line + 1 if mark else 1, "damaged YAML") from error
    names = content.get("names") if isinstance(content, dict) else None
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not isinstance(names, dict):
        return None
    if not all(number.isdecimal() and isinstance(name, str) for number, name in names.items()):
        raise InputError(f"{path}: `names` must be a list, or map class numbers to names")
    return {int(number): class_name(name) for number, name in names.items()}


def _annotation(fields: list[str], shape: Shape, names: Names | None) -> Annotation:
    try:
        number, *values = map(float, fields)
    except ValueError:
        number, values = -1.0, []
    if len(values) < 4 or number < 0 or not number.is_integer():
        raise InputError(
            "expected a class number and then the box's centre x, centre y, width and height, "
            f"with spaces between them and decimal points, not {' '.join(fields)[:80]!r}"
        )
    if names is not None and not names.get(int(number)):
        raise InputError(f"class {number:g} is not among the {len(names)} that are named")
    score = values.pop() if len(values) % 2 else None
    if max(values) > 1.5 or not 0 <= (score or 0) <= 1:
        raise InputError("YOLO values are shares of the picture's size, from 0 to 1, not pixels")
    if len(values) == 4:
        x, y, width, height = values
        left, top, right, bottom = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    else:  # the corners of an outline, or of a turned box
        across, down = values[::2], values[1::2]
        left, top, right, bottom = min(across), min(down), max(across), max(down)
    rows, columns = shape
    box = inside_picture((left * columns, top * rows, right * columns, bottom * rows), shape)
    return Annotation(box, names[int(number)] if names else f"{number:g}", score)

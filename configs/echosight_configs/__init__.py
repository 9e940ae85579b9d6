"""Recipes, profiles and scenarios that can be named in place of a path."""

from pathlib import Path

ROOT = Path(__file__).parent


def names(kind: str) -> list[str]:
    """The shipped files of one kind: `recipes`, `sensors`, `daemon` or `scenarios`."""
    return sorted(path.stem for path in (ROOT / kind).glob("*.toml"))


def find(kind: str, name_or_path: str | Path) -> Path:
    """Return a user's own file if there is one, and otherwise the shipped file of that name."""
    if Path(name_or_path).is_file():
        return Path(name_or_path)
    if str(name_or_path) in names(kind):
        return ROOT / kind / f"{name_or_path}.toml"
    raise FileNotFoundError(
        f"{name_or_path}: no such file, and not one of the shipped {kind}: {', '.join(names(kind))}"
    )

"""A run's folder, which belongs to one recipe."""

from pathlib import Path

import msgspec

from echosight_runtime.errors import InputError
from echosight_runtime.files.atomic import refuse_overwriting, whole_file
from echosight_runtime.models.bundle import (
    MANIFEST_FILE,
    SHIPPED,
    Bundle,
    NetworkName,
    weights_file,
)
from echosight_runtime.settings import Settings
from echosight_train.checkpoint import MODEL_FILE, STATE_FILE

RECIPE_FILE = "recipe.toml"


def starting_point(name: str, network: NetworkName) -> Path:
    """The checkpoint that a user names: a file, a run's folder, a bundle, or `shipped`."""
    path = SHIPPED if name == "shipped" else Path(name)
    if (path / MANIFEST_FILE).exists() and not (path / MODEL_FILE).exists():
        return Bundle.load(path).holder(network).folder / weights_file(network)
    return path


def claim_folder(folder: Path, recipe: Settings) -> None:
    """Save the resolved recipe, unless the folder holds another run, or files that are no run's."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, and a run needs a folder; choose another --out")
    path = folder / RECIPE_FILE
    saved = _saved_recipe(path, type(recipe))
    if saved == recipe:
        return
    trained = [folder / MODEL_FILE, folder / STATE_FILE]
    if path.exists() and any(folder.rglob("*.safetensors")):
        raise InputError(f"{folder}: holds a run of a different recipe; choose another --out")
    for checkpoint in trained:
        refuse_overwriting(checkpoint, (), lambda _: False)
    refuse_overwriting(path, (), lambda _: saved is not None and _is_machine_written(path))
    table = {key: value for key, value in msgspec.to_builtins(recipe).items() if value is not None}
    with whole_file(path) as draft:
        draft.write_bytes(msgspec.toml.encode(table))


def _saved_recipe(path: Path, kind: type[Settings]) -> Settings | None:
    try:
        return msgspec.toml.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, UnicodeDecodeError, msgspec.MsgspecError):
        return None


def _is_machine_written(path: Path) -> bool:
    """A recipe that a person wrote has comments or a layout that would not survive this."""
    return msgspec.toml.encode(msgspec.toml.decode(path.read_bytes())) == path.read_bytes()

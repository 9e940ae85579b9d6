"""A run's folder, which belongs to one recipe."""

from pathlib import Path

import msgspec

from echosight_runtime.errors import InputError
from echosight_runtime.files.atomic import whole_file
from echosight_runtime.models.bundle import SHIPPED
from echosight_runtime.settings import Settings

RECIPE_FILE = "recipe.toml"


def starting_point(name: str, network: str) -> Path:
    """The checkpoint that a recipe's `start_from` names."""
    return SHIPPED / f"{network}.safetensors" if name == "shipped" else Path(name)


def claim_folder(folder: Path, recipe: Settings) -> None:
    """Save the resolved recipe, refusing to go on from another recipe's checkpoints."""
    table = {key: value for key, value in msgspec.to_builtins(recipe).items() if value is not None}
    path = folder / RECIPE_FILE
    trained = any(folder.rglob("*.safetensors"))
    if (
        trained
        and path.exists()
        and msgspec.toml.decode(path.read_bytes(), type=type(recipe)) != recipe
    ):
        raise InputError(f"{folder}: holds a run of a different recipe; choose another --out")
    with whole_file(path) as draft:
        draft.write_bytes(msgspec.toml.encode(table))

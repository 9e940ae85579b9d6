"""Typed settings from TOML files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from echosight_runtime.errors import InputError

Record = TypeVar("Record")


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A record in which a misspelt key is an error, not a silent default."""


def load_settings(path: Path | None, kind: type[Record], overrides: Sequence[str] = ()) -> Record:
    """Read `path` as `kind`, after applying overrides such as `schedule.steps=100`."""
    try:
        table = msgspec.toml.decode(path.read_text("utf-8-sig")) if path else {}
        for override in overrides:
            _apply(table, override)
        return msgspec.convert(table, kind)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise InputError(f"{path or 'settings'}: {error}") from error


def overridden(record: Record, overrides: Sequence[str]) -> Record:
    table = msgspec.to_builtins(record)
    for override in overrides:
        _apply(table, override)
    try:
        return msgspec.convert(table, type(record))
    except msgspec.ValidationError as error:
        raise InputError(f"--set: {error}") from error


def _apply(table: Any, override: str) -> None:
    keys, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"{override}: expected KEY=VALUE")
    *parents, last = keys.strip().split(".")
    try:
        value = msgspec.toml.decode(f"value = {text}")["value"]
    except msgspec.DecodeError:
        value = text  # shells eat the quotes round a string
    try:
        for key in parents:
            table = table[int(key)] if isinstance(table, list) else table.setdefault(key, {})
        table[last] = value
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{override}: there is no such setting") from error

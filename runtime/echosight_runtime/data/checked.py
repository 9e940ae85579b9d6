"""Holding the values that a Python caller gives to the rules that decoded ones must keep."""

from collections.abc import Sequence
from functools import cache
from operator import is_
from typing import Any

import msgspec
import numpy as np

from echosight_runtime.errors import InputError

_NUMPY = (np.generic, np.ndarray)
_PLAIN = frozenset({float, int, str, type(None)})


def check_fields(record: msgspec.Struct) -> None:
    """For `__post_init__`: msgspec checks types and bounds only when it decodes.

    numpy scalars become Python's own, so that the record can be encoded.
    """
    twin, values = _twin(type(record)), msgspec.structs.astuple(record)
    plain: Sequence[Any] = values
    if not _PLAIN.issuperset(map(type, values)):
        plain = [each.tolist() if isinstance(each, _NUMPY) else each for each in values]
    try:
        checked = msgspec.structs.astuple(msgspec.convert(plain, twin))
    except msgspec.ValidationError:
        for field, value in zip(msgspec.structs.fields(twin), plain, strict=True):
            _explain(field.name, field.type, value)
        raise
    if all(map(is_, values, checked)):
        return
    for name, given, value in zip(record.__struct_fields__, values, checked, strict=True):
        if value is not given:
            msgspec.structs.force_setattr(record, name, value)


def _explain(name: str, kind: Any, value: object) -> None:
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        choices = getattr(kind, "__args__", ())
        words = choices and all(isinstance(choice, str) for choice in choices)
        reason = f"expected one of {', '.join(choices)}" if words else str(error)
        raise InputError(f"{name} is {value!r:.60}; {reason[0].lower()}{reason[1:]}") from None


@cache
def _twin(kind: type[msgspec.Struct]) -> type[msgspec.Struct]:
    """With the same fields, but no `__post_init__`."""
    fields = [(field.name, field.type) for field in msgspec.structs.fields(kind)]
    return msgspec.defstruct(kind.__name__, fields, array_like=True)

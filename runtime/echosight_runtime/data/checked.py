"""Holding the values that a Python caller gives to the rules that decoded ones must keep."""

from functools import cache
from typing import Any

import msgspec
import numpy as np

from echosight_runtime.errors import InputError


def check_fields(record: msgspec.Struct) -> None:
    """For `__post_init__`: msgspec checks types and bounds only when it decodes.

    numpy scalars become Python's own, so that the record can be encoded.
    """
    for name, kind in _fields(type(record)):
        given = getattr(record, name)
        plain = given.tolist() if isinstance(given, np.generic | np.ndarray) else given
        try:
            msgspec.structs.force_setattr(record, name, msgspec.convert(plain, kind))
        except msgspec.ValidationError as error:
            choices = getattr(kind, "__args__", ())
            words = choices and all(isinstance(choice, str) for choice in choices)
            reason = f"expected one of {', '.join(choices)}" if words else str(error)
            raise InputError(f"{name} is {plain!r:.60}; {reason[0].lower()}{reason[1:]}") from None


@cache
def _fields(kind: type[msgspec.Struct]) -> list[tuple[str, Any]]:
    return [(field.name, field.type) for field in msgspec.structs.fields(kind)]

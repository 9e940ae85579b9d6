"""The angle at which a product says that its scene was seen."""

from typing import Any


def grazing_deg(stated: Any, is_incidence: bool = False) -> float | None:
    """None where it is missing or a placeholder, since the image is usable without it.

    An incidence angle is measured from the vertical, and a grazing angle from the ground.
    """
    try:
        angle = 90 - float(stated) if is_incidence else float(stated)
    except (TypeError, ValueError):
        return None
    return angle if 0 < angle < 90 else None

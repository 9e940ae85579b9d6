"""The times that products state."""

from datetime import datetime, timezone

from echosight_runtime.data.chip import LATEST_TIME_S


def utc_seconds(stamp: str | None, later_s: float = 0.0) -> float | None:
    """Seconds since 1970, from ISO 8601 in UTC. A placeholder, such as 1900, gives None."""
    # Python 3.10 takes neither a Z nor any number of decimals.
    whole, _, decimals = (stamp or "").strip().removesuffix("+00:00").rstrip("Z").partition(".")
    try:
        start = datetime.fromisoformat(whole).replace(tzinfo=timezone.utc)
        seconds = start.timestamp() + float(f"0.{decimals}") + later_s
    except ValueError:
        return None
    return seconds if 0 <= seconds <= LATEST_TIME_S else None

"""What became of each scene, so that one with no contacts still proves that it was searched."""

import msgspec

from echosight_runtime.data.geometry import Position


class Coverage(msgspec.Struct, frozen=True):
    id: str
    source: str
    contacts: int | None = None
    """How many objects were found in it."""
    error: str | None = None
    time: float | None = None
    footprint: list[list[Position]] = []
    """Closed outlines of the ground that it shows."""
    unlocated: str | None = None
    """Why it has no footprint."""
    geotiff: str | None = None
    """The map that was made of it, within the output folder."""

    @property
    def outcome(self) -> str:
        return "failed" if self.error else "searched"

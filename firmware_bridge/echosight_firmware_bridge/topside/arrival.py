"""A contact as the operator sees it."""

from datetime import datetime, timezone

import msgspec

from echosight_firmware_bridge.contact import LOCATED, NAMED, REFOCUSED, Contact


def identity(system: int, contact: Contact) -> str:
    """The whole record, since a daemon with a new mission log numbers from 1 again."""
    return f"{system}-{contact.pack().hex()}"


class Arrival(msgspec.Struct, frozen=True):
    id: str
    system: int
    sequence: int
    is_named: bool
    label: str | None
    nearest: str | None
    """Both are None while the name of `class_code` is not known."""
    class_code: int
    confidence: float
    latitude: float | None
    longitude: float | None
    time: int | None
    length_m: float | None
    width_m: float | None
    refocused: bool

    @classmethod
    def of(cls, system: int, contact: Contact, name: str | None) -> "Arrival":
        is_named, is_located = bool(contact.flags & NAMED), contact.flags & LOCATED
        return cls(
            id=identity(system, contact),
            system=system,
            sequence=contact.sequence,
            is_named=is_named,
            label=name if is_named else None,
            nearest=name,
            class_code=contact.nearest_code,
            confidence=round(contact.confidence_255 / 255, 3),
            latitude=contact.latitude_e7 / 1e7 if is_located else None,
            longitude=contact.longitude_e7 / 1e7 if is_located else None,
            time=contact.time_s or None,
            length_m=contact.length_dm / 10 or None,
            width_m=contact.width_dm / 10 or None,
            refocused=bool(contact.flags & REFOCUSED),
        )

    @property
    def lacks_name(self) -> bool:
        return self.nearest is None and (self.is_named or self.class_code != 0)

    def line(self) -> str:
        when = datetime.fromtimestamp(self.time, timezone.utc) if self.time else None
        name = harmless(self.nearest) if self.nearest else f"class {self.class_code:#06x}"
        if not self.is_named:
            name = f"unknown, nearest {name}" if self.class_code else "unknown"
        parts = (
            f"{self.system}/{self.sequence}",
            when and f"{when:%Y-%m-%d %H:%M:%S}Z",
            f"{name} ({self.confidence:.2f})",
            "no position" if self.latitude is None else f"{self.latitude:.7f} {self.longitude:.7f}",
            self.length_m and f"{self.length_m:g} x {self.width_m or 0:g} m",
        )
        return "  ".join(part for part in parts if part)


def harmless(text: str) -> str:
    """So that a name can neither start a line of its own nor command a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)

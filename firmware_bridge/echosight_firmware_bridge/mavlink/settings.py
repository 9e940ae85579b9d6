"""The `[mavlink]` table of a daemon's profile."""

import re
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from echosight_runtime.errors import InputError
from echosight_runtime.settings import Settings

Id = Annotated[int, Meta(ge=1, le=255)]


class Address(NamedTuple):
    kind: str
    place: str
    """A host or a device."""
    number: int
    """A port or a baud rate."""

    @classmethod
    def parse(cls, text: str) -> "Address":
        if found := re.fullmatch(r"(udpin|udpout|serial):(.+):(\d{1,9})", text):
            address = cls(found[1], found[2], int(found[3]))
            if 0 < address.number < (2**31 if address.kind == "serial" else 2**16):
                return address
        raise InputError(
            f"{text}: expected udpin:HOST:PORT, udpout:HOST:PORT or serial:DEVICE:BAUD"
        )


class Mavlink(Settings, frozen=True):
    address: str
    """udpin:HOST:PORT, udpout:HOST:PORT or serial:DEVICE:BAUD."""
    system: Id = 1
    """The vehicle's system id, which the daemon shares."""
    component: Id = 191
    """The daemon's own component id."""
    autopilot: Annotated[int, Meta(ge=0, le=255)] = 1
    """The component id of the autopilot. No other is believed."""
    signing_key: str = ""
    """A file of 64 hexadecimal digits. With it, unsigned messages are ignored."""
    clock: Literal["board", "vehicle"] = "board"
    """Whose clock stamps the chips: this computer's, or the vehicle's SYSTEM_TIME."""
    contacts_a_second: Annotated[float, Meta(gt=0)] = 20.0
    bytes_a_second: Annotated[float, Meta(ge=10)] | None = None
    """For all that the daemon sends, with MAVLink's headers and signatures."""
    first: tuple[str, ...] = ()
    """Classes that go before all others, in this order."""
    ignore: tuple[str, ...] = ()
    """Classes that are not sent. Here and in `first`, "unknown" stands for unnamed contacts."""
    least_score: Annotated[float, Meta(ge=0, le=1)] = 0.0

    def __post_init__(self) -> None:
        Address.parse(self.address)
        if self.component == self.autopilot:
            raise InputError("mavlink.component must differ from mavlink.autopilot")

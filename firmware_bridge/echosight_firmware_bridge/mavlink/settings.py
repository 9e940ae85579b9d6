"""The `[mavlink]` table of a daemon's profile."""

from typing import Annotated, Literal

from msgspec import Meta

from echosight_runtime.settings import Settings


class Mavlink(Settings, frozen=True):
    address: Annotated[str, Meta(pattern=r"^(udpin|udpout|serial):.+:\d+$")]
    """udpin:HOST:PORT, udpout:HOST:PORT or serial:DEVICE:BAUD."""
    system: Annotated[int, Meta(ge=1, le=255)] = 1
    """The vehicle's system id, which this component shares. Other systems are not believed."""
    signing_key: str = ""
    """A file of 64 hexadecimal digits. With it, unsigned messages are ignored."""
    clock: Literal["board", "vehicle"] = "board"
    """Whose clock stamps the chips: this computer's, or the vehicle's SYSTEM_TIME."""
    contacts_a_second: Annotated[float, Meta(gt=0)] = 20.0

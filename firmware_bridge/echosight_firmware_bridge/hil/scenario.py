"""What a scenario file may say."""

from typing import Annotated, Literal

from msgspec import Meta, field

from echosight_runtime.data.chip import Sensor
from echosight_runtime.settings import Settings

Share = Annotated[float, Meta(ge=0, le=1)]


class Fault(Settings, frozen=True):
    kind: Literal["burst", "corrupt", "oversized", "link-loss", "clock-jump", "kill"]
    at_s: Annotated[float, Meta(ge=0)]
    amount: float = 1.0
    """Chips for a burst, messages for corrupt ones, seconds for link loss and a clock jump."""


class Limits(Settings, frozen=True):
    deadline_ms: Annotated[float, Meta(gt=0)] = 250.0
    late_share: Share = 0.01
    """Of the chips that no fault delayed."""
    accuracy: Share = 0.8
    position_m: Annotated[float, Meta(gt=0)] = 4.0
    agreement: Share = 0.98
    patience_s: Annotated[float, Meta(gt=0)] = 60.0
    """How long to wait for a daemon, or for the last results."""


class Recorded(Settings, frozen=True):
    """Real chips, in a subfolder a class, relative to the data folder."""

    examples: str
    chips: str
    sensor: Sensor = Sensor()  # frozen


class Scenario(Settings, frozen=True):
    chips: Annotated[int, Meta(ge=2, le=1_000_000)] = 200
    rate_hz: Annotated[float, Meta(gt=0)] = 20.0
    shots: Annotated[int, Meta(ge=1)] = 10
    seed: Annotated[int, Meta(ge=0)] = 0
    recorded: Recorded | None = None
    """Without it, chips are simulated."""
    faults: list[Fault] = field(default_factory=list)
    limits: Limits = Limits()  # frozen

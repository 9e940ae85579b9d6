"""What a scenario file may say."""

from typing import Annotated, Literal

from msgspec import Meta, field

from echosight_runtime.data.chip import Sensor
from echosight_runtime.errors import InputError
from echosight_runtime.settings import Settings

Share = Annotated[float, Meta(ge=0, le=1)]
_FAULT_WORDS = {
    "burst": "A burst of {:g} chips",
    "corrupt": "{:g} corrupt messages",
    "oversized": "A message one byte past the limit",
    "link-loss": "The link lost for {:g} s",
    "clock-jump": "A jump of {:+g} s in the chips' clock",
    "kill": "The daemon killed and restarted",
}


class Fault(Settings, frozen=True):
    kind: Literal["burst", "corrupt", "oversized", "link-loss", "clock-jump", "kill"]
    at_s: Annotated[float, Meta(ge=0)]
    amount: float = 1.0
    """Chips for a burst, messages for corrupt ones, seconds for link loss and a clock jump."""

    def __str__(self) -> str:
        return f"{_FAULT_WORDS[self.kind].format(self.amount)} at {self.at_s:g} s"


class SideScan(Settings, frozen=True):
    """A simulated line of pings, on a weaving track."""

    duration_s: Annotated[float, Meta(ge=20, le=3600)] = 120.0
    objects: Annotated[int, Meta(ge=0, le=1000)] = 12
    range_m: Annotated[float, Meta(ge=20, le=75)] = 30.0
    crab_deg: Annotated[float, Meta(ge=-45, le=45)] = 10.0
    weave_deg: Annotated[float, Meta(ge=0, le=45)] = 25.0
    """How far the course swings to each side."""
    speed_up: Annotated[float, Meta(gt=0)] = 10.0
    """How many times faster than real time it is played."""


class Radio(Settings, frozen=True):
    """The link between the autopilot and `echosight topside`."""

    loss: Annotated[float, Meta(ge=0, lt=1)] = 0.3
    """The share of packets that are dropped, each way."""
    outage_at_s: Annotated[float, Meta(ge=0)] = 10.0
    outage_s: Annotated[float, Meta(ge=0)] = 60.0


class Limits(Settings, frozen=True):
    deadline_ms: Annotated[float, Meta(gt=0)] = 250.0
    late_share: Share = 0.01
    """Of the chips that no fault delayed."""
    accuracy: Share = 0.8
    position_m: Annotated[float, Meta(gt=0)] = 4.0
    agreement: Share = 0.98
    patience_s: Annotated[float, Meta(gt=0)] = 60.0
    """How long to wait for a daemon, or for the last results."""
    contact_m: Annotated[float, Meta(gt=0)] = 0.5
    height_share: Annotated[float, Meta(gt=0)] = 0.2
    false_contacts: Annotated[int, Meta(ge=0)] = 1
    """These three are for the objects of a side-scan line."""


class Recorded(Settings, frozen=True):
    """Real chips, in a subfolder a class, relative to the data folder."""

    examples: str
    chips: str
    sensor: Sensor = Sensor()  # frozen


class Scenario(Settings, frozen=True):
    chips: Annotated[int, Meta(ge=0, le=1_000_000)] = 200
    rate_hz: Annotated[float, Meta(gt=0)] = 20.0
    shots: Annotated[int, Meta(ge=1)] = 10
    seed: Annotated[int, Meta(ge=0)] = 0
    recorded: Recorded | None = None
    """Without it, chips are simulated."""
    side_scan: SideScan | None = None
    radio: Radio | None = None
    faults: list[Fault] = field(default_factory=list)
    limits: Limits = Limits()  # frozen

    def __post_init__(self) -> None:
        if self.chips == 1 or not (self.chips or self.side_scan):
            raise InputError(
                "a scenario needs a chip for each side, or none and a [side_scan] table"
            )

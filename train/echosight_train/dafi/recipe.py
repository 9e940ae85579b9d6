"""What a DAFI recipe may say."""

from typing import Annotated, Literal

from msgspec import Meta, field

from echosight_runtime.focus.gate import Gates
from echosight_runtime.settings import Settings
from echosight_train.schedule import Schedule


class Network(Settings, frozen=True):
    kind: Literal["compact", "paper"] = "compact"
    window_px: tuple[
        Annotated[int, Meta(ge=16, le=256, multiple_of=16)], Annotated[int, Meta(ge=16, le=256)]
    ] = (32, 64)
    """In range and azimuth."""


class DafiRecipe(Settings, frozen=True):
    network: Network
    schedule: Schedule
    pairs: Literal["proposals", "borrowed-phase"] = "proposals"
    """Real estimator outputs ranked against the truth, or the paper's self-supervised pairs."""
    chips: list[str] = field(default_factory=list)
    """Files or folders of well-focused complex chips, relative to the data folder."""
    range_direction: Literal["up", "down", "left", "right"] | None = None
    """For chips whose files do not say."""
    min_peak_db: Annotated[float, Meta(ge=0)] = 0.0
    """Chips that rise less than this above their median are left out. Speckle reaches about 13."""
    simulated_share: Annotated[float, Meta(ge=0, le=1)] = 0.5
    scene_share: Annotated[float, Meta(ge=0, le=1)] = 0.0
    """Of the proposals, how many are of whole scenes under long blurs, jitter or vibration."""
    validation_share: Annotated[float, Meta(gt=0, lt=1)] = 0.15
    validation_cases: Annotated[int, Meta(ge=2)] = 600
    gates: Gates = field(default_factory=Gates)
    """What a correction must promise under this judge. They go into its bundle."""
    seed: int = 0
    start_from: str = ""
    """A checkpoint to fine-tune, or `shipped`."""
    fine_tuning: Schedule | None = None
    """For `evaluate dafi`, on labelled pairs."""

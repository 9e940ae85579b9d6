"""What a detector's recipe may say."""

from typing import Annotated

from msgspec import Meta, field

from echosight_runtime.data.chip import Sensor
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.stored import Echoes
from echosight_runtime.settings import Settings
from echosight_simulation.landscapes.kinds import KINDS
from echosight_train.schedule import Schedule

Share = Annotated[float, Meta(gt=0)]


class Folder(Settings, frozen=True):
    path: str
    """Scenes and their annotations, relative to the data folder."""
    share: Share = 1.0
    negatives: Annotated[float, Meta(ge=0, le=1)] = 0.0
    """The share of crops that are inverted, as some sonar software shows them."""


class DetectorRecipe(Settings, frozen=True):
    schedule: Schedule | None = None
    """Training in which batch normalisation learns its statistics, as a new network must."""
    settling: Schedule | None = None
    """Training after that, with the statistics fixed as they are in service."""
    folders: list[Folder] = field(default_factory=list)
    simulated: dict[str, Share] = field(default_factory=dict)
    """The share of each kind of landscape. These and the folders' shares need not add up to 1."""
    crops_a_scene: Annotated[int, Meta(ge=1)] = 40
    """How often each simulated scene is used."""
    narrow_share: Annotated[float, Meta(ge=0, le=1)] = 0.0
    """The share of simulated seabeds and debris fields that are long, narrow strips."""
    retouching: Annotated[float, Meta(ge=0, le=1)] = 0.55
    """The chance of each random change to a real scene's tones and tilt."""
    decoy_share: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    """In the last stage, the chance that a crop is aimed at a false alarm made before it."""
    background_weight: Share = 1.0
    """What a false alarm costs, where a miss costs 1."""
    prior_odds: Share = 1.0
    """Multiplies the odds of every score, as objects are rarer in service than in validation."""
    validation_share: Annotated[float, Meta(gt=0, lt=1)] = 0.1
    """Of each folder's scenes, held out to choose the weights and to calibrate the score."""
    validation_scenes: Annotated[int, Meta(ge=6)] = 180
    """Simulated ones, for the same purposes."""
    sensor: Sensor = Sensor()
    echoes: Echoes | None = None
    """What strong echoes look like in the folders' pictures."""
    seed: int = 0
    start_from: str = ""
    """A checkpoint to fine-tune, or `shipped`."""
    must_improve: bool = True
    """Whether that checkpoint is kept if both stages together do not beat it on held-out scenes."""

    def __post_init__(self) -> None:
        if unknown := sorted(set(self.simulated) - set(KINDS)):
            raise InputError(f"simulated.{unknown[0]} is not one of {', '.join(KINDS)}")
        if self.decoy_share and not (self.start_from or (self.schedule and self.settling)):
            raise InputError(
                "decoy_share needs start_from or an earlier stage, to give false alarms"
            )
        if not (self.schedule or self.settling):
            raise InputError("a recipe needs a [schedule], a [settling], or both")

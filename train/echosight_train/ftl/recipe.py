"""What an FTL recipe may say."""

from typing import Annotated, Literal

from msgspec import Meta

from echosight_runtime.data.chip import Sensor
from echosight_runtime.settings import Settings
from echosight_train.resnet import Backbone
from echosight_train.schedule import Schedule


class Network(Settings, frozen=True):
    backbone: Backbone = "resnet18"
    stages: Annotated[int, Meta(ge=2, le=4)] = 4
    last_stride: Literal[1, 2] = 2
    channels: Annotated[int, Meta(ge=4)] = 64
    """In the first stage. Each further stage has twice as many."""
    window_px: Annotated[int, Meta(ge=32, le=256, multiple_of=32)] = 64
    pooling: Literal["average", "bdc", "pyramid", "joined"] = "bdc"
    """`pyramid` joins a learned embedding, BDC of the last two stages, and the last map.

    `joined` passes those distances and that map through one linear layer.
    """
    joined_features: Annotated[int, Meta(ge=8)] = 384
    bdc_channels: Annotated[int, Meta(ge=2)] = 128
    classifier: Literal["softmax", "cosine"] = "softmax"
    pretrained: str = ""
    """A timm ResNet on the Hugging Face hub. Its batch statistics are then kept."""


class Engine(Settings, frozen=True):
    kind: Literal[
        "vehicles",
        "seabed",
        "ships",
        "sketches",
        "patches",
        "glyphs",
        "speckled-glyphs",
        "restyled-glyphs",
        "chips",
    ]
    share: Annotated[float, Meta(gt=0)] = 1.0
    classes: Annotated[int, Meta(ge=2)] = 1000
    """How many objects a simulated engine invents."""
    source: str = ""
    """Glyphs, labelled chips, or scenes to cut patches from, relative to the data folder."""


class Teacher(Settings, frozen=True):
    source: str
    """A checkpoint, a run's folder, or `shipped`."""
    share: Annotated[float, Meta(gt=0)] = 1.0
    features: Annotated[int, Meta(ge=0)] = 0
    """Only its first so many, or 0 for all. A pyramid's first 192 are its learned embedding."""


class ArtFlow(Settings, frozen=True):
    styles: str
    """A folder of unlabelled chips, relative to the data folder."""
    schedule: Schedule
    flows: Annotated[int, Meta(ge=1)] = 8
    width: Annotated[int, Meta(ge=4)] = 32
    perception: str = "timm/resnet18.a1_in1k"
    glyphs: Annotated[int, Meta(ge=1)] = 1_000_000
    """The most glyphs to restyle."""


class FtlRecipe(Settings, frozen=True):
    network: Network
    engines: Annotated[list[Engine], Meta(min_length=1)]
    schedule: Schedule
    seed: int = 0
    objective: Literal["labels", "enrolment"] = "labels"
    """`enrolment` learns from whole surveys of new objects, which a batch then counts."""
    augment: bool = False
    """Vary each window's pose, sharpness, tone and noise a little, at every use."""
    generations: Annotated[int, Meta(ge=0)] = 0
    """Rounds of self-distillation after the first training."""
    teachers: tuple[Teacher, ...] = ()
    """Extractors whose features are learned, in place of the labels."""
    start_from: str = ""
    """A checkpoint to fine-tune, or `shipped`."""
    start_share: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    """The share of those starting weights in the final ones, which then forget less."""
    finishing_windows: Annotated[int, Meta(ge=16)] = 3000
    """How many windows fit the readout, and as many again the confidence."""
    sensor: Sensor = Sensor()  # frozen
    """For real chips whose files do not say."""
    artflow: ArtFlow | None = None

    def __post_init__(self) -> None:
        if self.objective == "enrolment" and (self.teachers or self.generations):
            raise ValueError("the enrolment objective has neither teachers nor generations")
        if self.start_share and not self.start_from:
            raise ValueError("start_share needs start_from")
        if self.teachers and self.generations:
            raise ValueError("give either teachers or generations, not both")

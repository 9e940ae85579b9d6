"""What an FTL recipe may say."""

from typing import Annotated, Literal

from msgspec import Meta

from echosight_runtime.chip import Sensor
from echosight_runtime.settings import Settings
from echosight_train.resnet import Backbone
from echosight_train.schedule import Schedule


class Network(Settings, frozen=True):
    backbone: Backbone = "resnet18"
    stages: Annotated[int, Meta(ge=2, le=4)] = 4
    last_stride: Literal[1, 2] = 2
    window_px: Annotated[int, Meta(ge=32, le=256, multiple_of=32)] = 64
    pooling: Literal["average", "bdc", "pyramid"] = "bdc"
    """`pyramid` joins a learned embedding, BDC of the last two stages, and the last map."""
    bdc_channels: Annotated[int, Meta(ge=2)] = 128
    classifier: Literal["softmax", "cosine"] = "softmax"
    pretrained: str = ""
    """A timm ResNet on the Hugging Face hub. Its batch statistics are then kept."""


class Engine(Settings, frozen=True):
    kind: Literal[
        "vehicles", "seabed", "ships", "glyphs", "speckled-glyphs", "restyled-glyphs", "chips"
    ]
    share: Annotated[float, Meta(gt=0)] = 1.0
    classes: Annotated[int, Meta(ge=2)] = 1000
    """How many objects a simulated engine invents."""
    source: str = ""
    """Glyphs, or labelled chips, relative to the data folder."""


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
    generations: Annotated[int, Meta(ge=0)] = 0
    """Rounds of self-distillation after the first training."""
    start_from: str = ""
    """A checkpoint to fine-tune, or `shipped`."""
    finishing_windows: Annotated[int, Meta(ge=16)] = 3000
    """How many windows fit the readout, and as many again the confidence."""
    sensor: Sensor = Sensor()  # frozen
    """For real chips whose files do not say."""
    artflow: ArtFlow | None = None

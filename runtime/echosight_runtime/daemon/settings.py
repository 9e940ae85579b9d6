"""What the daemon itself can be told. Its links have settings of their own."""

from typing import Annotated

from msgspec import Meta, field

from echosight_runtime.daemon.folder import default_folder
from echosight_runtime.data.chip import Metadata, Sensor
from echosight_runtime.detection.scene import Detector
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.stored import Choice, Echoes, Pairs
from echosight_runtime.models.backends.choice import BackendName, PrecisionChoice
from echosight_runtime.settings import Settings
from echosight_runtime.sonar.pings import Sonar


class Watch(Settings, frozen=True):
    folder: str
    detect: bool = False
    """The files are strips."""
    array: str | None = None
    pairs: Pairs | None = None
    band: Annotated[int, Meta(ge=1)] | None = None
    echoes: Echoes | None = None
    settle_s: Annotated[float, Meta(gt=0)] = 2.0
    """How long a file must stay unchanged before it is read."""
    give_up_s: Annotated[float, Meta(gt=0)] = 120.0
    """How long an unreadable file may stay unchanged before that becomes its result."""

    @property
    def choice(self) -> Choice:
        return Choice(self.array, self.pairs, self.band, echoes=self.echoes)


class DaemonSettings(Settings, frozen=True):
    folder: str = field(default_factory=default_folder)
    """Holds the mission log and the local sockets."""
    gallery: str = ""
    bundle: str = ""
    backend: BackendName = "auto"
    precision: PrecisionChoice = "auto"
    threads: Annotated[int, Meta(ge=1)] | None = None
    """By default every core but one, which receives and stores."""
    quota_mb: Annotated[float, Meta(ge=1)] = 4096
    most_waiting: Annotated[int, Meta(ge=1)] = 2000
    sensor: Metadata = Metadata()  # frozen
    """What holds for the chips that do not say: anything that a sidecar can, but an id or time."""
    detector: Detector = Detector()  # frozen
    sonar: Sonar = Sonar()  # frozen
    line_idle_s: Annotated[float, Meta(gt=0)] = 10.0
    """A line of pings ends when no more have come for so long."""
    watch: Watch | None = None

    def __post_init__(self) -> None:
        if self.sensor.id or self.sensor.time is not None:
            raise InputError("[sensor] holds for every chip, so it cannot give an id or a time")

    @property
    def facts(self) -> Sensor:
        """The part of `sensor` that says nothing of place."""
        return Sensor(**{name: getattr(self.sensor, name) for name in Sensor.__struct_fields__})

"""From a scene to a chip round each object in it."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Annotated

from msgspec import Meta
from scipy.special import expit

from echosight_runtime.data.chip import Chip
from echosight_runtime.data.geometry import SideLooking, is_two_sided
from echosight_runtime.data.lazy_image import RowConsumer
from echosight_runtime.data.swath import Swath
from echosight_runtime.detection.cutting import Found, cut_chips
from echosight_runtime.detection.search import Search
from echosight_runtime.detection.water_column import is_in_water
from echosight_runtime.errors import InputError
from echosight_runtime.measuring.ground import Ground
from echosight_runtime.settings import Settings

EVEN_ODDS = 0.05
"""The `false_alarms` at which the least score is one half."""
LOGITS_A_FOLD = 0.55
"""How far the threshold's logit falls when `false_alarms` grows e-fold.

Speckle's alarms grow more slowly than that, so the promise holds at every setting.
"""


class Detector(Settings, frozen=True):
    false_alarms: Annotated[float, Meta(gt=0, le=100)] = EVEN_ODDS
    """At most so many a megapixel of speckle."""
    object_px: Annotated[int, Meta(ge=8, le=512)] | None = None
    """A hint of the length of the objects sought. Those far from it need more evidence."""

    def __post_init__(self) -> None:
        if not 0 < self.false_alarms <= 100:
            raise InputError(f"false_alarms is {self.false_alarms}; expected above 0 and up to 100")
        if self.object_px is not None and not 8 <= self.object_px <= 512:
            raise InputError(f"object_px is {self.object_px}; expected 8 to 512")

    @property
    def least_logit(self) -> float:
        return LOGITS_A_FOLD * math.log(EVEN_ODDS / self.false_alarms)

    def find(self, scene: Chip, search: Search) -> list[Found]:
        """The box and score of each object, from the top of the scene down."""
        ground = Ground.of(scene)
        if is_two_sided(ground.geometry) and scene.range_direction is None:
            raise InputError("a two-sided strip needs range_direction: where starboard is")
        edges, logits = search.objects(scene, self.least_logit, self.object_px)
        found = list(map(Found, map(tuple, edges.round(1).tolist()), expit(logits).tolist()))
        if isinstance(ground.geometry, SideLooking):
            found = [each for each in found if not is_in_water(each.box, scene, ground)]
        if isinstance(swath := scene.geometry, Swath):  # its strips overlap
            found = [each for each in found if swath.owns((each.box[1] + each.box[3] - 1) / 2)]
        return sorted(found, key=lambda each: (each.box[1] + each.box[3], each.box[0]))

    def detect(self, scene: Chip, search: Search) -> Iterator[Chip]:
        return cut_chips(scene, self.find(scene, search), self.object_px, search.threads)

    def row_consumer(self, search: Search) -> RowConsumer:
        """For opening a file whose scenes will then be given to `detect` with the same search."""
        return partial(search.propose_while_reading, self.least_logit)

"""The ways in which a chip is cut before it is compared with a gallery of tight boxes."""

from collections.abc import Sequence

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.recognition.examples import Example
from echosight_runtime.recognition.framing import fills_its_chip
from echosight_runtime.recognition.regions import Region, grown
from echosight_runtime.recognition.window import Framing

MAX_SHAPES = 4
LARGER = 1.3  # in both sides, for a chip to be cut down to an example's shape
# A detector's box is tighter than a crop made by hand, which may also hold the shadow.
BOX_GROWTHS = (1.0, 1.35, 1.8)


Crop = tuple[Framing, Region | None]


class Cropper:
    def __init__(self, examples: Sequence[Example], framing: Framing) -> None:
        self._framing = framing
        shapes = np.array(sorted((each.object_shape for each in examples), key=np.prod))
        groups = np.array_split(shapes, min(MAX_SHAPES, len(shapes)))
        self._shapes = [np.median(group, axis=0).round().tolist() for group in groups]
        self._largest = shapes.max(axis=0).tolist()
        self._growths = (1.0,) if all(each.box for each in examples) else BOX_GROWTHS

    def crops(self, amplitude: FloatArray, box: Region | None) -> list[Crop]:
        """The chip as it is, and then any closer views. Its best match among them counts."""
        framing = self._framing
        if framing.field_px is not None:
            return [(framing, box)]
        if box is not None:
            return [(framing, grown(box, each, amplitude.shape)) for each in self._growths]
        smaller = [shape for shape in self._shapes if _exceeds(amplitude, shape)]
        if not smaller or (
            not _exceeds(amplitude, self._largest) and fills_its_chip(amplitude, framing.ceiling)
        ):
            return [(framing, None)]
        fields = [None, *((rows, columns) for rows, columns in smaller)]
        return [(framing.with_field(field), None) for field in fields]


def _exceeds(amplitude: FloatArray, shape: Sequence[float]) -> bool:
    return len(amplitude) > LARGER * shape[0] and amplitude.shape[1] > LARGER * shape[1]

"""Another detector's boxes, in place of our own search."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from echosight.batch.inputs import Reading
from echosight_runtime.data.chip import Box, Chip
from echosight_runtime.errors import InputError
from echosight_runtime.files.annotations.search import WHERE_SOUGHT, Annotations


class GivenBoxes:
    def __init__(self, files: Sequence[Path], reading: Reading) -> None:
        """Detectors write no file where they found nothing, but some scene must have one."""
        if reading.choice.window:
            raise InputError("--boxes are counted in whole scenes, so they cannot go with --window")
        self._annotations, readable = Annotations(), False
        for path in files:
            with suppress(InputError):  # it will be that input's error
                shape, readable = reading.open(path)[0].shape, True
                if self._speaks_of(path, shape):
                    return
        if readable:
            raise InputError(f"no boxes were found for any of the scenes; {WHERE_SOUGHT}")

    def of(self, scene: Chip) -> list[tuple[Box, float | None]]:
        """Each box with its score, if the file gives one."""
        given = self._annotations.boxes(Path(scene.source or ""), scene.shape) or []
        return [(each.box, each.score) for each in given if not each.crowd]

    def _speaks_of(self, path: Path, shape: tuple[int, int]) -> bool:
        try:
            return self._annotations.boxes(path, shape) is not None
        except InputError:
            return True

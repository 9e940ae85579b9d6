"""Chips from files, as the command line describes them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from echosight_runtime.chain import Chain
from echosight_runtime.data.chip import Chip, Sensor
from echosight_runtime.data.geometry import Geometry
from echosight_runtime.data.lazy_image import RowConsumer
from echosight_runtime.data.records import Record, failure_record
from echosight_runtime.data.results import Result
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.files import open_chips
from echosight_runtime.files.readers.stored import Choice
from echosight_runtime.recognition.gallery import Gallery

BATCH_PIXELS = 2**20
BATCH_CHIPS = 64


@dataclass(frozen=True)
class Reading:
    """What the files themselves may leave open."""

    sensor: Sensor = Sensor()  # frozen
    choice: Choice = Choice()  # frozen

    def open(
        self, path: Path, geometry: Geometry | None = None, consumer: RowConsumer | None = None
    ) -> list[Chip]:
        """`geometry` stands for that of a scene which has none."""
        return open_chips(path, self.choice, consumer, geometry=geometry, **self.sensor.facts())

    def chips(self, path: Path) -> Iterator[Chip | Record]:
        """Each chip of a file, loaded, or a record of why it cannot be."""
        try:
            chips = self.open(path)
        except InputError as error:
            yield failure(path, error)
            return
        for chip in chips:
            try:
                yield chip.loaded()
            except InputError as error:
                yield failure(path, error, chip.id)


def failure(path: Path, error: Exception | str, identity: str | None = None) -> Record:
    return failure_record(identity or str(path), str(path), f"{identity or path}: {error}")


def processed(
    items: Iterable[Chip | Record], chain: Chain, gallery: Gallery | None
) -> Iterator[tuple[Chip, Result] | Record]:
    """Chips with their results, in order, in batches that keep the cores busy and memory small."""
    for is_chip, run in groupby(items, lambda item: isinstance(item, Chip)):
        batch: list[Chip] = []
        pixels = 0
        for item in run:
            if not isinstance(item, Chip):
                yield item
                continue
            batch.append(item)
            pixels += item.image.size
            if len(batch) == BATCH_CHIPS or pixels >= BATCH_PIXELS * chain.threads:
                yield from zip(batch, chain.process(batch, gallery), strict=True)
                batch, pixels = [], 0
        if is_chip:
            yield from zip(batch, chain.process(batch, gallery), strict=True)

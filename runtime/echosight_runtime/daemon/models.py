"""A bundle, a gallery and settings, and the results that they give."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path

import msgspec

from echosight_runtime.chain import Chain
from echosight_runtime.daemon.submission import Submission
from echosight_runtime.data.chip import Chip, Sensor
from echosight_runtime.data.records import VERSION, Record, failure_record, result_record
from echosight_runtime.detection.scene import Detector
from echosight_runtime.errors import BackendError, InputError
from echosight_runtime.known_results import check_results
from echosight_runtime.recognition.gallery import Gallery

OpenChain = Callable[[Path | None], Chain]


@dataclass(frozen=True)
class Models:
    chain: Chain
    gallery: Gallery | None
    sensor: Sensor
    detector: Detector

    @property
    def gallery_id(self) -> str | None:
        return self.gallery.id if self.gallery else None

    @cached_property
    def setup_id(self) -> str:
        """It changes with anything that could change a result."""
        models = metadata.version("echosight"), self.chain.bundle.id, self.gallery_id
        return f"{zlib.crc32(msgspec.json.encode([models, self.sensor, self.detector])):08x}"

    def with_gallery(self, gallery: Gallery | None) -> "Models":
        return replace(self, gallery=gallery)

    def records(self, submissions: Sequence[Submission]) -> list[list[Record]]:
        """One record for each chip. A strip has one for each of its objects, and then its own."""
        plain = [self.described(each) for each in submissions if not each.header.detect]
        answers = iter(self._process(plain))
        return [
            _marked(self._strip(each) if each.header.detect else [next(answers)], each)
            for each in submissions
        ]

    def described(self, submission: Submission) -> Chip:
        return submission.chip().with_defaults(**self.sensor.facts())

    def objects(self, submission: Submission) -> Iterator[Chip]:
        return self.chain.detect(self.described(submission), self.detector, self.gallery)

    def failure(self, identity: str, source: str, error: str) -> Record:
        return self._signed(failure_record(identity, source, error))

    def _signed(self, record: Record) -> Record:
        return msgspec.structs.replace(record, bundle=self.chain.bundle.id, gallery=self.gallery_id)

    def _process(self, chips: Sequence[Chip]) -> list[Record]:
        pairs = zip(chips, self.chain.process(chips, self.gallery), strict=True)
        return [result_record(*pair, self.chain.bundle.id, self.gallery_id) for pair in pairs]

    def _strip(self, strip: Submission) -> list[Record]:
        try:
            found = [record for chip in self.objects(strip) for record in self._process([chip])]
        except InputError as error:
            return [self.failure(strip.id, strip.source, str(error))]
        whole = Record(VERSION, strip.id, strip.source, time=strip.header.time, contacts=len(found))
        return [*found, self._signed(whole)]


def _marked(records: list[Record], submission: Submission) -> list[Record]:
    if not submission.header.example:
        return records
    return [msgspec.structs.replace(record, is_example=True) for record in records]


def open_checked(open_chain: OpenChain, bundle: Path | None) -> Chain:
    """Open every network of a bundle, and run the self-test's short form on it."""
    chain = open_chain(bundle)
    try:
        for name in chain.bundle.networks:
            chain.backend.runner(name)
        for check in check_results(chain):
            if not check.passed:
                raise BackendError(f"the self-test failed, {check.name}: {check.detail}")
    except BaseException:
        chain.close()
        raise
    return chain

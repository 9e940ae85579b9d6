"""The bundle and gallery in service, and changing them safely."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from echosight_runtime.chain import Chain
from echosight_runtime.daemon.submission import Submission
from echosight_runtime.data.chip import Chip, Sensor
from echosight_runtime.data.records import VERSION, Record, failure_record, result_record
from echosight_runtime.detection.scene import Detector
from echosight_runtime.errors import BackendError, InputError
from echosight_runtime.recognition.gallery import Gallery
from echosight_runtime.selftest import known_answers, refocuses_points

OpenChain = Callable[[Path | None], Chain]


@dataclass(frozen=True)
class Models:
    chain: Chain
    gallery: Gallery | None
    sensor: Sensor
    detector: Detector

    def with_gallery(self, gallery: Gallery | None) -> "Models":
        if gallery:
            self.chain.recogniser(gallery)  # fitted now, not under the first chip
        return replace(self, gallery=gallery)

    def records(self, submissions: Sequence[Submission]) -> list[list[Record]]:
        """One record for each chip. A strip has one for each of its objects, and then its own."""
        plain = [self.described(each) for each in submissions if not each.header.detect]
        answers = iter(self._process(plain))
        return [
            self._strip(each) if each.header.detect else [next(answers)] for each in submissions
        ]

    def described(self, submission: Submission) -> Chip:
        return submission.chip().with_defaults(**self.sensor.facts())

    def objects(self, submission: Submission) -> Iterator[Chip]:
        return self.chain.detect(self.described(submission), self.detector, self.gallery)

    def failure(self, submission: Submission, error: str) -> Record:
        record = failure_record(submission.id, submission.source, error)
        return msgspec.structs.replace(record, bundle=self.chain.bundle.id, gallery=self.gallery_id)

    @property
    def gallery_id(self) -> str | None:
        return self.gallery.id if self.gallery else None

    def _process(self, chips: Sequence[Chip]) -> list[Record]:
        pairs = zip(chips, self.chain.process(chips, self.gallery), strict=True)
        return [result_record(*pair, self.chain.bundle.id, self.gallery_id) for pair in pairs]

    def _strip(self, strip: Submission) -> list[Record]:
        try:
            found = [record for chip in self.objects(strip) for record in self._process([chip])]
        except InputError as error:
            return [self.failure(strip, str(error))]
        whole = Record(VERSION, strip.id, strip.source, time=strip.header.time, contacts=len(found))
        return [
            *found,
            msgspec.structs.replace(whole, bundle=self.chain.bundle.id, gallery=self.gallery_id),
        ]


def open_checked(open_chain: OpenChain, bundle: Path | None) -> Chain:
    """Open a bundle, and run the self-test's short form on it."""
    chain = open_chain(bundle)
    try:
        for check in (*known_answers(chain, every_batch=False), refocuses_points(chain)):
            if not check.passed:
                raise BackendError(f"the self-test failed, {check.name}: {check.detail}")
    except BaseException:
        chain.close()
        raise
    return chain

"""Gathering examples from class folders, or from a reviewer's corrections."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import tee
from pathlib import Path

import msgspec

from echosight.batch.inputs import Reading, failure, processed
from echosight.report.cards import LABELS_VERSION, Origin
from echosight_runtime.chain import Chain
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.records import Record, printable
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.folders import image_files, labelled_files, loose_files
from echosight_runtime.files.readers.stored import Choice
from echosight_runtime.recognition.enrolment import MAX_ARCHIVED, MAX_EXAMPLES, example_amplitude
from echosight_runtime.recognition.gallery import Gallery
from echosight_train.progress import progress


class Correction(msgspec.Struct):
    id: str
    source: str
    label: str
    origin: Origin


class LabelsFile(msgspec.Struct):
    """What the report saves."""

    version: int
    labels: list[Correction]
    choice: Choice = Choice()  # frozen


@dataclass(frozen=True)
class Gatherer:
    """Reads and refocuses chips, as they will be when they are run."""

    chain: Chain
    reading: Reading
    complain: Callable[[str], None]

    def examples(self, source: Path) -> list[tuple[Chip, str]]:
        labelled = self._corrected(source) if source.is_file() else self._foldered(source)
        # Both streams keep their order, so each label meets its own chip's outcome.
        for_items, for_labels = tee(labelled)
        outcomes = self._usable(item for item, _ in for_items)
        examples = []
        for chip, (_, label) in zip(outcomes, for_labels, strict=True):
            if chip:
                examples.append((replace(chip, id=printable(chip.id or "")), printable(label)))
            if len(examples) > MAX_EXAMPLES:
                raise InputError(f"{source}: a gallery may hold at most {MAX_EXAMPLES:,} examples")
        return examples

    def archive(self, folder: Path) -> Iterator[Chip]:
        files = image_files([folder])
        if not folder.exists() or not files:
            raise InputError(f"{folder}: no unlabelled chips there")
        if len(files) > MAX_ARCHIVED:
            raise InputError(f"{folder}: an archive may hold at most {MAX_ARCHIVED:,} chips")
        paths = progress(files, "archive", len(files))
        return filter(None, self._usable(c for path in paths for c in self.reading.chips(path)))

    def _usable(self, items: Iterator[Chip | Record]) -> Iterator[Chip | None]:
        """Each item refocused, or None once its fault has been reported."""
        for outcome in processed(items, self.chain, None):
            if isinstance(outcome, Record):
                self.complain(outcome.error or "")
                yield None
                continue
            chip = replace(outcome[0], image=outcome[1].focused.image)
            try:
                example_amplitude(chip, self.reading.sensor, 0)
            except InputError as error:
                self.complain(str(error))
                yield None
            else:
                yield chip

    def _foldered(self, folder: Path) -> Iterator[tuple[Chip | Record, str]]:
        classes = labelled_files(folder)
        for label in (label for label, files in classes.items() if not files):
            self.complain(f"{folder / label}: holds no chips, so that class is not enrolled")
        for stray in loose_files(folder):
            self.complain(f"{stray}: is in no class's subfolder, so it is not enrolled")
        listed = [(path, label) for label, files in classes.items() for path in files]
        if len(listed) > MAX_EXAMPLES:
            raise InputError(f"{folder}: a gallery may hold at most {MAX_EXAMPLES:,} examples")
        for path, label in progress(listed, "examples", len(listed)):
            yield from ((item, label) for item in self.reading.chips(path))

    def _corrected(self, path: Path) -> Iterator[tuple[Chip | Record, str]]:
        try:
            saved = msgspec.json.decode(path.read_text("utf-8-sig"), type=LabelsFile)
        except (msgspec.MsgspecError, UnicodeDecodeError) as error:
            raise InputError(
                f"{path}: not a folder of classes or a report's labels file ({error})"
            ) from error
        if saved.version > LABELS_VERSION:
            raise InputError(f"{path}: saved by a newer EchoSight; upgrade to read it")
        reading = replace(self.reading, choice=saved.choice)
        for entry in saved.labels:
            source = Path(entry.source)
            source = source if source.exists() else path.parent / source
            try:
                yield replace(entry.origin.cut(reading.open(source)), id=entry.id), entry.label
            except InputError as error:
                hint = (
                    "" if source.exists() else "; enrol from the folder where the run was started"
                )
                yield failure(Path(entry.source), f"{error}{hint}"), entry.label


def save_keeping_previous(gallery: Gallery, path: Path, replaced: Gallery | None) -> Path | None:
    """A gallery may be the only copy of its examples, so one that has others is set aside."""
    kept = {example.amplitude.tobytes() for example in gallery.examples}
    previous = None
    if replaced and any(example.amplitude.tobytes() not in kept for example in replaced.examples):
        previous = path.with_name(f"{path.stem}-{replaced.id[:8]}.gallery")
        replaced.save(previous)
    gallery.save(path)
    return previous

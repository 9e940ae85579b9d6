"""Gathering what `enroll` learns from: class folders, annotated scenes and archives."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from echosight.batch.inputs import Reading
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.records import Record, printable
from echosight_runtime.detection.teaching.marks import MarkedScene
from echosight_runtime.detection.teaching.scenes import Mark
from echosight_runtime.errors import InputError, describe
from echosight_runtime.files.annotations.search import WHERE_SOUGHT, Annotations
from echosight_runtime.files.atomic import refuse_overwriting
from echosight_runtime.files.readers.folders import image_files, labelled_files, loose_files
from echosight_runtime.files.review import LabelledChip, as_label
from echosight_runtime.recognition.enrolment import MAX_ARCHIVED, MAX_EXAMPLES, as_example
from echosight_runtime.recognition.gallery import Gallery, is_gallery
from echosight_train.progress import progress


@dataclass(frozen=True)
class Gatherer:
    reading: Reading
    complain: Callable[[str], None]
    """Told of each input that cannot be used. The rest go on."""
    unannotated: list[Path] = field(default_factory=list)
    """The scenes so far of which no annotation file speaks."""

    def foldered(self, folder: Path, declared: Iterable[str]) -> Iterator[LabelledChip]:
        """From a subfolder a class. `declared` are names that are meant, however they look."""
        classes = labelled_files(folder)
        for label, files in list(classes.items()):
            if not files:
                self.complain(f"{folder / label}: holds no chips, so that class is not enrolled")
            elif not as_label(label) and label not in declared:
                del classes[label]
                self.complain(
                    f"{folder / label}: is not enrolled, since {label!r} is what a chip of no "
                    f"class is called; use --unlabelled for it, or insist with --new-class {label}"
                )
        for stray in loose_files(folder):
            self.complain(f"{stray}: is in no class's subfolder, so it is not enrolled")
        listed = [(path, label) for label, files in classes.items() for path in files]
        if len(listed) > MAX_EXAMPLES:
            raise InputError(f"{folder}: a gallery may hold at most {MAX_EXAMPLES:,} examples")
        for path, label in progress(listed, "examples", len(listed)):
            yield from (LabelledChip(chip, label) for chip in self._chips(path))

    def usable(self, labelled: Iterable[LabelledChip]) -> list[LabelledChip]:
        examples = []
        for chip, label in labelled:
            if self._is_usable(chip):
                named = replace(chip.loaded(), id=printable(chip.id or ""))
                examples.append(LabelledChip(named, printable(label)))
            if len(examples) > MAX_EXAMPLES:
                raise InputError(f"a gallery may hold at most {MAX_EXAMPLES:,} examples")
        return examples

    def archive(self, folder: Path) -> Iterator[Chip]:
        files = image_files([folder])
        if not folder.exists() or not files:
            raise InputError(f"{folder}: no unlabelled chips there")
        if len(files) > MAX_ARCHIVED:
            raise InputError(f"{folder}: an archive may hold at most {MAX_ARCHIVED:,} chips")
        paths = progress(files, "archive", len(files))
        chips = (chip for path in paths for chip in self._chips(path) if self._is_usable(chip))
        return (replace(chip, id=printable(chip.id or "")) for chip in chips)

    def annotated(self, folder: Path) -> Iterator[MarkedScene]:
        """A scene that nobody has annotated may hold objects, so it is not background."""
        files, annotations = image_files([folder]), Annotations()
        if not folder.exists() or not files:
            raise InputError(f"{folder}: no scenes there")
        for path in progress(files, "scenes", len(files)):
            try:
                marked = self._annotated(path, annotations)
            except Exception as error:
                self.complain(f"{path}: {describe(error)}")
                continue
            if marked:
                yield marked
            else:
                self.unannotated.append(path)
        if len(self.unannotated) == len(files):
            raise InputError(f"{files[0]}: has no annotations, like the rest; {WHERE_SOUGHT}")

    def _annotated(self, path: Path, annotations: Annotations) -> MarkedScene | None:
        scene, *others = self.reading.open(path)
        if (boxes := annotations.boxes(path, scene.shape)) is None:
            return None
        if others:
            raise InputError(f"holds {len(others) + 1} images, but annotations are of only one")
        marks = [
            Mark(each.box, "undecided")
            if each.crowd
            else Mark(each.box, label=as_label(each.label))
            for each in boxes
        ]
        return MarkedScene(replace(scene, id=printable(scene.id or "")), marks)

    def _chips(self, path: Path) -> Iterator[Chip]:
        for item in self.reading.chips(path):
            if isinstance(item, Record):
                self.complain(item.error or "")
            else:
                yield item

    def _is_usable(self, chip: Chip) -> bool:
        try:
            as_example(chip, self.reading.sensor)
        except InputError as error:
            self.complain(str(error))
            return False
        return True


def save_keeping_previous(gallery: Gallery, path: Path, replaced: Gallery | None) -> Path | None:
    """A gallery may be the only copy of what was taught, so one that held more is set aside."""
    previous = None
    if replaced and not _contents(replaced) <= _contents(gallery):
        previous = path.with_name(f"{path.stem}-{replaced.id[:8]}.gallery")
        refuse_overwriting(previous, (), is_gallery)
        previous.touch(path.stat().st_mode & 0o777)
        replaced.save(previous)
    gallery.save(path)
    return previous


def _contents(gallery: Gallery) -> set[object]:
    scenes = {(scene.fingerprint, scene.marks) for scene in gallery.scenes}
    return {*scenes, *(example.amplitude.tobytes() for example in gallery.examples)}

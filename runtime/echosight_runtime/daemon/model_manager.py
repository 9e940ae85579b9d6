"""Swapping and teaching the models while chips flow. A change that fails changes nothing."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, Protocol

import msgspec

from echosight_runtime.chain import Chain
from echosight_runtime.daemon.database import StoreError
from echosight_runtime.daemon.field_galleries import NO_GALLERY, FieldGalleries
from echosight_runtime.daemon.folder import GALLERY_FOLDER
from echosight_runtime.daemon.models import Models, OpenChain, open_checked
from echosight_runtime.daemon.settings import DaemonSettings
from echosight_runtime.daemon.submission import LabelledBox, Submission
from echosight_runtime.daemon.warm_up import try_out
from echosight_runtime.data.chip import Box, Chip
from echosight_runtime.data.records import Record
from echosight_runtime.detection.teaching.marks import MarkedScene, boxed_scenes
from echosight_runtime.detection.teaching.scenes import Mark
from echosight_runtime.errors import EchoSightError, InputError
from echosight_runtime.recognition.gallery import Gallery

log = logging.getLogger("echosight.daemon")


class StoreAccess(Protocol):
    """What of the `Store` is used here, where each call goes through a pipe to another process."""

    path: Path

    def note(self, name: str) -> Any: ...
    def set_notes(self, notes: dict[str, Any]) -> None: ...
    def owns(self, path: Path) -> bool: ...
    def has(self, *ids: str) -> bool: ...
    def submission(self, identity: str) -> Submission | None: ...
    def submission_of(self, sequence: int) -> Submission | None: ...
    def contact(self, identity: str) -> Record | None: ...
    def gallery(self) -> Gallery | None: ...
    def unmarked_examples(self) -> list[str]: ...


class InService(NamedTuple):
    """The models, as `status` shows them."""

    backend: str
    bundle: str
    gallery: str | None
    classes: list[str]
    setup: str
    warnings: list[str]


class ModelManager:
    """A reload outlives a restart, for as long as the profile names the same gallery or bundle."""

    def __init__(self, settings: DaemonSettings, store: StoreAccess, open_chain: OpenChain) -> None:
        self._store, self._open_chain, self._profile_bundle = store, open_chain, settings.bundle
        self._galleries = FieldGalleries(store.path.with_name(GALLERY_FOLDER))
        self._troubles: list[str] = []
        self.in_use = Lock()
        """Held while `models` are at work, so that they are not closed under a batch."""
        self._file_gallery_of_version_1()
        base = self._load(Path(settings.gallery)) if settings.gallery else None
        self._profile_id = base.id if base else NO_GALLERY
        try:
            base = self._galleries.reloaded(self._profile_id) or base
        except InputError as error:
            self._warn(f"the profile's own gallery is in service, because {error}")
        self._base_id = base.id if base else NO_GALLERY
        chain = self._first_chain()
        try:
            self.models = Models(chain, self._extended(base), settings.facts, settings.detector)
            try_out(self.models)
        except BaseException:
            chain.close()
            raise
        self.note_models()

    def in_service(self) -> InService:
        models = self.models
        return InService(
            models.chain.backend.name,
            models.chain.bundle.id,
            models.gallery_id,
            list(models.gallery.classes) if models.gallery else [],
            models.setup_id,
            self.warnings(),
        )

    def warnings(self) -> list[str]:
        in_service = (
            {each.id for each in self.models.gallery.examples} if self.models.gallery else set()
        )
        unused = [
            f"examples from the field that extended another gallery are kept in {path}"
            for path, ids in self._galleries.others(self._base_id).items()
            if not ids or not ids <= in_service
        ]
        return [*self._troubles, *unused, *self.models.chain.backend.fallbacks]

    def note_models(self) -> None:
        """With these, the log alone is enough for a replay. Nothing else depends on them."""
        models = self.models
        notes = {
            "sensor": msgspec.json.encode(models.sensor),
            "detector": msgspec.json.encode(models.detector),
        }
        with suppress(StoreError):
            if models.gallery and self._store.note("gallery id") != models.gallery_id:
                notes |= {"gallery": models.gallery.to_bytes()}
                self._store.set_notes(notes | {"gallery id": models.gallery_id})
            else:
                self._store.set_notes(notes)

    def reload(self, gallery: Path | None, bundle: Path | None, as_saved: bool = False) -> None:
        """With `as_saved`, what the field has added to that gallery is set aside."""
        base = self._load(gallery) if gallery else None
        known = self.models.gallery if base is None else base if as_saved else self._extended(base)
        chain = open_checked(self._open_chain, bundle) if bundle else self.models.chain
        try:
            try_out(models := replace(self.models, chain=chain, gallery=known))
            if bundle:
                self._store.set_notes(
                    {"bundle": str(bundle.resolve()), "bundle replaces": self._profile_bundle}
                )
            if base:
                self._galleries.keep_reloaded(self._profile_id, base)
                if as_saved:
                    self._galleries.set_aside(base.id)
                self._base_id = base.id
        except BaseException:
            if bundle:
                chain.close()
            raise
        self._install(models)

    def enrol(self, ids: Sequence[str], label: str) -> None:
        """Add stored chips, or objects found in stored strips, to the gallery."""
        chips = [self._stored_chip(identity) for identity in ids]
        self._extend(self.models.chain.enrol(chips, [label] * len(ids), base=self.models.gallery))

    def enrol_boxes(
        self,
        ids: Sequence[str],
        boxes: Sequence[Sequence[LabelledBox]],
        crowds: Sequence[Sequence[Box]],
    ) -> None:
        """Teach from stored strips. Outside their boxes and `crowds`, they are background."""
        if len(boxes) != len(ids) or len(crowds) not in (0, len(ids)):
            raise InputError(f"{len(ids)} strips need as many lists of boxes")
        scenes = map(self._marked, ids, boxes, crowds or [()] * len(ids))
        self._extend(self.models.chain.teach(scenes, self.models.gallery))

    def _marked(
        self, identity: str, boxes: Sequence[LabelledBox], crowds: Sequence[Box]
    ) -> MarkedScene:
        if (strip := self._store.submission(identity)) is None:
            raise InputError(
                f"{identity}: no such strip is stored, or its pixels have been evicted"
            )
        scene, (row, column) = self.models.described(strip), strip.header.origin
        # Boxes are counted as results count them: from the corner of the whole scene.
        own = [
            (left - column, top - row, right - column, bottom - row, label)
            for left, top, right, bottom, label in (*boxes, *((*box, None) for box in crowds))
        ]
        [marked] = boxed_scenes([replace(scene, origin=(0, 0))], [own])
        undecided = (Mark(mark.box, "undecided") for mark in marked.marks[len(boxes) :])
        return marked._replace(marks=[*marked.marks[: len(boxes)], *undecided])

    def _extend(self, gallery: Gallery) -> None:
        try_out(models := self.models.with_gallery(gallery))
        self._galleries.keep_extension(self._base_id, gallery)
        self._install(models)

    def _install(self, models: Models) -> None:
        with self.in_use:
            old, self.models = self.models, models
        if old.chain is not models.chain:
            old.chain.close()
        self.note_models()
        facts = {"bundle": models.chain.bundle.id, "gallery": models.gallery_id}
        log.info("models changed", extra={"facts": facts})

    def _stored_chip(self, identity: str) -> Chip:
        whole = self._store.submission(identity)
        if whole and not whole.header.detect:
            return self.models.described(whole)
        contact = self._store.contact(identity)
        strip = contact and self._store.submission_of(contact.sequence or 0)
        if not (contact and contact.detection and strip):
            raise InputError(f"{identity}: no such chip is stored, or its pixels have been evicted")
        # By its stored box: the detector may since have been taught, and number objects otherwise.
        chain, (top, left) = self.models.chain, strip.header.origin
        scene = chain.prepare(self.models.described(strip), self.models.gallery)
        found = contact.detection.shifted(-top, -left)
        half = found.length_px / 2
        square = found.column - half, found.row - half, found.column + half, found.row + half
        [chip] = chain.cut(scene, [(found.box or square, None)])
        return replace(chip, id=identity)

    def _load(self, path: Path) -> Gallery:
        if self._store.owns(path) or (path.exists() and not path.is_file()):
            raise InputError(f"{path}: not a gallery")
        return Gallery.load(path)

    def _extended(self, base: Gallery | None) -> Gallery | None:
        base_id = base.id if base else NO_GALLERY
        try:
            return self._galleries.extension(base_id) or base
        except InputError as error:
            self._galleries.set_aside(base_id)  # or the next enrolment would replace it
            self._warn(f"examples from the field were set aside, because {error}")
            return base

    def _first_chain(self) -> Chain:
        if self._store.note("bundle replaces") == self._profile_bundle:
            try:
                return open_checked(self._open_chain, Path(self._store.note("bundle") or ""))
            except EchoSightError as error:
                self._warn(f"the profile's own bundle is in service, because {error}")
        bundle = Path(self._profile_bundle) if self._profile_bundle else None
        return open_checked(self._open_chain, bundle)

    def _file_gallery_of_version_1(self) -> None:
        """That log held the only copy of what was reloaded or taught, so it is saved first."""
        if (profile_id := self._store.note("gallery replaces")) is None:
            return
        profile_id, examples = profile_id or NO_GALLERY, []
        try:
            gallery, examples = self._store.gallery(), self._store.unmarked_examples()
        except InputError as error:
            gallery = None
            self._warn(f"the gallery in the mission log is {error}")
        if gallery and gallery.id != profile_id:
            ids = [each.id for each in gallery.examples]
            if self._store.has(*ids, *(each.rpartition("@")[0] for each in ids)):
                self._galleries.keep_extension(profile_id, gallery)
            else:
                self._galleries.keep_reloaded(profile_id, gallery)
        self._store.set_notes(
            {"gallery replaces": None, "unmarked examples": msgspec.json.encode(examples)}
        )

    def _warn(self, trouble: str) -> None:
        log.error("%s", trouble)
        self._troubles.append(trouble)

"""Swapping and extending the models while chips flow. A change that fails changes nothing."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any

import msgspec

from echosight_runtime.daemon.models import Models, OpenChain, open_checked
from echosight_runtime.daemon.settings import DaemonSettings
from echosight_runtime.daemon.store import DiskFullError, Store
from echosight_runtime.data.chip import Chip
from echosight_runtime.errors import EchoSightError, InputError
from echosight_runtime.recognition.gallery import Gallery

log = logging.getLogger("echosight.daemon")


class Steward:
    """Changes are noted in the store, and outlive a restart until the profile itself changes."""

    def __init__(self, settings: DaemonSettings, store: Store, open_chain: OpenChain) -> None:
        self._store, self._open_chain = store, open_chain
        self.in_use = Lock()
        """Held while `models` are at work, so that they are not closed under a batch."""
        gallery = Gallery.load(settings.gallery) if settings.gallery else None
        self._profile = {"gallery": gallery.id if gallery else "", "bundle": settings.bundle}
        if content := self._swapped("gallery"):
            gallery = Gallery.from_bytes(content)
        # With these, the log alone is enough for a replay. A full disk must not stop the start.
        notes = {
            "sensor": msgspec.json.encode(settings.sensor),
            "detector": msgspec.json.encode(settings.detector),
        }
        with suppress(DiskFullError):
            store.set_notes(notes | ({} if content else self._gallery_notes(gallery)))
        chain = None
        if swapped := self._swapped("bundle"):
            try:
                chain = open_checked(open_chain, Path(swapped))
            except EchoSightError as error:
                log.error("going back to the profile's bundle: %s", error)
        chain = chain or open_checked(
            open_chain, Path(settings.bundle) if settings.bundle else None
        )
        self.models = Models(chain, None, settings.sensor, settings.detector).with_gallery(gallery)

    def reload(self, gallery: Path | None, bundle: Path | None) -> None:
        known = Gallery.load(gallery) if gallery else self.models.gallery
        chain = open_checked(self._open_chain, bundle) if bundle else self.models.chain
        try:
            self._install(replace(self.models, chain=chain).with_gallery(known), bundle)
        except BaseException:
            if bundle:
                chain.close()
            raise

    def enrol(self, ids: Sequence[str], label: str) -> None:
        """Add stored chips, or objects found in stored strips, to the gallery."""
        models, chips = self.models, [self._stored(identity) for identity in ids]
        results = models.chain.process(chips, models.gallery)
        sharp = [
            replace(chip, image=result.focused.image)
            for chip, result in zip(chips, results, strict=True)
        ]
        self._install(
            models.with_gallery(models.chain.enrol(sharp, [label] * len(ids), base=models.gallery)),
            None,
        )

    def _stored(self, identity: str) -> Chip:
        whole = self._store.submission(identity)
        if whole and not whole.header.detect:
            return self.models.described(whole)
        strip = self._store.submission(identity.rpartition("@")[0])
        for chip in self.models.objects(strip) if strip else ():
            if chip.id == identity:
                return chip
        raise InputError(f"{identity}: no such chip is stored, or its pixels have been evicted")

    def _install(self, models: Models, bundle: Path | None) -> None:
        notes = {} if models.gallery is self.models.gallery else self._gallery_notes(models.gallery)
        if bundle:
            notes |= {"bundle": str(bundle.resolve()), "bundle replaces": self._profile["bundle"]}
        self._store.set_notes(notes)
        with self.in_use:
            old, self.models = self.models, models
        if old.chain is not models.chain:
            old.chain.close()
        log.info(
            "models changed",
            extra={"facts": {"bundle": models.chain.bundle.id, "gallery": models.gallery_id}},
        )

    def _gallery_notes(self, gallery: Gallery | None) -> dict[str, Any]:
        return {
            "gallery": gallery and gallery.to_bytes(),
            "gallery replaces": self._profile["gallery"],
        }

    def _swapped(self, name: str) -> Any:
        current = self._store.note(f"{name} replaces") == self._profile[name]
        return self._store.note(name) if current else None

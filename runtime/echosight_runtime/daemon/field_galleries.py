"""The galleries that a daemon has been given or taught, as ordinary files beside its log."""

import time
from pathlib import Path

from echosight_runtime.daemon.folder import sync_folder
from echosight_runtime.errors import InputError
from echosight_runtime.recognition.gallery import Gallery

_SET_ASIDE = "set-aside"
NO_GALLERY = "none"
"""Stands for the id of the base gallery, where a daemon was started with none."""


class FieldGalleries:
    """What is taught in the field is filed under the id of its base: the gallery it extended.

    So it returns whenever that gallery does, and no other gallery can take its place.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._example_ids: dict[Path, set[str]] = {}

    def files(self) -> list[Path]:
        return sorted(self._folder.glob("extends-*.gallery"))

    def others(self, base_id: str) -> dict[Path, set[str]]:
        """The extensions of other bases that are not set aside, and the ids of their examples."""
        paths = [p for p in self.files() if p != self.path(base_id) and _SET_ASIDE not in p.name]
        known = self._example_ids
        self._example_ids = {p: known[p] if p in known else _example_ids(p) for p in paths}
        return self._example_ids

    def path(self, base_id: str) -> Path:
        return self._folder / f"extends-{base_id}.gallery"

    def extension(self, base_id: str) -> Gallery | None:
        return Gallery.load(self.path(base_id)) if self.path(base_id).exists() else None

    def keep_extension(self, base_id: str, gallery: Gallery) -> None:
        self._write(self.path(base_id), gallery)

    def set_aside(self, base_id: str) -> None:
        """The extension stays on the disk, but no longer returns with its base."""
        if self.path(base_id).exists():
            self.path(base_id).rename(self.path(f"{base_id}-{_SET_ASIDE}-{time.time_ns()}"))
            sync_folder(self._folder)

    def reloaded(self, profile_id: str) -> Gallery | None:
        """The base that was reloaded in place of a profile's own gallery."""
        path = self._reloaded_path(profile_id)
        return Gallery.load(path) if path.exists() else None

    def keep_reloaded(self, profile_id: str, base: Gallery) -> None:
        if base.id != profile_id:
            self._write(self._reloaded_path(profile_id), base)
        elif self._reloaded_path(profile_id).exists():
            self._reloaded_path(profile_id).unlink()
            sync_folder(self._folder)

    def _reloaded_path(self, profile_id: str) -> Path:
        return self._folder / f"replaces-{profile_id}.gallery"

    def _write(self, path: Path, gallery: Gallery) -> None:
        gallery.save(path)
        sync_folder(self._folder)
        sync_folder(self._folder.parent)


def _example_ids(path: Path) -> set[str]:
    try:
        return {example.id for example in Gallery.load(path).examples}
    except InputError:
        return set()

"""Topside's GeoJSON file, which is also its memory of what it has received."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from echosight_firmware_bridge.topside.arrival import Arrival
from echosight_runtime.errors import InputError
from echosight_runtime.files.atomic import refuse_overwriting, whole_file

VERSION = 1


class _Collection(msgspec.Struct):
    type: Literal["FeatureCollection"]
    echosight_topside: int
    """The version of the file. It also tells this file from any other GeoJSON."""
    features: list[msgspec.Raw]


class _Identified(msgspec.Struct):
    id: str


class ContactFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._features: dict[str, msgspec.Raw] = {}
        """As they were read, so that whatever an operator has added to one is kept."""
        self._stamp: tuple[int, ...] | None = None
        self.add([])

    def __len__(self) -> int:
        return len(self._features)

    def __contains__(self, identity: str) -> bool:
        return identity in self._features

    def lacks_name(self, identity: str) -> bool:
        properties = msgspec.json.decode(self._features[identity]).get("properties") or {}
        return properties.get("nearest", "") is None

    def add(self, arrivals: Sequence[Arrival]) -> None:
        """When this returns they are on the disk. One that is there already is replaced."""
        if self._stamp is None or self._stamp != self._stamp_now():  # another has written it
            refuse_overwriting(self.path, (), self._read)
        features = self._features | {each.id: _feature(each) for each in arrivals}
        collection = _Collection("FeatureCollection", VERSION, list(features.values()))
        with whole_file(self.path) as draft:
            draft.write_bytes(msgspec.json.encode(collection))
        self._features, self._stamp = features, self._stamp_now()

    def _stamp_now(self) -> tuple[int, ...]:
        found = self.path.stat() if self.path.exists() else None
        return (found.st_ino, found.st_size, found.st_mtime_ns) if found else ()

    def _read(self, path: Path) -> bool:
        """Take in a file's contacts. Returns whether it is topside's at all."""
        with path.open("rb") as stream:
            if b'"echosight_topside"' not in stream.read(4096):
                return False
        try:
            collection = msgspec.json.decode(path.read_text("utf-8-sig"), type=_Collection)
            if collection.echosight_topside != VERSION:
                raise InputError(f"{path}: was written by a later release of EchoSight")
            for feature in collection.features:
                self._features[msgspec.json.decode(feature, type=_Identified).id] = feature.copy()
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(
                f"{path}: is damaged ({error}), so it is left alone; write somewhere else"
            ) from error
        return True


def _feature(arrival: Arrival) -> msgspec.Raw:
    properties: dict[str, Any] = msgspec.to_builtins(arrival)
    place = [properties.pop("longitude"), properties.pop("latitude")]
    feature = {
        "type": "Feature",
        "id": properties.pop("id"),
        "geometry": None if None in place else {"type": "Point", "coordinates": place},
        "properties": properties,
    }
    return msgspec.Raw(msgspec.json.encode(feature))

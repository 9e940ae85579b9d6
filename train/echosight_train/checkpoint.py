"""Checkpoints: tensors and a versioned description in one safetensors file. No pickle."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from echosight_runtime.errors import InputError
from echosight_runtime.files.atomic import whole_file

VERSION = 1
MODEL_FILE = "model.safetensors"
STATE_FILE = "state.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    kind: str
    tensors: Mapping[str, Tensor]
    facts: Mapping[str, Any]

    def save(self, path: Path) -> None:
        tensors = {name: each.detach().cpu().contiguous() for name, each in self.tensors.items()}
        header = {"version": VERSION, "kind": self.kind, "facts": self.facts}
        with whole_file(path) as draft:
            draft.write_bytes(save(tensors, {"echosight": msgspec.json.encode(header).decode()}))

    @classmethod
    def load(cls, path: Path, kind: str) -> "Checkpoint":
        """Read a checkpoint file, or the finished model of a run's folder."""
        path = path / MODEL_FILE if path.is_dir() else path
        try:
            with safe_open(path, "pt") as stored:
                header = msgspec.json.decode((stored.metadata() or {})["echosight"])
                tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        except (OSError, SafetensorError, KeyError) as error:
            raise InputError(f"{path}: not an EchoSight checkpoint ({error})") from error
        if header["version"] > VERSION:
            raise InputError(f"{path}: written by a newer EchoSight; upgrade to read it")
        if header["kind"] != kind:
            raise InputError(f"{path}: holds a {header['kind']} checkpoint, not {kind}")
        return cls(kind, tensors, header["facts"])

    def under(self, prefix: str) -> dict[str, Tensor]:
        return {
            name.removeprefix(prefix): tensor
            for name, tensor in self.tensors.items()
            if name.startswith(prefix)
        }


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + name: tensor for name, tensor in tensors.items()}

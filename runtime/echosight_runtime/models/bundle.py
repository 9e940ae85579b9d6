"""A bundle: a folder with both networks, and a versioned manifest that vouches for each file."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta

from echosight_runtime.arrays import Array
from echosight_runtime.errors import BundleError

VERSION = 1
SHIPPED = Path(__file__).parent / "shipped"
MANIFEST_FILE = "manifest.json"
HEAD_FILE = "judge-head.npz"
ANSWERS_FILE = "known-answers.npz"

NetworkName = Literal["extractor", "judge"]
NETWORKS: tuple[NetworkName, ...] = ("extractor", "judge")
Precision = Literal["float32", "float16", "int8"]
FileName = Annotated[str, Meta(pattern=r"^\w[\w.-]*$")]


class Network(msgspec.Struct, frozen=True, kw_only=True):
    """A graph from `windows`, (batch, 1, *window_px) float32, to `features`, (batch, features)."""

    window_px: tuple[int, int]
    features: int
    graph: FileName
    """In float32. TensorRT's graphs are derived from it."""
    cpu_graph: FileName
    """The fastest accurate graph for onnxruntime."""
    tensorrt_precision: Precision
    """The narrowest precision that kept its accuracy."""
    ranges: dict[str, tuple[float, float]]
    """The calibrated range of each tensor, for int8."""


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    preprocessing: Literal[1] = 1
    """The definition of windows and evidence that the networks were trained on."""
    extractor: Network
    judge: Network
    antisymmetric_judge: bool
    calibration: list[float]
    """The weights that turn a gallery's clues into confidence."""
    sha256: dict[FileName, str]


class _Versioned(msgspec.Struct):
    version: int


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    id: str
    """Changes whenever any file does."""

    @classmethod
    def load(cls, folder: Path | str | None = None) -> "Bundle":
        """Open a bundle, the shipped one by default, and check every file against its hash."""
        folder = SHIPPED if folder is None else Path(folder)
        try:
            sealed = msgspec.json.decode((folder / MANIFEST_FILE).read_bytes(), type=dict)
            if msgspec.convert(sealed, _Versioned).version > VERSION:
                raise BundleError(f"{folder}: made by a newer EchoSight; upgrade to use it")
            manifest = msgspec.convert(sealed, Manifest)
            if sealed.pop("seal", None) != _seal(sealed):
                raise BundleError(f"{folder}: {MANIFEST_FILE} was altered; export it again")
            for name, expected in manifest.sha256.items():
                if file_hash(folder / name) != expected:
                    raise BundleError(f"{folder}: {name} is damaged or altered; copy it again")
        except OSError as error:
            raise BundleError(
                f"{folder}: not a whole bundle; {error.filename}: {error.strerror}"
            ) from error
        except msgspec.MsgspecError as error:
            raise BundleError(f"{folder}: {MANIFEST_FILE} is damaged ({error})") from error
        return cls(folder, manifest, _seal(sealed)[:16])

    def network(self, name: NetworkName) -> Network:
        return self.manifest.extractor if name == "extractor" else self.manifest.judge

    def arrays(self, name: str) -> dict[str, Array]:
        with np.load(self.folder / name) as stored:
            return dict(stored)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    content = msgspec.to_builtins(manifest)
    sealed = msgspec.json.encode(content | {"seal": _seal(content)})
    (folder / MANIFEST_FILE).write_bytes(msgspec.json.format(sealed, indent=1) + b"\n")


def file_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _seal(content: object) -> str:
    """Shows damage and hand edits. It is no signature: anyone can recompute it."""
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()

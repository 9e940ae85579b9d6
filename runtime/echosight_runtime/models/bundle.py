"""A bundle: a folder with the networks, and a versioned manifest that vouches for each file."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, get_args

import msgspec
import numpy as np
from msgspec import Meta

from echosight_runtime.arrays import Array, FloatArray
from echosight_runtime.errors import BundleError
from echosight_runtime.focus.gate import Gates

VERSION = 2
SHIPPED = Path(__file__).parent / "shipped"
MANIFEST_FILE = "manifest.json"
ANSWERS_FILE = "known-answers.npz"

NetworkName = Literal["extractor", "judge", "detector"]
Precision = Literal["float32", "float16", "int8"]
FileName = Annotated[str, Meta(pattern=r"^\w[\w.-]*$")]


class Network(msgspec.Struct, frozen=True, kw_only=True):
    """A graph from `windows`, (batch, channels, rows, columns) float32, to `features`."""

    window_px: tuple[int, int]
    """The rows and columns of a window; for a dense network, the most that it takes."""
    features: int
    channels: int = 1
    stride: int = 0
    """A dense network gives features every so many pixels. With 0, there is one set a window."""
    multiple_px: int = 0
    """A dense network takes any rows and columns that are multiples of this."""
    graph: FileName
    """In float32. TensorRT's graphs are derived from it."""
    cpu_graph: FileName
    """The fastest accurate graph for onnxruntime."""
    tensorrt_precision: Precision
    """The narrowest precision that kept its accuracy."""
    ranges: dict[str, tuple[float, float]]
    """The calibrated range of each tensor, for int8."""

    def takes(self, shape: tuple[int, ...]) -> bool:
        """Whether a window may have this shape: (channels, rows, columns)."""
        if not self.stride or len(shape) != 3:
            return shape == (self.channels, *self.window_px)
        sides = zip(shape[1:], self.window_px, strict=True)
        return shape[0] == self.channels and all(
            0 < side <= most and side % self.multiple_px == 0 for side, most in sides
        )

    def output_shape(self, window_px: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of one window's features."""
        cells = [side // self.stride for side in window_px] if self.stride else []
        return (self.features, *cells)


class KnownAnswers(NamedTuple):
    """What a network gave in torch, and the relative error that a sound graph stays within."""

    windows: FloatArray
    features: FloatArray
    tolerance: float


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    preprocessing: Literal[1] = 1
    """The definition of windows and evidence that the networks were trained on."""
    extractor: Network
    judge: Network
    detector: Network | None = None
    """Version 1 has none, and the shipped one fills in."""
    antisymmetric_judge: bool
    gates: Gates = Gates()  # frozen
    """The judge's thresholds. Version 1 has none, and was used with these defaults."""
    calibration: list[float]
    """The weights of the confidence in a name."""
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

    @property
    def networks(self) -> tuple[NetworkName, ...]:
        names: tuple[NetworkName, ...] = get_args(NetworkName)
        return tuple(name for name in names if getattr(self.holder(name).manifest, name))

    def holder(self, name: NetworkName) -> "Bundle":
        """The bundle whose folder has this network: this one, or else the shipped one."""
        return self if getattr(self.manifest, name) else self._shipped

    def network(self, name: NetworkName) -> Network:
        return getattr(self.holder(name).manifest, name)

    def network_id(self, name: NetworkName) -> str:
        """Changes whenever this network or its head does, and with nothing else in the bundle."""
        network, hashes = self.network(name), self.holder(name).manifest.sha256
        files = (network.graph, network.cpu_graph, weights_file(name), head_file(name))
        return _seal([network, [hashes.get(file) for file in files]])[:16]

    def head(self, name: NetworkName) -> dict[str, Array]:
        """The last layers of the judge or the detector, which run in numpy."""
        return self.holder(name).arrays(head_file(name))

    def known_answers(self, name: NetworkName) -> KnownAnswers:
        with np.load(self.holder(name).folder / ANSWERS_FILE) as stored:
            windows, features, tolerance = (stored[f"{name}-{p}"] for p in KnownAnswers._fields)
        return KnownAnswers(windows.astype("f4"), features.astype("f4"), float(tolerance))

    def arrays(self, name: str) -> dict[str, Array]:
        with np.load(self.folder / name) as stored:
            return dict(stored)

    @cached_property
    def _shipped(self) -> "Bundle":
        return Bundle.load()


def weights_file(name: NetworkName) -> str:
    """The network's checkpoint, into which its float32 graph points."""
    return f"{name}.safetensors"


def head_file(name: NetworkName) -> str:
    return f"{name}-head.npz"


def tensorrt_file(name: NetworkName, precision: Precision) -> str:
    return f"{name}.tensorrt-{precision}.onnx"


def write_manifest(folder: Path, manifest: Manifest) -> None:
    content = msgspec.to_builtins(manifest)
    sealed = msgspec.json.encode(content | {"seal": _seal(content)})
    (folder / MANIFEST_FILE).write_bytes(msgspec.json.format(sealed, indent=1) + b"\n")


def file_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _seal(content: object) -> str:
    """Shows damage and hand edits. It is no signature: anyone can recompute it."""
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()

"""Gated autofocus and few-shot recognition for synthetic aperture radar and sonar."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from echosight.pipeline import Pipeline, read
    from echosight_firmware_bridge.client import Client
    from echosight_runtime.data.chip import Chip, Detection
    from echosight_runtime.data.geometry import Mounting, Navigation, Position, SideLooking
    from echosight_runtime.data.results import Focused, Prediction, Result
    from echosight_runtime.errors import BackendError, BundleError, EchoSightError, InputError
    from echosight_runtime.recognition.gallery import Gallery
    from echosight_runtime.sonar.pings import Fix, Ping, Sonar

# Each is imported on first use, so that a command which needs no networks starts at once.
_HOMES = {
    "echosight.pipeline": ("Pipeline", "read"),
    "echosight_firmware_bridge.client": ("Client",),
    "echosight_runtime.data.chip": ("Chip", "Detection"),
    "echosight_runtime.errors": ("BackendError", "BundleError", "EchoSightError", "InputError"),
    "echosight_runtime.data.geometry": ("Mounting", "Navigation", "Position", "SideLooking"),
    "echosight_runtime.recognition.gallery": ("Gallery",),
    "echosight_runtime.data.results": ("Focused", "Prediction", "Result"),
    "echosight_runtime.sonar.pings": ("Fix", "Ping", "Sonar"),
}
__all__ = [
    "BackendError",
    "BundleError",
    "Chip",
    "Client",
    "Detection",
    "EchoSightError",
    "Fix",
    "Focused",
    "Gallery",
    "InputError",
    "Mounting",
    "Navigation",
    "Ping",
    "Pipeline",
    "Position",
    "Prediction",
    "Result",
    "SideLooking",
    "Sonar",
    "read",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("echosight")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home), name)
    raise AttributeError(f"module 'echosight' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)

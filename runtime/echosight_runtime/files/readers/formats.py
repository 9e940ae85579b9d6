"""Telling a file's format by its content, since extensions are often wrong or serial numbers."""

import stat
import zipfile
from pathlib import Path

from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.companions import beside
from echosight_runtime.files.readers.folders import SAFE_MANIFEST, is_safe_product

_SIGNATURES = {
    "npy": (b"\x93NUMPY",),
    "npz": (b"PK\x03\x04",),
    "sicd": (b"NITF", b"NSIF"),
    "tiff": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "jpeg2000": (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51"),
    "hdf5": (b"\x89HDF", b"MATLAB 7.3"),
    "matlab": (b"MATLAB 5",),
    "picture": (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF"),
    "envi": (b"ENVI",),
}
_XTF = (b"\x7b\x00", b"\x7b\x01", b"\x7b\xca")
_CONVERT = "recording, which is not read; convert it to XTF, for example with"


def file_format(path: Path) -> str:
    """The name of the module that reads this file."""
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        if is_safe_product(path):
            return "safe"
        raise InputError("is a directory")
    if not stat.S_ISREG(mode):  # opening a pipe would wait for a writer
        raise InputError("is a pipe, socket or device, and not a file")
    with path.open("rb") as stream:
        start = stream.read(512)
    if not start:
        raise InputError("the file is empty")
    name = next((name for name, magic in _SIGNATURES.items() if start.startswith(magic)), None)
    if path.name == SAFE_MANIFEST or _is_in_safe(path, name):
        return "safe"
    return name or _by_weaker_signs(path, start)


def _is_in_safe(path: Path, name: str | None) -> bool:
    if name == "npz":
        with zipfile.ZipFile(path) as archive:
            return any(each.split("/")[-1] == SAFE_MANIFEST for each in archive.namelist())
    folder = path.absolute().parent
    if name != "tiff" or folder.name != "measurement":
        return False
    return bool(beside(folder.parent / "annotation" / path.name, ".xml"))


def _by_weaker_signs(path: Path, start: bytes) -> str:
    suffix = path.suffix.lower()
    if start.lstrip().startswith(b"[PhoenixHeader"):
        return "phoenix"
    # Raw pixels can begin with anything, so a header outranks two bytes.
    has_header = suffix not in (".bmp", ".pgm", ".ppm", ".xtf") and beside(path, ".hdr")
    if has_header or (suffix == ".dim" and b"<Dimap_Document" in start):
        return "envi"
    if start.startswith(_XTF) or (suffix == ".xtf" and start[0] == 0x7B):
        return "xtf"
    if start.startswith(b"\x01\x16"):
        raise InputError(f"is an EdgeTech JSF {_CONVERT} EdgeTech Discover or SonarWiz")
    if suffix in (".sl2", ".sl3", ".slg"):
        raise InputError(f"is a Lowrance {suffix[1:].upper()} {_CONVERT} SonarWiz")
    if start.startswith(b"\xc0\xde\xab\x21") or suffix == ".son":
        raise InputError(f"is a Humminbird SON {_CONVERT} SonarTRX")
    return "picture"

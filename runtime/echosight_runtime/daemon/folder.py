"""Where a daemon keeps its state."""

import os
from pathlib import Path

STORE_FILE = "mission.sqlite"
SQLITE_SUFFIXES = ("-wal", "-shm", "")
GALLERY_FOLDER = "galleries"
DAMAGED_PREFIX = "damaged-"


def default_folder() -> str:
    """systemd's StateDirectory, or else the user's own state folder."""
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return os.environ.get("STATE_DIRECTORY") or str(Path(home, "echosight"))


def sync_folder(folder: Path) -> None:
    """Or a power cut could lose a new file's name, though not its contents."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def pixel_folder(log: Path) -> Path:
    """Beside the log's own file, if `log` is a link to one."""
    return beside(log.resolve(), ".pixels")


def beside(path: Path, suffix: str) -> Path:
    """A companion of the mission log, such as SQLite's `-wal` file."""
    return path.with_name(path.name + suffix)

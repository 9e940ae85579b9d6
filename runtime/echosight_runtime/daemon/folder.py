"""Where a daemon keeps its state."""

import os
from pathlib import Path

STORE_FILE = "mission.sqlite"


def default_folder() -> str:
    """systemd's StateDirectory, or else the user's own state folder."""
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return os.environ.get("STATE_DIRECTORY") or str(Path(home, "echosight"))

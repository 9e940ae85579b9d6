"""A daemon in a process of its own, which can be killed as a power cut would."""

import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from echosight_firmware_bridge.client import Client, NoAnswerError
from echosight_firmware_bridge.endpoints import Endpoint
from echosight_runtime.errors import EchoSightError


class DaemonProcess:
    def __init__(self, folder: Path, settings: Sequence[str] = (), log: Path | None = None) -> None:
        """`settings` are as for `echosight serve --set`."""
        self.endpoint, self.log = Endpoint.local(folder), log or folder / "daemon.log"
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self._command = [sys.executable, "-m", "echosight", "serve", "--folder", str(folder)]
        self._command += [f"--set={setting}" for setting in settings]
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def wait_until_ready(self, patience_s: float = 180.0) -> None:
        deadline = time.monotonic() + patience_s
        with Client(self.endpoint.address, self.endpoint.keys, timeout_s=0.5) as client:
            while self.process.poll() is None and time.monotonic() < deadline:
                try:
                    client.status()
                except NoAnswerError:
                    continue
                return
        raise EchoSightError(f"the daemon did not start: {self.log.read_text()[-2000:]}")

    def worker_pid(self) -> int:
        """Of the process in which the daemon runs its models."""
        return int(Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text())

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> "DaemonProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.kill()

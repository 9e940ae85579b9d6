"""Addresses, and the CURVE keys that any but a local one needs."""

import errno
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import zmq
from zmq import auth

from echosight_runtime.errors import InputError

SOCKET_FILE = "echosight.sock"


@dataclass(frozen=True)
class Endpoint:
    address: str
    keys: Path | None = None

    def __post_init__(self) -> None:
        scheme, _, place = self.address.partition("://")
        if (
            scheme not in ("ipc", "tcp")
            or not place
            or (scheme == "tcp" and not place.rpartition(":")[2].isdigit())
        ):
            raise InputError(f"{self.address}: expected ipc://PATH or tcp://HOST:PORT")
        if (
            scheme == "ipc"
            and len(self.results_address.encode()) - len("ipc://") > zmq.IPC_PATH_MAX_LEN
        ):
            raise InputError(
                f"{self.address}: too long a path for a socket; choose a shorter address"
            )
        # A socket file has permissions. An abstract socket or a port, even on loopback, has none.
        if self.keys is None and (scheme == "tcp" or place.startswith("@")):
            raise InputError(
                f"{self.address}: needs CURVE keys; make them with `echosight keys DIR`"
            )

    @classmethod
    def local(cls, folder: Path | str) -> "Endpoint":
        return cls(f"ipc://{Path(folder).absolute() / SOCKET_FILE}")

    @property
    def results_address(self) -> str:
        """Where results are published: beside the socket file, or on the next port."""
        if self.address.startswith("ipc"):
            return self.address + ".pub"
        host, _, port = self.address.rpartition(":")
        return f"{host}:{int(port) + 1}"

    def secure_server(self, link: Any) -> None:
        if self.keys:
            link.curve_publickey, link.curve_secretkey = self._pair("server.key_secret")
            link.curve_server = True

    def secure_client(self, link: Any) -> None:
        if self.keys:
            link.curve_publickey, link.curve_secretkey = self._pair("client.key_secret")
            link.curve_serverkey = self._pair("server.key")[0]

    def _pair(self, name: str) -> tuple[bytes, bytes | None]:
        assert self.keys
        try:
            return auth.load_certificate(self.keys / name)
        except (OSError, ValueError) as error:
            raise InputError(
                f"{self.keys / name}: not a key from `echosight keys` ({error})"
            ) from error


def socket_file(address: str) -> Path | None:
    is_file = address.startswith("ipc://") and not address.startswith("ipc://@")
    return Path(address.removeprefix("ipc://")) if is_file else None


def refuse_taken(endpoint: Endpoint) -> None:
    """To listen at a path is to replace what is there, so only a dead socket may be."""
    for address in (endpoint.address, endpoint.results_address):
        if (path := socket_file(address)) is None or not path.exists():
            continue
        if not path.is_socket():
            raise InputError(f"{path}: is not a socket, so it is left alone; use another address")
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            if probe.connect_ex(str(path)) not in (errno.ECONNREFUSED, errno.ENOENT):
                raise InputError(f"{address}: another daemon is listening there")


def make_keys(folder: Path) -> None:
    """A pair for the daemon and a pair for its clients. Keys that exist are never replaced."""
    if any(folder.glob("*.key*")):
        raise InputError(f"{folder}: already holds keys")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in ("server", "client"):
        (folder / f"{name}.key_secret").touch(mode=0o600)
        auth.create_certificates(folder, name)

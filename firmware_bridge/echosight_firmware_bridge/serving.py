"""A daemon's profile, and the daemon that it describes."""

import signal
from contextlib import closing
from pathlib import Path

from echosight_firmware_bridge.endpoints import Endpoint, refuse_taken
from echosight_firmware_bridge.mavlink.settings import Mavlink
from echosight_firmware_bridge.zeromq_link import ZeroMqLink
from echosight_runtime.chain import Chain
from echosight_runtime.daemon.folder import STORE_FILE
from echosight_runtime.daemon.service import Link, Service
from echosight_runtime.daemon.settings import DaemonSettings
from echosight_runtime.daemon.store import Store
from echosight_runtime.daemon.warm_up import warm_up_pings
from echosight_runtime.daemon.watched_folder import WatchedFolder
from echosight_runtime.daemon.worker_process import WorkerProcess
from echosight_runtime.models.backends.choice import EngineBuilder, open_backend
from echosight_runtime.models.bundle import Bundle
from echosight_runtime.workers import keep_freed_memory, usable_cores


class Profile(DaemonSettings, frozen=True):
    address: str = ""
    """By default, a socket file in `folder`."""
    keys: str = ""
    """A folder from `echosight keys`."""
    mavlink: Mavlink | None = None

    @property
    def endpoint(self) -> Endpoint:
        return (
            Endpoint(self.address, Path(self.keys) if self.keys else None)
            if self.address
            else Endpoint.local(self.folder)
        )


def serve(profile: Profile, engines: EngineBuilder | None) -> bool:
    """Run until SIGTERM or SIGINT. Returns False if the daemon had to stop by itself."""
    threads = profile.threads or max(1, usable_cores() - 1)

    def open_chain(folder: Path | None) -> Chain:
        bundle = Bundle.load(folder)
        backend = open_backend(bundle, profile.backend, engines, profile.precision)
        return Chain(bundle, backend, threads)

    endpoint, quota_bytes = profile.endpoint, int(profile.quota_mb * 2**20)
    keep_freed_memory()
    warm_up_pings()  # before the fork, so that both processes share what numba loads
    with (
        closing(WorkerProcess(profile, open_chain)) as process,
        closing(
            Store(Path(profile.folder) / STORE_FILE, quota_bytes, profile.most_waiting)
        ) as store,
    ):
        refuse_taken(endpoint)  # now, and not only after the wait for the models
        process.open_models(store)
        service = Service(profile, store, process)
        links: list[Link] = [WatchedFolder(profile.watch)] if profile.watch else []
        if profile.mavlink:
            from echosight_firmware_bridge.mavlink.link import MavlinkLink

            links.append(MavlinkLink(profile.mavlink))
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: service.stopping.set())
        return service.run([*links, ZeroMqLink(endpoint)])

"""The process that holds the models, so that they share no GIL with receiving and storing."""

import gc
import mmap
import multiprocessing
import os
import signal
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Thread
from typing import NamedTuple, cast

from echosight_runtime.daemon.model_manager import ModelManager, StoreAccess
from echosight_runtime.daemon.models import OpenChain
from echosight_runtime.daemon.remote import Remote, answer_calls
from echosight_runtime.daemon.settings import DaemonSettings
from echosight_runtime.daemon.store import Store
from echosight_runtime.daemon.warm_up import warm_up
from echosight_runtime.daemon.worker import SHARED_BYTES, SharedJob, process_jobs
from echosight_runtime.data.records import Record

EXIT_PATIENCE_S = 5.0
PARENTS_NICENESS = 5
"""So that a burst of input waits for a free core, and does not take the worker's."""


class _Pipes(NamedTuple):
    """One for each kind of call, so that none waits behind another."""

    work: Connection
    changes: Connection
    reviews: Connection
    store: Connection
    """These calls go the other way, since only the parent opens the mission log."""


class WorkerProcess:
    """The parent's hold on it. It never outlives the parent."""

    def __init__(self, settings: DaemonSettings, open_chain: OpenChain) -> None:
        """This forks, so it must come before any thread, lock, socket or use of the GPU."""
        pairs = [multiprocessing.Pipe() for _ in _Pipes._fields]
        self._pipes, theirs = (_Pipes(*ends) for ends in zip(*pairs, strict=True))
        self.work, self.pixels = self._pipes.work, memoryview(mmap.mmap(-1, SHARED_BYTES))
        self.changer = cast(ModelManager, Remote(self._pipes.changes))
        """For reloading and teaching, which may take minutes."""
        self.reviewer = cast(ModelManager, Remote(self._pipes.reviews))
        """The same manager, for the quick questions that cannot wait for that."""
        child = _Child(settings, open_chain, theirs, self.pixels)
        self._process = multiprocessing.get_context("fork").Process(
            target=child.run, args=[self._pipes], name="worker"
        )
        gc.freeze()  # or a collection would copy the pages that the two share
        self._process.start()
        for end in theirs:
            end.close()
        os.nice(PARENTS_NICENESS)

    def open_models(self, store: Store) -> None:
        Thread(target=answer_calls, args=[store, self._pipes.store], daemon=True).start()
        Remote(self.work).open_models(store.path)

    def warm_up(self) -> None:
        Remote(self.work).warm_up()

    def close(self) -> None:
        self.work.close()
        self._process.join(EXIT_PATIENCE_S)
        self._process.kill()


class _Child:
    def __init__(
        self, settings: DaemonSettings, open_chain: OpenChain, pipes: _Pipes, pixels: memoryview
    ) -> None:
        self._settings, self._open_chain, self._pipes = settings, open_chain, pipes
        self._pixels = pixels.toreadonly()
        self._manager: ModelManager | None = None

    def run(self, parents_ends: _Pipes) -> None:
        for end in parents_ends:
            end.close()
        # systemd and a terminal signal both processes, but the batches in hand must be finished.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)
        Thread(target=_exit_with_parent, daemon=True).start()
        answer_calls(self, self._pipes.work)
        if self._manager:
            self._manager.models.chain.close()

    def open_models(self, log: Path) -> None:
        store = cast(StoreAccess, Remote(self._pipes.store, path=log))
        self._manager = ModelManager(self._settings, store, self._open_chain)
        for pipe in (self._pipes.changes, self._pipes.reviews):
            Thread(target=answer_calls, args=[self._manager, pipe], daemon=True).start()

    def warm_up(self) -> None:
        assert self._manager
        warm_up(self._manager.models)
        gc.freeze()  # or a collection would walk every library while chips wait

    def process(self, jobs: list[SharedJob]) -> list[list[Record]]:
        assert self._manager
        with self._manager.in_use:
            return process_jobs(jobs, self._pixels, self._manager.models)


def _exit_with_parent() -> None:
    """At once, even from building an engine: the next daemon will want the same files."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)

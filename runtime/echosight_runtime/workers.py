"""The threads among which a chain shares its work."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import TypeVar
from weakref import WeakSet

import numpy as np

from echosight_runtime.errors import BackendError, InputError, describe

ITEMS_A_TASK = 32

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Workers:
    def __init__(self, threads: int | None) -> None:
        self.threads = usable_cores() if threads is None else threads
        if self.threads < 1:
            raise InputError(f"threads is {threads}; expected 1 or more")
        self.start()
        _ALL.add(self)

    def start(self) -> None:
        self.pool = ThreadPoolExecutor(self.threads, "echosight")
        self.fitting = Lock()
        """Held while a gallery is fitted, so that this happens once."""

    def map_batches(
        self,
        work: Callable[[Sequence[Item]], Iterable[Answer]],
        items: Sequence[Item],
        smallest_batch: int,
    ) -> list[Answer]:
        """An answer for each item, in order."""
        if len(items) == 1:
            return list(work(items))
        batches = list(self._batches(items, smallest_batch))
        spread = self.pool.map if self.threads > 1 and len(batches) > 1 else map
        return [answer for answers in spread(work, batches) for answer in answers]

    def _batches(self, items: Sequence[Item], smallest: int) -> Iterator[Sequence[Item]]:
        """Long tasks hand over the GIL least. They shrink at the end, so that no thread idles."""
        start = 0
        while left := max(0, len(items) - start):
            size = max(smallest, min(ITEMS_A_TASK, -(-left // (2 * self.threads - 1))))
            yield items[start : start + size]
            start += size


def keep_freed_memory() -> None:
    """Have the allocator keep what is freed, so that the next arrays need no fresh pages.

    glibc keeps up to twice the largest block that it has freed, counting blocks under 32 MiB.
    Each fresh page costs a fault, and giving one back interrupts the process's other threads.
    """
    np.empty(2**25 - 2**16, np.uint8)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def each_failing_alone(
    attempt: Callable[[Sequence[Item]], list[Answer]],
    failure: Callable[[Item, str], Answer],
    batch: Sequence[Item],
) -> list[Answer]:
    """Whatever one item raises becomes its own error, and does not cost its neighbours."""
    try:
        return attempt(batch)
    except BackendError:
        raise  # the device is at fault, and not the item
    except Exception as error:
        if len(batch) == 1:
            return [failure(batch[0], describe(error))]
    return [each_failing_alone(attempt, failure, [item])[0] for item in batch]


def _restart_all() -> None:
    """A forked process has none of its parent's threads, and would wait for them for ever."""
    for workers in _ALL:
        workers.start()


_ALL: WeakSet[Workers] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_all)

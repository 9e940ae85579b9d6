"""Sharing a long stream of work among threads, in order and in bounded memory.

Each call has threads of its own, so one may feed or contain another. With one thread, it has none.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from itertools import chain, repeat, takewhile
from threading import Lock
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def map_ahead(
    work: Callable[[Item], Answer], items: Iterable[Item], threads: int, spare: int = 2
) -> Iterator[Answer]:
    """Unlike `Executor.map`, this takes only `spare` more items than there are threads."""
    return _ahead(work, items, threads, threads + spare) if threads > 1 else map(work, items)


def read_ahead(items: Iterable[Item], count: int, threads: int) -> Iterator[Item]:
    """The same items. Another thread makes up to `count` of them before they are asked for."""
    if threads == 1:
        return iter(items)
    boxed = ([item] for item in items)
    made = _ahead(lambda source: next(source, []), repeat(boxed), 1, count)
    return chain.from_iterable(takewhile(bool, made))


def alongside(task: Callable[[], object], items: Iterable[Item], threads: int) -> Iterator[Item]:
    """The same items, while another thread does `task`. They end only when it has succeeded."""
    if threads == 1:
        task()
        yield from items
        return
    with ThreadPoolExecutor(1, "echosight") as pool:
        done = pool.submit(task)
        yield from items
        done.result()


def shared_cache(size: int, make: Callable[..., Answer]) -> Callable[..., Answer]:
    """As `lru_cache`, but a thread waits for what another is making, and does not make it again."""

    @lru_cache(size)
    def cell(*key: Hashable) -> tuple[Lock, list[Answer]]:
        return Lock(), []

    def cached(*key: Hashable) -> Answer:
        making, made = cell(*key)
        with making:
            if not made:
                made.append(make(*key))
        return made[0]

    return cached


def _ahead(
    work: Callable[[Item], Answer], items: Iterable[Item], threads: int, count: int
) -> Iterator[Answer]:
    running: deque[Future[Answer]] = deque()
    with ThreadPoolExecutor(threads, "echosight") as pool:
        try:
            for item in items:
                running.append(pool.submit(work, item))
                if len(running) > count:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for unwanted in running:
                unwanted.cancel()

"""Calling an object that lives in the daemon's other process.

The two ends are a parent and its fork, joined by a private pipe, so each trusts what it is sent.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from threading import Lock
from typing import Any

from echosight_runtime.errors import EchoSightError, describe

log = logging.getLogger("echosight.daemon")


class ProcessLostError(EchoSightError):
    def __init__(self, message: str = "one of the daemon's two processes has died") -> None:
        super().__init__(message)


class Remote:
    """Has the methods of whatever `answer_calls` serves at the other end, one call at a time."""

    def __init__(self, connection: Connection, **attributes: object) -> None:
        self._connection, self._lock = connection, Lock()
        vars(self).update(attributes)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def _call(self, method: str, *arguments: object) -> Any:
        with self._lock:
            ask(self._connection, method, *arguments)
            return reply(self._connection)


def ask(connection: Connection, method: str, *arguments: object) -> None:
    """Calls may be asked for ahead. Their replies come in order."""
    try:
        connection.send((method, arguments))
    except OSError as error:
        raise ProcessLostError from error


def reply(connection: Connection) -> Any:
    """What the oldest open call returned. What it raised is raised here."""
    try:
        value, error = connection.recv()
    except (EOFError, OSError) as closed:
        raise ProcessLostError from closed
    if error:
        raise error
    return value


def answer_calls(target: object, connection: Connection) -> None:
    """Until the other end is closed."""
    with suppress(EOFError, OSError):
        while True:
            method, arguments = connection.recv()
            connection.send(_attempt(getattr(target, method), arguments))


def _attempt(call: Callable[..., object], arguments: Any) -> tuple[object, Exception | None]:
    try:
        return call(*arguments), None
    except (EchoSightError, OSError) as error:
        return None, error
    except Exception as error:  # a library's own might not survive the pipe
        log.exception("a request failed")
        return None, EchoSightError(describe(error))

"""The errors that users are meant to read."""


class EchoSightError(Exception):
    """Something that a user can put right. The message names the input, the cause and the cure."""


class InputError(EchoSightError, ValueError):
    """A chip, file, gallery or setting cannot be used as it is."""


class OutputError(EchoSightError):
    """Results cannot be written where they were asked for."""


class BundleError(EchoSightError):
    """A bundle is damaged, altered, or from a newer release."""


class BackendError(EchoSightError, RuntimeError):
    """An inference back end is missing, or failed."""


def describe(error: Exception) -> str:
    """What to tell a user of whatever one input raised."""
    if isinstance(error, EchoSightError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return "out of memory" if isinstance(error, MemoryError) else f"internal error: {error!r}"

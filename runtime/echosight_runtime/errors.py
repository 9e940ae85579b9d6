"""The errors that users are meant to read."""


class EchoSightError(Exception):
    """Something that a user can put right. The message names the input, the cause and the cure."""


class InputError(EchoSightError, ValueError):
    """A chip, file, gallery or setting cannot be used as it is."""


class BundleError(EchoSightError):
    """A bundle is damaged, altered, or from a newer release."""


class BackendError(EchoSightError, RuntimeError):
    """An inference back end is missing, or failed."""

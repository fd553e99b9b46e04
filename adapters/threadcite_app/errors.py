"""Errors that the CLI reports without a traceback."""


class OperationError(Exception):
    """A failure that is not caused by the settings. The message names the cause and the fix."""

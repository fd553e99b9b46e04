"""Logs unexpected errors without user data."""

import traceback

import structlog

log = structlog.get_logger()


def log_unexpected_error(event: str, error: Exception) -> None:
    """Logs the stack frames but not the message, which can quote a question or a row."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    detail = getattr(error, "detail", None)
    log.error(event, error=type(error).__name__, detail=detail, frames=frames)

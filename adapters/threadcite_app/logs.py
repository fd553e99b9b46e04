"""Logs go to standard error: JSON lines, or coloured text in a terminal."""

import logging
import sys
import traceback

import structlog
from structlog.typing import EventDict, WrappedLogger


def configure_logs(level: str) -> None:
    renderer_class = (
        structlog.dev.ConsoleRenderer if sys.stderr.isatty() else structlog.processors.JSONRenderer
    )
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            _redact_exception,
            renderer_class(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_LibraryLogHandler()], force=True)
    logging.captureWarnings(True)  # Warnings can also quote user data.


def _redact_exception(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    """Log only the type and frames: the message can quote a question, a row or a token."""
    error = event.pop("exc_info", None)
    error = sys.exception() if error is True else error
    if isinstance(error, BaseException):
        event["error"] = type(error).__name__
        event["frames"] = "".join(traceback.format_tb(error.__traceback__))
    return event


class _LibraryLogHandler(logging.Handler):
    """Logs only a record's origin, because libraries put request bodies in their messages."""

    def emit(self, record: logging.LogRecord) -> None:
        structlog.get_logger().log(
            min(record.levelno // 10 * 10, logging.CRITICAL),
            "a library reported a problem",
            logger=record.name,
            at=f"{record.module}.{record.funcName}:{record.lineno}",
            exc_info=record.exc_info and record.exc_info[1],
        )

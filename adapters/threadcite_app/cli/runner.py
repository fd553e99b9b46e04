"""Loads the settings and runs a command, mapping errors to exit statuses."""

import sys
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn
lazy from dataclasses import replace
lazy from tempfile import TemporaryDirectory

import typer

from threadcite_app.errors import OperationError
lazy from threadcite.protocols.agent import AgentError
lazy from threadcite_adapters.sdk.settings import SettingsError
lazy from threadcite_app.config.loader import Config, load_config_file, load_sample_config
lazy from threadcite_app.event_loop import run_coroutine

EXIT_FAILURE = 1
EXIT_USAGE = 2


def exit_with_error(message: str, status: int) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(status)


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Convert errors that the operator can fix to a message and an exit status."""
    try:
        yield
    except SettingsError as error:
        exit_with_error(str(error), EXIT_USAGE)
    except OperationError as error:
        exit_with_error(str(error), EXIT_FAILURE)
    except AgentError as error:
        exit_with_error(error.text, EXIT_FAILURE)


def run_command[T](coroutine: Coroutine[Any, Any, T], *, log_level: str = "error") -> T:
    with exit_on_error():
        return run_coroutine(coroutine, log_level=log_level)


def load_config_or_exit(path: Path | None) -> Config:
    with exit_on_error():
        return load_config_file(path)


@contextmanager
def open_sample_config(*, is_persistent: bool) -> Iterator[Config]:
    """Yield the sample agent's settings. Unless `is_persistent`, its database is temporary."""
    with exit_on_error(), TemporaryDirectory(prefix="threadcite-") as directory:
        config = load_sample_config()
        temporary_url = f"sqlite:///{directory}/sample.db"
        yield config if is_persistent else replace(config, database=temporary_url)

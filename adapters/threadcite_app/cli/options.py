"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from threadcite_app import registry
from threadcite_app.config import DEFAULT_CONFIG_PATH

OutputFormat = StrEnum("OutputFormat", ["text", "markdown", "json", "html", *registry.CHAT_MODULES])  # type: ignore[misc]

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config", metavar="FILE", help="The settings.", show_default=str(DEFAULT_CONFIG_PATH)
    ),
]
# For a command that needs no settings, so that a wrapper script can pass it to every command.
IgnoredConfigOption = Annotated[Path | None, typer.Option("--config", hidden=True)]
FormatOption = Annotated[OutputFormat, typer.Option("--format", help="How to print the report.")]
YesOption = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]

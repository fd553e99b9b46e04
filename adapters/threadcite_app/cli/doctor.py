"""The `doctor` command."""

from typing import Annotated

import typer

from threadcite_app.cli.options import ConfigOption
from threadcite_app.cli.runner import EXIT_FAILURE, load_config_or_exit, run_command
from threadcite_app.config import DEFAULT_CONFIG_PATH
lazy from threadcite_app.doctor.checks import run_checks


def check_deployment(
    should_ask: Annotated[
        bool, typer.Option("--ask", help="Ask each agent a real question.")
    ] = False,
    question: Annotated[
        str | None,
        typer.Option("--question", metavar="TEXT", help="Ask this, not a suggested question."),
    ] = None,
    channels: Annotated[
        list[str] | None,
        typer.Option(
            "--post", metavar="CHANNEL", help="Post a sample of each kind of content there."
        ),
    ] = None,
    config_path: ConfigOption = None,
) -> None:
    """Check the database, chats and agents. Each failure comes with its fix."""
    config = load_config_or_exit(config_path)
    path = config_path or DEFAULT_CONFIG_PATH
    if not run_command(
        run_checks(config, path, should_ask or bool(question), question, channels or [])
    ):
        raise typer.Exit(EXIT_FAILURE)

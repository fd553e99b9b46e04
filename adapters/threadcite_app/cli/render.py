"""The `render` command."""

from typing import Annotated

import typer

from threadcite_app.cli.options import FormatOption, IgnoredConfigOption, OutputFormat
from threadcite_app.cli.streams import read_text
lazy from threadcite.report.model import Prose, Report
lazy from threadcite.report.trace import Trace
lazy from threadcite_app.cli.formats import print_report

MAX_INPUT_MEGABYTES = 8


def render_markdown(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="Markdown, or - for stdin.")],
    output_format: FormatOption = OutputFormat["text"],
    config_path: IgnoredConfigOption = None,
) -> None:
    """Print a report's markdown as it would be sent."""
    # The file has no results that its figures could be traced to.
    print_report(Report([Prose(read_text(file, MAX_INPUT_MEGABYTES))]), Trace(), output_format)

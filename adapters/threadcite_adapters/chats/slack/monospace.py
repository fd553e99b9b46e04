"""Renders tables as aligned text, for modals and when Slack rejects a native table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from threadcite.report.blocks import Span, Spans, Table
from threadcite.report.text import measure_display_width
from threadcite_adapters.chats.slack.text import (
    Json,
    get_display_text,
    render_rich_text_block,
    render_rich_text_part,
)

MAX_LINE_WIDTH = 64  # The approximate width at which a modal wraps.
MAX_COLUMN_WIDTH = 40  # A longer cell overflows, rather than padding every other row.
COLUMN_GAP = "  "
ROW_NUMBER_WIDTH = 6  # The maximum width that numbering adds to a line.


def render_monospace_table(table: Table) -> Json:
    """A table too wide for one line continues below, with its rows numbered to match."""
    widths = _measure_columns(table)
    column_groups = _group_columns(widths)
    return render_rich_text_block(
        *(
            render_rich_text_part(
                "preformatted",
                _merge_spans(
                    _render_column_group(table, columns, widths, is_numbered=len(column_groups) > 1)
                ),
            )
            for columns in column_groups
        )
    )


def estimate_padding(table: Table) -> int:
    """An upper bound on the characters that alignment adds to the cell text."""
    widths = _measure_columns(table)
    line_width = (
        sum(widths) + len(COLUMN_GAP) * len(widths) + ROW_NUMBER_WIDTH * len(_group_columns(widths))
    )
    content_width = sum(
        min(_measure_cell(cell), MAX_COLUMN_WIDTH)
        for row in (table.header, *table.rows)
        for cell in row
    )
    return line_width * (len(table.rows) + 2) - content_width


def _measure_cell(cell: Spans) -> int:
    return measure_display_width("".join(map(get_display_text, cell)))


def _measure_columns(table: Table) -> list[int]:
    columns = zip(table.header, *table.rows, strict=True)
    return [min(max(3, *map(_measure_cell, column)), MAX_COLUMN_WIDTH) for column in columns]


def _group_columns(widths: Sequence[int]) -> list[list[int]]:
    column_groups: list[list[int]] = [[]]
    used_width = 0
    for column, width in enumerate(widths):
        if column_groups[-1] and used_width + width > MAX_LINE_WIDTH:
            column_groups.append([])
            used_width = 0
        column_groups[-1].append(column)
        used_width += width + len(COLUMN_GAP)
    return column_groups


def _render_column_group(
    table: Table, columns: Sequence[int], widths: Sequence[int], *, is_numbered: bool
) -> Iterator[Span]:
    digit_count = len(str(len(table.rows)))

    def render_row_label(label: object) -> Span:
        return Span(f"{label:>{digit_count}}{COLUMN_GAP}" if is_numbered else "")

    def render_row(row: Sequence[Spans]) -> Iterator[Span]:
        for column in columns:
            padding_text = " " * (widths[column] - _measure_cell(row[column]))
            before, after = (padding_text, "") if table.is_numeric[column] else ("", padding_text)
            yield Span(before)
            yield from (replace(s, text=s.text.replace("\n", " ")) for s in row[column])
            yield Span("" if column == columns[-1] else after + COLUMN_GAP)

    yield render_row_label("#")
    yield from render_row(table.header)
    yield Span("\n")
    yield render_row_label("")
    yield Span(COLUMN_GAP.join("-" * widths[column] for column in columns))
    for number, row in enumerate(table.rows, start=1):
        yield Span("\n")
        yield render_row_label(number)
        yield from render_row(row)


def _merge_spans(spans: Iterator[Span]) -> Spans:
    """Merges adjacent unstyled spans, since every element counts against Slack's size limit."""
    merged: list[Span] = []
    unstyled_texts: list[str] = []
    for span in spans:
        if span.url or span.is_marked or span.is_strikethrough:
            merged += (Span("".join(unstyled_texts)), span)
            unstyled_texts = []
        else:
            unstyled_texts.append(span.text)
    return [span for span in (*merged, Span("".join(unstyled_texts))) if span.text]

"""The detail view of a source: citing passages, query or excerpt, and exact rows."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, tzinfo

from threadcite.messages import reports as messages
from threadcite.report.blocks import Block, Code, Note, Paragraph, Quote, Span, make_spans
from threadcite.report.cells import build_table_with_note, describe_row_coverage
from threadcite.report.limits import exceeds_result_limits, format_result_text
from threadcite.report.model import Report, Result, Source
from threadcite.report.passages import find_citing_passages
from threadcite.report.sanitize import sanitize_text, sanitize_url
from threadcite.report.trace import Trace
from threadcite.report.tracing.model import TraceStatus

MAX_ROWS = 100
MAX_PASSAGES = 12


def build_source_blocks(
    report: Report,
    source: Source,
    trace: Trace,
    answered_at: float | None,
    timezone: tzinfo = UTC,
) -> list[Block]:
    """The blocks exclude the title. `answered_at` is a Unix timestamp."""
    passages = find_citing_passages(report, source.number)
    quoted = passages[:MAX_PASSAGES]
    blocks: list[Block] = []
    if quoted:
        blocks += (
            _make_label(messages.CITED_FOR),
            *(Quote(make_spans(passage)) for passage in quoted),
        )
    if len(passages) > len(quoted):
        blocks.append(
            Note(make_spans(messages.format_omitted_passages(len(passages) - len(quoted))))
        )
    if sql := sanitize_text(source.sql or "").strip("\n").rstrip():
        blocks += (_make_label(messages.QUERY), Code(sql, "sql"))
    if excerpt := sanitize_text(source.excerpt or "").strip():
        blocks += (_make_label(messages.EXCERPT), Quote(make_spans(excerpt)))
    if source.result:
        blocks += (
            _make_label(messages.RESULT),
            *_build_result_blocks(
                source.result,
                source.title,
                _find_stated_cells(trace, source),
            ),
        )
    elif not excerpt:
        blocks.append(Note(make_spans(messages.NO_RESULT if sql else messages.NO_DETAILS)))
    footer = (
        [] if answered_at is None else [Span(messages.format_answer_time(answered_at, timezone))]
    )
    if url := sanitize_url(source.url):
        footer += (*make_spans(" " if footer else ""), Span(messages.OPEN_ORIGINAL, url=url))
    return [*blocks, Note(tuple(footer))] if footer else blocks


def _make_label(text: str) -> Paragraph:
    return Paragraph(make_spans(text, is_bold=True))


def _find_stated_cells(trace: Trace, source: Source) -> set[tuple[int, int]]:
    cells = (f.cells[0] for f in trace.figures if f.status is TraceStatus.MATCHED)
    return {(cell.row, cell.column) for cell in cells if cell.source == source.number}


def _build_result_blocks(
    result: Result, title: str, marked_cells: set[tuple[int, int]]
) -> Iterator[Block]:
    if exceeds_result_limits(result, MAX_ROWS):
        row_count = min(len(result.rows), MAX_ROWS)
        yield Code(format_result_text(result, MAX_ROWS))
        yield Note(
            make_spans(
                describe_row_coverage(result, row_count) or messages.format_row_count(row_count)
            )
        )
        return
    appended_rows = sorted({row for row, _ in marked_cells if row >= MAX_ROWS})
    row_indexes = [*range(min(len(result.rows), MAX_ROWS)), *appended_rows]
    preview = Result(result.columns, [result.rows[row] for row in row_indexes])
    table, _ = build_table_with_note(preview, title=title, is_exact=True)
    rows = tuple(
        tuple(
            tuple(replace(span, is_marked=True) for span in cell)
            if (row, column) in marked_cells
            else cell
            for column, cell in enumerate(cells)
        )
        for row, cells in zip(row_indexes, table.rows, strict=True)
    )
    if table.header:
        yield replace(table, rows=rows)
    coverage = describe_row_coverage(result, len(row_indexes)) or messages.format_row_count(
        len(row_indexes)
    )
    yield Note(
        make_spans(
            f"{coverage} {messages.format_appended_marked_rows(len(appended_rows))}"
            if appended_rows
            else coverage
        )
    )
    if marked_cells:
        yield Note((Span(messages.MARKED, is_marked=True), Span(messages.MARKED_EXPLANATION)))

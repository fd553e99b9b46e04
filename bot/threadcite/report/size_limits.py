"""Truncates a report to the size that is stored."""

from dataclasses import replace
from typing import Any

from threadcite.messages import turns as messages
from threadcite.report.model import Prose, Report, Result

MAX_PROSE_CHARACTERS = 2_000_000
MAX_ROWS = 10_000
MAX_RESULT_CHARACTERS = 4_000_000
MAX_CELL_CHARACTERS = 32_000_000  # In all the results of one report.


def estimate_size(report: Report) -> int:
    """In characters."""
    prose_size = sum(len(part.markdown) for part in report.parts if isinstance(part, Prose))
    results = (getattr(item, "result", None) for item in (*report.parts, *report.sources))
    return prose_size + sum(10 * len(r.rows) * len(r.columns) for r in results if r)


def truncate_report(report: Report) -> Report:
    remaining_prose, remaining_cells = MAX_PROSE_CHARACTERS, MAX_CELL_CHARACTERS
    truncated_results: dict[int, Result] = {}  # A table and its source often share one result.

    def truncate_item(item: Any) -> Any:
        nonlocal remaining_prose, remaining_cells
        if isinstance(item, Prose):
            prose = Prose(_truncate_text(item.markdown, max(remaining_prose, 0)))
            remaining_prose -= len(item.markdown)
            return prose
        if item.result is None:
            return item
        key = id(item.result)
        if key not in truncated_results:
            truncated_results[key], size = _truncate_result(item.result, remaining_cells)
            remaining_cells -= size
        return replace(item, result=truncated_results[key])

    parts = [truncate_item(part) for part in report.parts]
    sources = [truncate_item(source) for source in report.sources]
    warnings = list(report.warnings)
    if remaining_prose < 0:
        warnings.append(messages.format_report_truncated(MAX_PROSE_CHARACTERS))
    return replace(report, parts=parts, sources=sources, warnings=warnings)


def _truncate_text(text: str, max_length: int) -> str:
    """At the end of a line, or else of a word, so that no number loses digits."""
    if len(text) <= max_length:
        return text
    return text[:max_length].rpartition("\n")[0] or text[:max_length].rpartition(" ")[0]


def _truncate_result(result: Result, max_size: int) -> tuple[Result, int]:
    """The rows that fit in `max_size` characters, and their size."""
    max_size, size = min(max_size, MAX_RESULT_CHARACTERS), 0
    for index, row in enumerate(result.rows):
        row_size = sum(len(cell) if cell else 1 for cell in row)
        if size + row_size > max_size or index == MAX_ROWS:
            total = len(result.rows) if result.complete else result.total
            return Result(result.columns, result.rows[:index], total, complete=False), size
        size += row_size
    return result, size

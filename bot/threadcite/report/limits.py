"""Limits on table size. A table that exceeds them is shown in full, as text.

Rendering costs far more per block, cell and span than per character, so these limits bound it.
"""

from collections.abc import Iterator

from threadcite.messages import reports as messages
from threadcite.report.cells import format_exact_value
from threadcite.report.model import Cell, Result
from threadcite.report.sanitize import sanitize_text

MAX_COLUMNS = 200
MAX_CELLS = 50_000


def exceeds_table_limits(column_count: int, row_count: int) -> bool:
    return column_count > MAX_COLUMNS or column_count * row_count > MAX_CELLS


def exceeds_result_limits(result: Result, row_limit: int | None) -> bool:
    """Whether the first `row_limit` rows, padded to the longest, are too large for a table."""
    rows = result.rows[:row_limit]
    return exceeds_table_limits(max([len(result.columns), *map(len, rows)]), len(rows))


def iterate_exact_rows(result: Result, row_limit: int | None = None) -> Iterator[list[Cell]]:
    """Short rows are not padded, which would cost rows times columns."""
    for row in result.rows[:row_limit]:
        pairs = zip(row, result.columns, strict=False)
        cells = [cell and format_exact_value(cell, column) for cell, column in pairs]
        yield [*cells, *row[len(cells) :]]


def format_result_text(result: Result, row_limit: int | None) -> str:
    """The header and the first `row_limit` rows, one per line, with " | " between cells."""
    header: list[Cell] = [column.name for column in result.columns]
    rows = [header, *iterate_exact_rows(result, row_limit)]
    return sanitize_text("\n".join(" | ".join(map(_quote_cell, row)) for row in rows))


def _quote_cell(cell: Cell) -> str:
    if cell is None:
        return messages.NULL
    if "|" in cell or '"' in cell or cell == messages.NULL or not cell.isprintable():
        return '"' + cell.replace('"', '""') + '"'
    return cell

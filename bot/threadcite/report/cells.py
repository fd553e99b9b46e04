"""Formats result cells for display. No value is converted to a float."""

import re
from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Context, Decimal

from threadcite.messages import reports as messages
from threadcite.report.blocks import Block, Note, Span, Spans, Table, make_spans
from threadcite.report.model import Cell, Column, Result
from threadcite.report.sanitize import sanitize_text

# A number whose positional notation would be longer is left unformatted.
MAX_DIGITS = 80

NUMBER = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]{1,4})?")

_ROUNDING = Context(prec=3 * MAX_DIGITS, rounding=ROUND_HALF_UP)
_NULL = (Span(messages.NULL, is_italic=True),)


def parse_number(cell: Cell) -> Decimal | None:
    if cell is None or len(cell) > MAX_DIGITS or not NUMBER.fullmatch(cell):
        return None
    number = Decimal(cell)
    return number if abs(number.adjusted()) < MAX_DIGITS else None


def format_exact_value(cell: str, column: Column) -> str:
    """`cell` unchanged, except that scientific notation becomes positional."""
    if column.kind != "text" and "e" in cell.lower() and (number := parse_number(cell)) is not None:
        return f"{number:f}"
    return cell


def format_grouped_value(cell: str) -> str:
    """A number with thousands separators and all its digits. Any other `cell` is unchanged."""
    number = parse_number(cell)
    return sanitize_text(cell) if number is None else f"{number:,f}"


def build_table_blocks(
    result: Result, *, title: str = "", row_limit: int | None = None, is_exact: bool = False
) -> list[Block]:
    """The first `row_limit` rows as a table, and a note on omitted rows or rounded values."""
    table, note = build_table_with_note(result, title=title, row_limit=row_limit, is_exact=is_exact)
    blocks: list[Block] = [table] if table.header else []
    return [*blocks, Note(make_spans(note))] if note else blocks


def build_table_with_note(
    result: Result, *, title: str = "", row_limit: int | None = None, is_exact: bool = False
) -> tuple[Table, str]:
    rows = result.rows[:row_limit]
    width = max([len(result.columns), *map(len, rows)])
    columns = [*result.columns, *[Column("")] * (width - len(result.columns))]
    column_spans, is_rounded = [], False
    for index, column in enumerate(columns):
        cells = [row[index] if index < len(row) else "" for row in rows]
        texts = [cell and format_exact_value(cell, column) for cell in cells]
        if not is_exact and column.kind in ("decimal", "float"):
            texts, is_column_rounded = _format_number_column(texts, is_float=column.kind == "float")
            is_rounded |= is_column_rounded
        column_spans.append([_make_cell_spans(text) for text in texts])
    table = Table(
        header=tuple(make_spans(sanitize_text(column.name)) for column in columns),
        rows=tuple(zip(*column_spans, strict=True)),
        is_numeric=tuple(column.kind != "text" for column in columns),
        title=sanitize_text(title),
    )
    note = [describe_row_coverage(result, len(rows)), messages.ROUNDED if is_rounded else ""]
    return table, " ".join(filter(None, note))


def describe_row_coverage(result: Result, shown_count: int) -> str:
    """Compares `shown_count` with the full row count. Empty if no row is known to be omitted."""
    stored_count = len(result.rows)
    if result.total is not None and result.total > stored_count:
        return messages.format_rows_of_total(shown_count, result.total)
    if result.complete is False:
        return messages.format_rows_of_more_than(shown_count, stored_count)
    if shown_count < stored_count:
        is_total_known = result.complete or result.total == stored_count
        return (
            messages.format_rows_of_total(shown_count, stored_count)
            if is_total_known
            else messages.format_rows_of_at_least(shown_count, stored_count)
        )
    return "" if stored_count else messages.NO_ROWS


def _make_cell_spans(text: Cell) -> Spans:
    return _NULL if text is None else make_spans(sanitize_text(text))


def _format_number_column(cells: Sequence[Cell], *, is_float: bool) -> tuple[list[Cell], bool]:
    """`cells` with thousands separators, and whether any value was rounded."""
    numbers = [parse_number(cell) for cell in cells]
    valid_numbers = [number for number in numbers if number is not None]
    # Years and ids come as NUMBER(38,0), or as doubles that end in ".0".
    if not any(
        n != n.to_integral_value() if is_float else _count_decimals(n) > 0 for n in valid_numbers
    ):
        return list(cells), False
    decimal_count = 2 if any(number.adjusted() >= 3 for number in valid_numbers) else 4
    texts: list[Cell] = []
    is_rounded = False
    for cell, number in zip(cells, numbers, strict=True):
        if number is None:
            texts.append(cell)
            continue
        rounded_number = _round_float(number, decimal_count) if is_float else number
        is_rounded |= rounded_number != number
        texts.append(f"{rounded_number:,f}")
    return texts, is_rounded


def _count_decimals(number: Decimal) -> int:
    return -int(number.as_tuple().exponent)


def _round_float(number: Decimal, decimal_count: int) -> Decimal:
    if _count_decimals(number) <= 6 or len(number.as_tuple().digits) <= 8:
        return number
    if number.adjusted() < 0:
        decimal_count = 3 - number.adjusted()  # Four significant digits, so never zero.
    return _ROUNDING.quantize(number, Decimal(f"1e-{decimal_count}"))

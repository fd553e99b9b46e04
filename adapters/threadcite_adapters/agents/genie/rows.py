"""Parses rows from Genie's typed arrays or, as a fallback, from its markdown tables."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from threadcite.messages import agents as messages
from threadcite.protocols.agent import AgentError, AgentErrorKind
from threadcite.report.model import Cell, Column, Result
from threadcite_adapters.agents.common import values
from threadcite_adapters.agents.genie.wire import ColumnInfo, Metadata

GENIE_ROW_LIMIT = 5000  # Genie reportedly truncates here, possibly without a flag.
MARKDOWN_ROW_LIMIT = 100  # Older responses have no footer that reports the truncation.
MIN_TRUNCATED_CELL_LENGTH = 500  # Genie truncates at about 600 characters and appends "...".

ColumnKind = Literal["integer", "decimal", "float", "text"]
_KINDS: dict[str, ColumnKind] = {
    **dict.fromkeys(("TINYINT", "BYTE", "SMALLINT", "SHORT"), "integer"),
    **dict.fromkeys(("INT", "INTEGER", "BIGINT", "LONG"), "integer"),
    **dict.fromkeys(("DECIMAL", "DEC", "NUMERIC"), "decimal"),
    **dict.fromkeys(("FLOAT", "REAL", "DOUBLE"), "float"),
}
# The types that have an empty value. A column whose type is not given may be one of them.
_STRING_TYPES = ("STRING", "VARCHAR", "CHAR", "BINARY", "")
_FOOTER = re.compile(r"\n\n[*_]Showing [\d,]{1,20} of (\d[\d,]{0,20}) rows[*_]\s*\Z")
_DATE_OR_BOOLEAN = re.compile(r"\d{4}-\d\d-\d\d(?:T[\d:.]+Z?)?|true|false")
_TABLE = re.compile(r"^(\|.*\|)\n\|(?: *:?-+:? *\|)+$", re.MULTILINE)
_CELL_SEPARATOR = re.compile(r"(?<!\\)\|")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+(?:E-?[0-9]+)?)?")


def convert_columns(infos: Sequence[ColumnInfo]) -> list[Column]:
    return [Column(info.name, _KINDS.get(_get_type_name(info), "text")) for info in infos]


def _get_type_name(info: ColumnInfo) -> str:
    """The SQL type without its parameters or collation."""
    text = info.type or info.type_name or info.type_text
    return re.split(r"\W", text.strip(), maxsplit=1)[0].upper()


def convert_rows(rows: Sequence[Any], column_count: int) -> list[list[Cell]]:
    if not all(isinstance(row, list) and len(row) == column_count for row in rows):
        raise AgentError(AgentErrorKind.FATAL, messages.UNREADABLE, "rows do not fit their columns")
    return [[values.to_cell(value) for value in row] for row in rows]


def _restore_nulls(rows: Sequence[Sequence[Cell]], is_string: Sequence[bool]) -> list[list[Cell]]:
    """Previews and markdown write NULL as "", which only a string column can also hold."""
    return [
        [cell if string else cell or None for cell, string in zip(row, is_string, strict=True)]
        for row in rows
    ]


def has_empty_string(table: Result) -> bool:
    """In a preview, such a cell may be NULL. Only `query-result` distinguishes the two."""
    return any("" in row for row in table.rows)


def parse_preview(table: Metadata) -> Result | None:
    """The rows that come with a table in a report."""
    rows, total = table.preview_rows, table.total_row_count
    if not table.columns or rows is None or table.status != "available":
        return None
    if not rows and total != 0:
        return None
    if any(len(row) != len(table.columns) for row in rows):
        return None
    is_complete = None if total is None else len(rows) >= total
    is_string = [_get_type_name(info) in _STRING_TYPES for info in table.columns]
    cells = _restore_nulls(convert_rows(rows, len(table.columns)), is_string)
    return Result(convert_columns(table.columns), cells, total, is_complete)


def parse_markdown_table(output: str) -> Result | None:
    """The table in a query's output. Its cells are raw values, so no markdown parser may alter
    them. Parsing stops at the first row made ambiguous by a newline or `|` in a value."""
    header = _TABLE.search(output)
    if not header:
        return None
    names = _split_row(header[1])
    footer = _FOOTER.search(output, header.end())
    lines = output[header.end() : footer.start() if footer else None].rstrip("\n").split("\n")[1:]
    rows = []
    for line in lines:
        row = _split_row(line)
        if len(row) != len(names) or not (line.startswith("|") and line.endswith("|")):
            break
        rows.append(row)
    by_column = [[row[index] for row in rows] for index in range(len(names))]
    columns = [
        Column(name, _infer_kind(texts)) for name, texts in zip(names, by_column, strict=True)
    ]
    cells = _restore_nulls(rows, [_can_be_string(texts) for texts in by_column])
    if footer and (total := int(footer[1].replace(",", ""))) > len(rows):
        return Result(columns, cells, None if total == GENIE_ROW_LIMIT else total, complete=False)
    if len(rows) < len(lines) or (len(rows) >= MARKDOWN_ROW_LIMIT and not footer):
        return Result(columns, cells)
    return Result(columns, cells, len(rows), None if _has_truncated_cell(rows) else True)


def is_possibly_truncated(table: Result) -> bool:
    """Whether a markdown table may have lost the end of a value."""
    return _has_truncated_cell(table.rows)


def _has_truncated_cell(rows: Sequence[Sequence[Cell]]) -> bool:
    cells = (cell for row in rows for cell in row if cell)
    return any(len(cell) >= MIN_TRUNCATED_CELL_LENGTH and cell.endswith("...") for cell in cells)


def _split_row(line: str) -> list[str]:
    cells = _CELL_SEPARATOR.split(line)[1:-1]
    return [cell.removeprefix(" ").removesuffix(" ").replace("\\|", "|") for cell in cells]


def _can_be_string(cells: Sequence[str]) -> bool:
    texts = [cell for cell in cells if cell]
    return not texts or (
        _infer_kind(cells) == "text" and not all(map(_DATE_OR_BOOLEAN.fullmatch, texts))
    )


def _infer_kind(cells: Sequence[str]) -> ColumnKind:
    """Markdown has no types, but a DECIMAL column has the same scale in every cell."""
    texts = [cell for cell in cells if cell.lower() not in ("", "null")]
    if not texts or not all(map(_NUMBER.fullmatch, texts)):
        return "text"
    scales = {len(value.partition(".")[2]) for value in texts}
    if scales == {0}:
        return "integer"
    return "float" if len(scales) > 1 or any("E" in value for value in texts) else "decimal"

"""CSV encoding of a result, with spreadsheet formulas escaped."""

import csv
import io
import re
from itertools import zip_longest

from threadcite.report.cells import NUMBER, format_exact_value
from threadcite.report.model import Cell, Column, Result

_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*+[=+\-@＝＋－＠]")
# Where the list separator is not a comma, a cell may also begin inside a field.
_INNER_FORMULA = re.compile(r"(?<=[;\t\r\n])(?=[ \"]*+(?:=|[-+@][^;\t\r\n]*?(?:\w\(|\|)))")
_TEXT_COLUMN = Column("")


def encode_csv_chunk(result: Result, *, has_header: bool) -> bytes:
    """One page of a result. With `has_header`, it starts with the UTF-8 BOM that Excel needs."""
    text = io.StringIO()
    writer = csv.writer(text)
    if has_header:
        writer.writerow(_escape_field(column.name, _TEXT_COLUMN) for column in result.columns)
    for row in result.rows:
        writer.writerow(
            _escape_field(cell, column or _TEXT_COLUMN)
            for cell, column in zip_longest(row, result.columns)
        )
    return text.getvalue().encode("utf-8-sig" if has_header else "utf-8", errors="replace")


def _escape_field(cell: Cell, column: Column) -> str:
    value = format_exact_value(cell or "", column)
    # In a text column "+4930123" is a telephone number, which would lose its sign.
    is_number = NUMBER.fullmatch(value) and (column.kind != "text" or value[0] == "-")
    value = _INNER_FORMULA.sub("'", value)
    return f"'{value}" if _FORMULA.match(value) and not is_number else value

"""Limits how much of a document is parsed, to bound the rendering cost of dense markup."""

import re

# In inline markers or table cells. It admits 1 MB of prose, lists and tables in the usual mix.
MAX_MARKUP = 195_000
_LINE_COST = 5
_ROW_COST = 2
_TABLE_COST = 50  # A table may need a message of its own.
_QUOTE_COST = 2

_LINE = re.compile(r".+")
_MARKER = re.compile(r"\*+|`+|~+|_(?:\b|(?<!\w_))|[\[<&@\\]|://|www\.")


def find_markup_limit(source: str) -> int:
    """The offset of the line at which the markup exceeds `MAX_MARKUP`, or `len(source)`."""
    total_cost, next_row_offset = 0, -1
    for match in _LINE.finditer(source):
        line = match[0]
        cell_count = line.count("|")
        cost = cell_count + _ROW_COST if cell_count else _LINE_COST
        cost += len(_MARKER.findall(line)) + _QUOTE_COST * line.count(">")
        # In ordinary text, only fences have no more characters than their cost.
        factor = 2 if len(line) <= cost and not line.startswith("```") else 1
        if cell_count:
            cost += _TABLE_COST if match.start() != next_row_offset else 0
            next_row_offset = match.end() + 1
        total_cost += cost * factor
        if total_cost > MAX_MARKUP:
            return match.start()
    return len(source)

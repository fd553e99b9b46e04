"""Pipe tables as models write them: ragged, with pipes inside cells, and no blank line around."""

import re
from collections.abc import Container

from markdown_it.rules_block import StateBlock

from threadcite.report.limits import exceeds_table_limits
from threadcite.report.markdown.lines import emit_token, get_line
from threadcite.report.markdown.links import build_balanced_pattern

_DELIMITER = re.compile(r"(?=.*[-–—=])[-–—=:|+ \t]+")
_DIVIDER = re.compile(r"\|?(?: *:?-{3,}+:? *(?:\||$))++")
_RIGHT_ALIGNMENT = re.compile(r"-+:")
_FRAME = re.compile(r"\+(?:[-=]++\+)++")  # As Spark and MySQL print around their rows.
_INLINE_DIVIDER = re.compile(r"(?<=\|) \|(?: ?:?-{3,}+:? ?\|){2,}+ (?=\|)")
_OTHER_BLOCK = re.compile(r"(?:#{2,6}|[-*>]|[0-9]{1,3}[.)]) +[^|\s]")
_HTML_LIST = re.compile(r"(?:</li>\s*+|<ul>\s*+)<li>|</li>\s*+</ul>")
# A pipe in any of these belongs to the cell: an escape, code, a link's address or label, <a|b>.
_PROTECTED = (
    r"\\\||``[^`]++(?:`[^`]++)*+``|`[^`]++`"
    rf"|\[[^\[\]]*+\]{build_balanced_pattern('[^()]')}|<(?:https?:|mailto:|[@#!])[^<>]*+>"
)
_PROTECTED_START = re.compile(r"[\\`\[<]")
# Cell separator patterns. The first that yields the header's column count is used.
_SEPARATORS = (
    re.compile(rf"{_PROTECTED}|(\|)"),
    re.compile(rf"{_PROTECTED}|((?<!\S)\|(?!\S)|^\||\|$)"),
    re.compile(r"\\\||(\|)"),
    re.compile(r"(\|)"),
)
# The maximum cells per character of the table, after short rows are padded.
_MAX_PADDING_RATIO = 2
_SPACE = r"(?:[^\S\n]|[\u200b-\u200f\u2060\ufeff]|&nbsp;)"
_SPACES = re.compile(f"{_SPACE}++")
_DASHES = str.maketrans("−─━", "---")
# A whole delimiter row, or the delimiter cells of a table on one line.
_DELIMITER_CELLS = re.compile(
    rf"^(?:{_SPACE}|[-–—=:|+−─━])++$|\|(?:{_SPACE}*+:?-{{3,}}+:?{_SPACE}*+\|){{2,}}+"
)


def _split_at_separators(line: str, separator: re.Pattern[str]) -> list[str]:
    cells, start = [], 0
    for match in separator.finditer(line):
        if match[1]:
            cells.append(line[start : match.start()])
            start = match.end()
    return [*cells, line[start:]]


def _split_cells(line: str, separator: re.Pattern[str]) -> list[str]:
    is_plain = separator is not _SEPARATORS[1] and not _PROTECTED_START.search(line)
    cells = line.split("|") if is_plain else _split_at_separators(line, separator)
    if not cells[-1]:
        cells.pop()
    if line.startswith("|"):
        del cells[0]
    if is_plain:
        return list(map(str.strip, cells))
    return [_replace_html_list(cell.strip().replace("\\|", "|")) for cell in cells]


def _replace_html_list(cell: str) -> str:
    """A cell cannot hold a markdown list, so models write one in HTML."""
    if "<ul>" not in cell or "</ul>" not in cell:
        return cell
    return _HTML_LIST.sub(lambda tags: "\n• " if tags[0].endswith("<li>") else "\n", cell)


def _split_row(line: str, width: int) -> list[str]:
    for separator in _SEPARATORS:
        if len(cells := _split_cells(line, separator)) == width:
            return cells
    return _split_cells(line, _SEPARATORS[0])


def _normalize_delimiters(line: str) -> str:
    """Converts the spaces and dashes of delimiter cells to ASCII."""
    if line.isascii() and "&" not in line:
        return line
    return _DELIMITER_CELLS.sub(_convert_to_ascii, line).strip()


def _convert_to_ascii(cells: re.Match[str]) -> str:
    has_long_dash = "---" in (dashed := cells[0].translate(_DASHES))  # A lone "−" is a value.
    return _SPACES.sub(" ", dashed if has_long_dash else cells[0])


def _has_outer_pipes(line: str) -> bool:
    return len(line) > 2 and line[0] == line[-1] == "|"


def _is_continuation_row(row: str, next_text: str, width: int) -> bool:
    """Whether `row`, after a blank line, continues the table instead of starting another."""
    return (
        _has_outer_pipes(row)
        and not _DELIMITER.fullmatch(next_text)
        and len(_split_row(row, width)) == width
    )


def _parse_single_line_table(line: str) -> list[list[str]] | None:
    """A table without line breaks: | a | b | |---|---| | 1 | 2 |."""
    divider = _INLINE_DIVIDER.search(line) if _has_outer_pipes(line) else None
    if not divider:
        return None
    width = divider[0].count("|") - 1
    cells = _split_cells(f"{line[: divider.start()]} {line[divider.end() :]}", _SEPARATORS[0])
    if (len(cells) + 1) % (width + 1) or any(cells[width :: width + 1]):
        return None
    return [cells[first : first + width] for first in range(0, len(cells), width + 1)]


def _emit_table(
    state: StateBlock, rows: list[list[str]], right_aligned: Container[int], next_line: int
) -> None:
    column_count = max(map(len, rows))
    size = sum(len(row) + sum(map(len, row)) + 2 for row in rows)
    is_sparse = column_count * len(rows) > size * _MAX_PADDING_RATIO
    if is_sparse or exceeds_table_limits(column_count, len(rows) - 1):
        lines = (" | ".join([cell.replace("|", "\\|") for cell in row]) for row in rows)
        emit_token(state, "unparsed", "\n".join(f"| {line} |" for line in lines), next_line)
    else:
        token = emit_token(state, "table", "", next_line)
        token.meta.update(rows=rows, right_aligned=right_aligned)


def parse_table(state: StateBlock, start: int, end: int, is_silent: bool) -> bool:
    def read_line(line: int) -> str:
        return _normalize_delimiters(get_line(state, line)) if line < end else ""

    first_text = read_line(start)
    if is_framed := bool(_FRAME.fullmatch(first_text)):
        start += 1
        first_text = read_line(start)
    if "|" not in first_text:
        return False
    if rows := _parse_single_line_table(first_text):
        if not is_silent:
            _emit_table(state, rows, (), start + 1)
        return True
    second_line = start + 1
    if (
        _has_outer_pipes(first_text)
        and not read_line(second_line)
        and _DIVIDER.fullmatch(read_line(second_line + 1))
    ):
        second_line += 1  # Double-spaced.
    second_text = read_line(second_line)
    has_delimiter = bool(_DELIMITER.fullmatch(second_text)) and (
        "|" in second_text or _has_outer_pipes(first_text)
    )
    if not has_delimiter and not (
        _has_outer_pipes(first_text) and _has_outer_pipes(second_text) and first_text.count("|") > 2
    ):
        return False
    if is_silent:
        return True

    alignments = _split_cells(
        second_text.replace("+", "|") if has_delimiter else second_text, _SEPARATORS[-1]
    )
    declared_count = len(alignments)
    header = _split_row(first_text, declared_count)
    if second_text[0] == "|" != first_text[0] and len(header) == declared_count + 1:
        emit_token(state, "paragraph", header.pop(0), start)  # Prose on the header's line.
    rows = [header]

    def skip_blank_line(line: int) -> int:
        return line + (
            not read_line(line)
            and _is_continuation_row(read_line(line + 1), read_line(line + 2), len(header))
        )

    line = skip_blank_line(second_line + has_delimiter)
    while "|" in (text := read_line(line)):
        next_text, step = read_line(line + 1), 1
        if text[0] == "|" != text[-1] and next_text.endswith("|") and next_text[0] != "|":
            text, step = f"{text}\n{next_text}", 2  # A line break inside a cell.
        cells = _split_row(text, len(header))
        is_ragged = len(cells) != len(header)
        is_missing_pipes = first_text[0] == "|" and "|" not in (text[0], text[-1])
        if is_missing_pipes and (is_ragged or text[-1] in ".:。" or _OTHER_BLOCK.match(text)):
            break  # Prose that contains a pipe.
        if is_ragged and "|" in next_text and _DIVIDER.fullmatch(next_text):
            break  # The header of another table.
        if not _DIVIDER.fullmatch(text):
            rows.append(cells)
        line = skip_blank_line(line + step)
    right_aligned = {
        i
        for i, alignment in enumerate(alignments)
        if has_delimiter and _RIGHT_ALIGNMENT.fullmatch(alignment)
    }
    line += is_framed and bool(_FRAME.fullmatch(read_line(line)))
    _emit_table(state, rows, right_aligned, line)
    return True

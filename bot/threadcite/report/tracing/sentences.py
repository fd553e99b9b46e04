"""Divides markdown into sentences and table cells, keeping their offsets and their context."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from threadcite.report.tracing.markup import CITATION, map_offsets, mask_hidden_text, strip_markup
from threadcite.report.tracing.numbers import has_decimal_comma

MAX_CONTEXT_CHARACTERS = 400  # On each side of a figure, and of a heading or label.
MAX_LABEL_CELLS = 3  # A table row's label is in its first cells.
CITATION_GROUP_CHARACTERS = 40  # Citations this close together apply to the same text.

_LINE_PREFIX = re.compile(r"[ \t>]*+(?:(?P<heading>#{1,6} )|[-*+•] |\d{1,3}[.)] )")
_DELIMITER_ROW = re.compile(r"[\s|:]*+-[\s|:-]*+")
_CELL = re.compile(r"(?:\\\||[^|])+")
_NUMERIC_CELL = re.compile(r"[\s*(]*+[-−+$€£]*+(?!(?:19|20)\d\d\b)\d")
_TOPIC = re.compile(r"[^:.]{1,50}+(?=: )")
_DIGIT = re.compile(r"[0-9]")
_SENTENCE_END = re.compile(
    r"[.!?。！？](?:(?<=[。！？])|(?<!\bvs.)(?<!\be\.g.)(?<!\bi\.e.)(?<!\b[Uu]\.[Ss].)(?<!\bSt.)"
    r"(?<!\bMio.)(?<!\bMrd.)(?<!\bca.)(?!(?<=\bNo.) \d)[\"”’)]?\s++(?![a-z€]))"
)


@dataclass(frozen=True, slots=True, eq=False)
class Sentence:
    text: str  # Without emphasis and citations.
    offsets: Sequence[int]  # Of each character of `text`, in the markdown.
    line_index: int
    line_span: tuple[int, int]  # Of its line or table cell, in the markdown.
    previous: str  # The sentence before it on its line.
    topic: str  # The label that starts its line, as in "North: ...".
    heading: str  # With the line that introduces its list or table.
    labels: str  # A table cell's row label and column header.
    has_decimal_comma: bool

    def get_excerpt(self, start: int, end: int, margin: int = MAX_CONTEXT_CHARACTERS) -> str:
        return self.text[max(start - margin, 0) : end + margin].strip()


class _Passage(NamedTuple):
    line_index: int
    span: tuple[int, int]
    heading: str
    labels: str = ""


class Citations:
    def __init__(self, markdown: str) -> None:
        matches = list(CITATION.finditer(markdown))
        self._offsets = [match.start() for match in matches]
        self._numbers = [int(match[1]) for match in matches]

    def find_cited_sources(self, sentence: Sentence, offset: int) -> frozenset[int]:
        """The next citations on the sentence's line after `offset`, or else the last one before."""
        start, end = sentence.line_span
        index = bisect_left(self._offsets, offset)
        if index < len(self._offsets) and self._offsets[index] < end:
            group_end = min(self._offsets[index] + CITATION_GROUP_CHARACTERS, end)
            return frozenset(self._numbers[index : bisect_left(self._offsets, group_end)])
        has_earlier = index > 0 and self._offsets[index - 1] >= start
        return frozenset([self._numbers[index - 1]] if has_earlier else [])


def iter_sentences(markdown: str) -> Iterator[Sentence]:
    """Those that have a digit."""
    text = mask_hidden_text(markdown)
    decimal_comma = has_decimal_comma(text)
    for index, span, heading, labels in _iter_passages(markdown, text):
        if not _DIGIT.search(text, *span):
            continue
        line, offsets = strip_markup(text[slice(*span)]), map_offsets(text, *span)
        topic = match[0] if (match := _TOPIC.match(line)) else ""
        bounds, previous = [0, *(m.end() for m in _SENTENCE_END.finditer(line)), len(line)], ""
        for start, end in pairwise(bounds):
            part = line[start:end]
            if _DIGIT.search(part):
                yield Sentence(
                    part,
                    offsets[start:end],
                    index,
                    span,
                    previous,
                    topic,
                    heading,
                    labels,
                    decimal_comma,
                )
            previous = part[-MAX_CONTEXT_CHARACTERS:]


def _iter_passages(markdown: str, text: str) -> Iterator[_Passage]:
    heading = introduction = ""
    header: list[str] | None = None
    lines = list(re.finditer(r"[^\n]+", text))
    for index, line in enumerate(lines):
        next_line = lines[index + 1][0] if index + 1 < len(lines) else ""
        context = f"{heading} {introduction}"
        if "|" in line[0] and "|" in next_line and _DELIMITER_ROW.fullmatch(next_line):
            header = [_format_label(cell[0]) for cell in _CELL.finditer(text, *line.span())]
        elif header is not None and "|" in line[0]:
            yield from _iter_cells(index, line, header, context)
        elif (prefix := _LINE_PREFIX.match(markdown, *line.span())) and not prefix["heading"]:
            header = None
            yield _Passage(index, (prefix.end(), line.end()), context)
        else:
            header, summary = None, strip_markup(line[0][-MAX_CONTEXT_CHARACTERS:])
            span = (prefix.end() if prefix else line.start(), line.end())
            yield _Passage(index, span, "" if prefix else heading)
            heading, introduction = (summary, "") if prefix else (heading, summary)


def _iter_cells(
    index: int, line: re.Match[str], header: Sequence[str], heading: str
) -> Iterator[_Passage]:
    cells = list(_CELL.finditer(line.string, *line.span()))
    label_cells = [cell for cell in cells[:MAX_LABEL_CELLS] if not _NUMERIC_CELL.match(cell[0])]
    row_label = _format_label(" ".join(cell[0] for cell in label_cells))
    for cell, name in zip(cells, header, strict=False):
        if cell not in label_cells:
            yield _Passage(index, cell.span(), heading, " · ".join(filter(None, (row_label, name))))


def _format_label(masked: str) -> str:
    return " ".join(strip_markup(masked).split())[:MAX_CONTEXT_CHARACTERS]

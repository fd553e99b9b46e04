"""Weights each word of a sentence by how closely it is attached to a figure."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

from threadcite.report.tracing.numbers import Figure

# A word's weight is 1 in the figure's own clause.
EARLIER_CLAUSE_DECAY = 0.85
MIN_EARLIER_WEIGHT = 0.5
LATER_CLAUSE_WEIGHT = 0.6
OTHER_SUBJECT_WEIGHT = 0.3  # For words that describe another figure, or follow "than".

_BOUNDARY = re.compile(
    r"[,、—−](?!\d)|\b(?:and|und|et|y|e)\b|\bto(?= \W?\d)|→"
    r"|(?P<contrast>;|\b(?:but|while|whereas)\b)"
    r"|\b(?P<reference>than|compared|versus|vs|against|followed)\b"
)
_PARENTHESES = re.compile(r"\([^()]{1,200}+\)")


class _Clauses:
    """Divides a span of text into clauses with at most one figure each."""

    def __init__(self, text: str, span: tuple[int, int], figures: Sequence[Figure]) -> None:
        kinds = {match.start(): match.lastgroup for match in _BOUNDARY.finditer(text, *span)}
        starts = list(kinds)
        for first, second in pairwise(figures):
            if bisect_right(starts, first.start) == bisect_right(starts, second.start):
                kinds[second.start] = None
        self._starts = sorted(kinds)
        self._kinds = [None, *(kinds[start] for start in self._starts)]
        self._figure_ends = {bisect_right(self._starts, f.start): f.end for f in figures}

    def compute_weight(self, offset: int, figure_offset: int) -> float:
        clause, own = bisect_right(self._starts, offset), bisect_right(self._starts, figure_offset)
        if clause == own:
            return 1.0
        figure_end = self._figure_ends.get(clause)
        if self._kinds[clause] == "reference" or (figure_end and offset >= figure_end):
            return OTHER_SUBJECT_WEIGHT
        if clause > own:
            return OTHER_SUBJECT_WEIGHT if figure_end else LATER_CLAUSE_WEIGHT
        if "contrast" in self._kinds[clause + 1 : own + 1]:
            return MIN_EARLIER_WEIGHT
        return max(EARLIER_CLAUSE_DECAY ** (own - clause), MIN_EARLIER_WEIGHT)


class SentenceStructure:
    """A sentence's clauses. Parentheses that hold a figure have clauses of their own."""

    def __init__(self, text: str, figures: Sequence[Figure]) -> None:
        self._is_parallel = "respectively" in text
        self._inner: dict[int, _Clauses] = {}  # By each offset within parentheses.
        starts, outer_text = [figure.start for figure in figures], list(text)
        for match in _PARENTHESES.finditer(text):
            start, end = match.span()
            if inner := figures[bisect_right(starts, start) : bisect_right(starts, end - 1)]:
                self._inner |= dict.fromkeys(range(start, end), _Clauses(text, (start, end), inner))
                outer_text[start:end] = " " * (end - start)
        outer = [figure for figure in figures if figure.start not in self._inner]
        self._outer = _Clauses("".join(outer_text), (0, len(text)), outer)

    def compute_weight(self, offset: int, figure: Figure) -> float:
        """Of the word at `offset`."""
        if self._is_parallel:
            return 1.0
        own = self._inner.get(figure.start)
        if inner := self._inner.get(offset):
            return (
                inner.compute_weight(offset, figure.start) if inner is own else OTHER_SUBJECT_WEIGHT
            )
        weight = self._outer.compute_weight(offset, figure.start)
        return weight * EARLIER_CLAUSE_DECAY if own else weight

"""Decides whether a figure misquotes a cell."""

import re

from threadcite.report.tracing.clauses import OTHER_SUBJECT_WEIGHT
from threadcite.report.tracing.comparison import Comparison
from threadcite.report.tracing.conflicts import (
    has_period_conflict,
    has_subject_conflict,
    has_unit_conflict,
)
from threadcite.report.tracing.numbers import Unit
from threadcite.report.tracing.tables import Cell
from threadcite.report.tracing.terms import CHANGE, PERCENT, TARGET, extract_terms

MIN_MISMATCH_PROBABILITY = 0.35
# For a figure that another row has, or that is more than `MAX_NEAR_FACTOR` from the cell.
MIN_CERTAIN_PROBABILITY = 0.93
MAX_NEAR_FACTOR = 2
MAX_MISMATCH_FACTOR = 10  # A figure of another magnitude is probably another quantity.
MIN_MISMATCH_COVERAGE = 0.3  # The fraction of the sentence's words that the cell or title has.
ROUNDING_TOLERANCES = 3  # Allows a figure that is truncated, or off by one in its last digit.

_RATE_TERMS = frozenset(extract_terms("percent rate ratio margin change"))
_NEUTRAL_TERMS = frozenset(
    extract_terms(
        "made makes earned generated brought took sold reached hit came stood ended recorded"
        " reported posted total only just"
    )
)
_DURATION = re.compile(r"(?i) (?:second|minute|hour|day|week|month|year)s?\b")
_CALCULATION = re.compile(
    r"(?i)\b(?:combined|together|sum|difference|gap|times|remaining|rest|each|at least|would|could"
    r"|should|if|will|about|around|roughly|nearly|almost|approximately|through|cumulative"
    r"|to.date|so far|exchange|converted)\b"
)


def find_misquoted_cell(comparison: Comparison) -> Cell | None:
    """The cell that the sentence clearly names, if the figure is comparable and differs from it."""
    claim, table, figure = comparison.claim, comparison.table, comparison.claim.figure
    if not table.is_complete or figure.unit in (Unit.POINTS, Unit.TIMES):
        return None
    cell, matches = comparison.best_cell, comparison.value_matches
    probability, value = comparison.get_probability(cell), table.get_value(cell)
    if probability < MIN_MISMATCH_PROBABILITY or not value or figure.value < 0 < value:
        return None
    if figure.is_percentage and table.has_fractions(cell.column):
        value *= 100
    low, high = sorted((abs(value), abs(figure.value)))
    if high - low <= ROUNDING_TOLERANCES * figure.tolerance or high > low * MAX_MISMATCH_FACTOR:
        return None
    if (matches or high > low * MAX_NEAR_FACTOR) and probability < MIN_CERTAIN_PROBABILITY:
        return None
    if any(match.row == cell.row for match in matches) or _CALCULATION.search(claim.excerpt):
        return None
    return cell if _is_clearly_named(comparison, cell) and _has_unit(comparison, cell) else None


def _is_clearly_named(comparison: Comparison, cell: Cell) -> bool:
    claim, table = comparison.claim, comparison.table
    attached = [t for t in claim.sentence_terms if claim.weights[t] > OTHER_SUBJECT_WEIGHT]
    if not (table.rows.is_named(cell.row, attached) or table.rows.is_total(cell.row)):
        return False
    known_terms = table.get_cell_terms(cell) | table.title_terms
    if has_subject_conflict(claim, table, cell) or _has_other_scope(comparison, cell, known_terms):
        return False
    units = {PERCENT, *extract_terms(claim.sentence.text[claim.figure.start : claim.figure.end])}
    words = [term for term in claim.sentence_terms - units if term[0].isalpha()]
    unknown = [word for word in words if word not in known_terms]
    if table.get_column_terms(cell.column).isdisjoint(claim.weights):
        # Any other word could be the name of a measure that the result lacks.
        return all(word in _NEUTRAL_TERMS or table.rows.has_term(word) for word in unknown)
    return bool(words) and 1 - len(unknown) / len(words) >= MIN_MISMATCH_COVERAGE


def _has_other_scope(comparison: Comparison, cell: Cell, known_terms: frozenset[str]) -> bool:
    """Whether the text narrows or moves its subject in a way that the result does not."""
    claim, table = comparison.claim, comparison.table
    if TARGET in claim.weights and TARGET not in known_terms:  # Also in a heading.
        return True
    if has_period_conflict(claim, known_terms):  # 2024, in a result that is titled 2025.
        return True
    row_terms, column_terms = table.rows.terms[cell.row], table.get_column_terms(cell.column)
    if any(name[0] in row_terms and name[-1] not in known_terms for name in claim.names if name):
        return True  # "North America" is not North.
    # In "North's online revenue", a word between the row and the column qualifies the measure.
    terms = extract_terms(claim.excerpt)
    return any(
        first in row_terms and word not in known_terms | _NEUTRAL_TERMS and last in column_terms
        for first, word, last in zip(terms, terms[1:], terms[2:], strict=False)
        if word.isalpha()
    )


def _has_unit(comparison: Comparison, cell: Cell) -> bool:
    """Whether the cell is the kind of quantity that the figure is."""
    claim, table, figure = comparison.claim, comparison.table, comparison.claim.figure
    terms = table.get_cell_terms(cell)
    if has_unit_conflict(figure, table, cell):
        return False
    duration = _DURATION.match(claim.sentence.text, figure.end)
    if duration and terms.isdisjoint(extract_terms(duration[0])):
        return False
    if figure.is_percentage:
        terms |= table.title_terms
        is_rate = abs(table.values[cell.column][cell.row]) < 100 and bool(_RATE_TERMS & terms)
        return is_rate and (CHANGE in terms or not figure.is_change)
    if (
        figure.unit is Unit.NONE
        and figure.is_short
        and not figure.is_scaled
        and claim.own_terms.isdisjoint(table.get_column_terms(cell.column))
    ):
        return False
    return PERCENT not in terms

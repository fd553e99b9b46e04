"""Reasons that rule a cell out, however well it scores."""

import re
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache

from threadcite.report.tracing.claims import Claim
from threadcite.report.tracing.numbers import Figure, Unit
from threadcite.report.tracing.tables import Cell, TableIndex
from threadcite.report.tracing.terms import (
    CHANGE,
    NEGATION_PREFIX,
    PERCENT,
    PERIOD_CATEGORIES,
    TARGET,
    extract_terms,
    get_category,
    get_period_key,
)

# "May was 5% higher than June" says nothing about a trend.
_COMPARATIVE = re.compile(r"\b(?:than|higher|lower|more|less|fewer|above|below)\b")
_DECREASE_TERMS = frozenset(extract_terms("loss drop reduction deficit lost saved"))


def has_subject_conflict(claim: Claim, table: TableIndex, cell: Cell) -> bool:
    """Whether the sentence is about another period, measure, currency or name."""
    terms, sentence_terms = table.get_cell_terms(cell), claim.sentence_terms
    if any(NEGATION_PREFIX + t in sentence_terms and t not in sentence_terms for t in terms):
        return True
    if TARGET in claim.own_terms and TARGET not in terms | table.title_terms:
        return True
    return (
        _has_name_conflict(claim, table, cell)
        or has_period_conflict(claim, terms)
        or has_measure_conflict(claim, terms)
    )


def _has_name_conflict(claim: Claim, table: TableIndex, cell: Cell) -> bool:
    """Whether the sentence has a longer name than the row, as "West Virginia" for Virginia."""
    pairs = (name for name in claim.names if len(name) == 2 and not get_category(name[1]))
    return any(
        last in table.rows.terms[cell.row]
        and first not in table.get_cell_terms(cell) | table.title_terms
        for first, last in pairs
    )


def has_period_conflict(claim: Claim, terms: frozenset[str]) -> bool:
    named = _group_by_category(claim.sentence_terms)
    return any(
        category in PERIOD_CATEGORIES and category in named and named[category].isdisjoint(terms)
        for category in _group_by_category(terms)
    )


def has_measure_conflict(claim: Claim, terms: frozenset[str]) -> bool:
    """Whether the claim names another measure, statistic or currency than `terms` do."""
    named = _group_by_category(claim.sentence_terms)
    return any(
        (named[category] & claim.own_terms or named[category]).isdisjoint(terms)
        for category in _group_by_category(terms)
        if category not in PERIOD_CATEGORIES and category in named
    )


def has_trend_conflict(claim: Claim, table: TableIndex, high: Cell, low: Cell) -> bool:
    """Whether the figure is a rise and the later cell is the lower one, or the reverse."""
    if not claim.figure.is_signed or _COMPARATIVE.search(claim.excerpt):
        return False
    high_period, low_period = (get_period_key(table.get_cell_terms(cell)) for cell in (high, low))
    if len(high_period) != len(low_period) or high_period == low_period:
        return False
    return (high_period > low_period) == (claim.figure.value < 0)


@lru_cache(maxsize=256)
def _group_by_category(terms: frozenset[str]) -> Mapping[str, set[str]]:
    groups: dict[str, set[str]] = {}
    for term in terms:
        if category := get_category(term):
            groups.setdefault(category, set()).add(term)
    return groups


def has_unit_conflict(figure: Figure, table: TableIndex, cell: Cell) -> bool:
    """Whether the figure is a change and the cell a level, or money and the cell a percentage."""
    terms = table.get_cell_terms(cell)
    if figure.unit is Unit.MONEY and PERCENT in terms:
        return True
    is_absolute_change = figure.is_change and not figure.is_percentage
    return (
        is_absolute_change
        and _DECREASE_TERMS.isdisjoint(terms)
        and CHANGE not in terms | table.title_terms
    )


def has_sign_conflict(figure: Figure, table: TableIndex, cell: Cell, value: Decimal) -> bool:
    if value < 0:
        return figure.value >= 0 and (figure.is_signed or figure.unit is Unit.MONEY)
    return figure.value < 0 and _DECREASE_TERMS.isdisjoint(table.get_cell_terms(cell))

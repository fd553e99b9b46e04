"""Explains a figure as a calculation on the cells that its sentence is most likely about."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import combinations
from math import prod
from typing import NamedTuple

from threadcite.report.tracing.comparison import Comparison
from threadcite.report.tracing.conflicts import (
    has_measure_conflict,
    has_trend_conflict,
    has_unit_conflict,
)
from threadcite.report.tracing.numbers import Unit
from threadcite.report.tracing.operations import (
    POSSIBLE,
    Operation,
    classify_wording,
    select_operations,
)
from threadcite.report.tracing.tables import Cell
from threadcite.report.tracing.terms import CHANGE, PERCENT, extract_terms

MAX_ROWS, MAX_COLUMNS = 6, 4
MIN_LISTED_ADDENDS = 3  # Shorter sums are found among the pairs.
FLATTENING = 0.7  # A sentence about two rows or columns divides its probability between them.
# An anchor is a cell that a nearby figure states.
ANCHOR_ROW_WEIGHT, ANCHOR_COLUMN_WEIGHT = 0.6, 0.2
ANCHORED_PAIR_FACTOR = 10
UNNAMED_OPERAND_WEIGHT = 0.15  # A share's total and a change's baseline are often not named.
# By the figure's number of digits, since a short one is more often met by chance.
MIN_WEIGHTS = frozendict({1: 0.08, 2: 0.015, 3: 0.002})
MIN_WEIGHT = 0.001
MIN_OPERAND_WEIGHT = 0.002
MAX_RIVAL_RATIO = 0.3  # The weight of other calculations with the same result.
MIN_STATED_PROBABILITY = 0.2  # Of a column that has the figure's value, to rule out a derivation.
MIN_SUBJECT_PROBABILITY = 0.9  # Of a row, to rule out an aggregate of all rows.

_NON_ADDITIVE_TERMS = frozenset(extract_terms("percent rate ratio index average median"))


class Derivation(NamedTuple):
    cells: Sequence[Cell]
    template: str  # `{0}` is the value of `cells[0]`. `{sum}` and `{count}` are of `column`.
    weight: float  # How likely its operands and its operation are.
    column: int | None = None  # All cells of this column are operands too.


class _Operand(NamedTuple):
    value: Decimal  # In the figure's unit.
    cell: Cell


class DerivationSearch:
    def __init__(self, comparison: Comparison, anchors: Sequence[Cell]) -> None:
        """`anchors` are the cells that nearby figures state."""
        self.table = comparison.table
        self._comparison = comparison
        self._claim = comparison.claim
        self._figure = comparison.claim.figure
        self._anchors = anchors
        self._wording = classify_wording(self._claim)
        self._rows = self._compute_row_weights()
        self._columns = self._compute_column_weights()
        # Every calculation that gives the figure, however unlikely.
        self.candidates = list(self._iter_pair_derivations())
        if not self._figure.is_change and self._figure.unit not in (Unit.POINTS, Unit.TIMES):
            for column in self._columns:
                self.candidates += self._iter_aggregates(column)
                if not self._figure.is_percentage:
                    self.candidates += self._iter_listed_sums(column)

    def find_derivation(self) -> Derivation | None:
        """The candidate that is likely, and has no rival."""
        if not self.candidates:
            return None
        best = max(self.candidates, key=lambda derivation: derivation.weight)
        operands = self._get_operands(best)
        rivals = sum(d.weight for d in self.candidates if self._get_operands(d) != operands)
        is_likely = best.weight >= MIN_WEIGHTS.get(self._figure.digit_count, MIN_WEIGHT)
        if not is_likely or rivals > MAX_RIVAL_RATIO * best.weight:
            return None
        return None if self._is_probably_stated(best) or self._has_conflict(best) else best

    def _compute_row_weights(self) -> dict[int, float]:
        rows = _select_likeliest(self._comparison.rows, MAX_ROWS)
        if self._figure.is_change or self._figure.unit is Unit.TIMES:
            baseline = self.table.rows.find_adjacent_period(next(iter(rows)), self._comparison.rows)
            if baseline is not None:
                rows[baseline] = max(rows.get(baseline, 0), UNNAMED_OPERAND_WEIGHT)
        for row, _ in self._anchors:
            rows[row] = max(rows.get(row, 0), ANCHOR_ROW_WEIGHT)
        if (total := self.table.rows.total_index) is not None:
            rows[total] = max(rows.get(total, 0), UNNAMED_OPERAND_WEIGHT)
        return rows

    def _compute_column_weights(self) -> dict[int, float]:
        columns = _select_likeliest(self._comparison.operand_columns, MAX_COLUMNS)
        for column in sorted({cell.column for cell in self._anchors}):
            columns[column] = columns.get(column, 0) + ANCHOR_COLUMN_WEIGHT
        if (position := self.table.columns.total_index) is not None:
            total = self.table.value_columns[position]
            columns[total] = max(columns.get(total, 0), UNNAMED_OPERAND_WEIGHT)
        return columns

    def _is_probably_stated(self, derivation: Derivation) -> bool:
        """Whether a cell near the operands has the figure's value, so that it may be quoted."""
        if derivation.cells and all(cell in self._anchors for cell in derivation.cells):
            return False
        rows, comparison = {cell.row for cell in derivation.cells}, self._comparison
        return any(
            cell.row in rows or comparison.columns[cell.column] > MIN_STATED_PROBABILITY
            for cell in comparison.value_matches
            if not has_unit_conflict(self._figure, self.table, cell)
        )

    def _has_conflict(self, derivation: Derivation) -> bool:
        claim, table, cells = self._claim, self.table, derivation.cells
        if derivation.column is not None:
            return has_measure_conflict(claim, table.get_column_terms(derivation.column))
        # An operand itself is stated, not derived. Only a doubling equals its lower operand.
        operands = cells[:1] if self._figure.is_change else cells
        if any(self._figure.matches_magnitude(table.values[c][r]) for r, c in operands):
            return True
        if cells[0].column == cells[1].column and has_measure_conflict(
            claim, table.get_cell_terms(cells[0]) | table.get_cell_terms(cells[1])
        ):
            return True
        return has_trend_conflict(claim, table, cells[0], cells[1])

    def _get_operands(self, derivation: Derivation) -> set[Decimal | None]:
        operands = set(map(self.table.get_value, derivation.cells))
        if derivation.column is not None:
            operands.add(self.table.sum_column(derivation.column))
        return operands

    def _get_scale(self, column: int) -> int:
        """Converts the column's values to the figure's unit."""
        return 100 if self._figure.is_percentage and self.table.has_fractions(column) else 1

    def _iter_pairs(self) -> Iterator[tuple[_Operand, _Operand]]:
        """Two non-zero cells of one column or of one row. The first has the higher value."""
        by_column: dict[int, list[_Operand]] = {column: [] for column in self._columns}
        by_row: dict[int, list[_Operand]] = {row: [] for row in self._rows}
        for column, column_weight in self._columns.items():
            values, scale = self.table.values[column], self._get_scale(column)
            for row, row_weight in self._rows.items():
                if row_weight * column_weight > MIN_OPERAND_WEIGHT and (value := values.get(row)):
                    operand = _Operand(value * scale, Cell(row, column))
                    by_column[column].append(operand)
                    by_row[row].append(operand)
        for operands in (*by_column.values(), *by_row.values()):
            yield from combinations(sorted(operands, reverse=True), 2)

    def _iter_pair_derivations(self) -> Iterator[Derivation]:
        figure = self._figure
        operations = select_operations(figure, self._wording)
        minimum, maximum = (abs(figure.value) + d for d in (-figure.tolerance, figure.tolerance))
        for (high, high_cell), (low, low_cell) in self._iter_pairs():
            for operation in operations:
                formula = operation.formula
                value = formula.compute(high, low)
                if not (minimum <= abs(value) <= maximum and value) or value < 0 <= figure.value:
                    continue
                if prior := self._compute_prior(operation, high_cell, low_cell):
                    negated = formula.negated_template if figure.has_minus_sign else None
                    weight = prior * self._compute_pair_weight(high_cell, low_cell)
                    yield Derivation((high_cell, low_cell), negated or formula.template, weight)

    def _compute_pair_weight(self, first: Cell, second: Cell) -> float:
        rows, columns = {first.row, second.row}, {first.column, second.column}
        return prod(self._rows[row] for row in rows) * prod(self._columns[c] for c in columns)

    def _compute_prior(self, operation: Operation, high: Cell, low: Cell) -> float:
        first, second = self.table.get_cell_terms(high), self.table.get_cell_terms(low)
        if (PERCENT in first) != (PERCENT in second) or CHANGE in first & second:
            return 0
        terms = self._claim.sentence_terms
        are_named = (first - second) & terms and (second - first) & terms
        is_anchored = high in self._anchors and low in self._anchors
        if operation.needs_names and not (are_named or is_anchored):
            return 0
        if operation.needs_one_row and high.row != low.row:
            return 0
        prior = operation.rate_weight if self.table.is_rate(high) else operation.amount_weight
        return prior * ANCHORED_PAIR_FACTOR if is_anchored else prior

    def _iter_listed_sums(self, column: int) -> Iterator[Derivation]:
        """Of the likeliest rows, as in "North, East and West together"."""
        values, total, cells = self.table.values[column], Decimal(), []
        for row, weight in self._rows.items():
            if row not in values or self.table.rows.is_total(row):
                continue
            total += values[row]
            cells.append(Cell(row, column))
            if (
                len(cells) >= MIN_LISTED_ADDENDS
                and self._figure.matches_magnitude(total)
                and all(self.table.rows.is_named(c.row, self._claim.sentence_terms) for c in cells)
            ):
                template = " + ".join(f"{{{index}}}" for index in range(len(cells)))
                yield Derivation(sorted(cells), template, self._columns[column] * weight)

    def _iter_aggregates(self, column: int) -> Iterator[Derivation]:
        """The column's sum and average, and a row's share of the sum."""
        figure, table = self._figure, self.table
        values, total = table.values[column], table.sum_column(column)
        if (
            not table.is_complete
            or table.rows.total_index is not None
            or len(values) < 2
            or not total
        ):
            return
        weight = self._columns[column] * POSSIBLE
        is_rate = table.is_named_percent(column) or table.has_fractions(column)
        if figure.is_percentage and not is_rate:
            yield from self._iter_shares(column, weight)
        elif not self._is_about_one_row() and (total > 0) == (figure.value > 0):
            average = total * self._get_scale(column) / len(values)
            if self._wording.is_average and figure.matches_magnitude(average):
                yield Derivation((), "({sum}) / {count}", weight, column)
            if not figure.is_percentage and figure.matches_magnitude(total):
                yield Derivation((), "{sum}", weight, column)

    def _iter_shares(self, column: int, weight: float) -> Iterator[Derivation]:
        """The sum is not named, so only a row that is named can be its share."""
        table, total = self.table, self.table.sum_column(column)
        for row, row_weight in self._rows.items():
            cell, value = Cell(row, column), table.values[column].get(row)
            if (
                value
                and self._figure.matches_magnitude(100 * value / total)
                and table.rows.is_named(row, self._claim.weights)
                and _NON_ADDITIVE_TERMS.isdisjoint(table.get_cell_terms(cell))
            ):
                yield Derivation([cell], "{0} / ({sum})", weight * row_weight, column)

    def _is_about_one_row(self) -> bool:
        rows = self._comparison.rows
        row = max(rows, key=rows.__getitem__)
        is_named = self.table.rows.is_named(row, self._claim.own_terms)
        return is_named and rows[row] >= MIN_SUBJECT_PROBABILITY


def _select_likeliest(probabilities: Mapping[int, float], count: int) -> dict[int, float]:
    indexes = heapq.nlargest(count, probabilities, key=probabilities.__getitem__)
    return {index: probabilities[index] ** FLATTENING for index in indexes}

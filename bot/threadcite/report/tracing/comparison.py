"""One claim against one result: which cells have its value, and which it is likely to be about."""

from collections.abc import Callable, Iterator
from functools import cached_property

from threadcite.report.tracing.claims import Claim
from threadcite.report.tracing.conflicts import has_sign_conflict
from threadcite.report.tracing.tables import Cell, TableIndex
from threadcite.report.tracing.terms import extract_terms

MAX_NEIGHBOUR_CELLS = 2  # A neighbouring figure that more cells have is no evidence.

_SCALE_TERMS = frozendict(zip((3, 6, 9), extract_terms("thousand million billion"), strict=True))
_RATIO_TERMS = frozenset(extract_terms("rate ratio margin change"))


class Comparison:
    def __init__(self, claim: Claim, table: TableIndex) -> None:
        self.claim = claim
        self.table = table
        self.value_matches = list(self._iter_value_matches())

    @cached_property
    def neighbour_cells(self) -> list[list[Cell]]:
        """For each other figure of the sentence, the few cells that have its value."""
        matches = (self.table.find_cells(abs(f.value), f.tolerance) for f in self.claim.neighbours)
        return [cells for cells in matches if 0 < len(cells) <= MAX_NEIGHBOUR_CELLS]

    @cached_property
    def corroborated_rows(self) -> set[int]:
        """A figure in another column suggests the same row. One in the same column does not."""
        columns = {cell.column for cell in self.value_matches} or {self._best_column}
        others = (c for c in self.neighbour_cells if columns.isdisjoint(x.column for x in c))
        return {cell.row for cells in others for cell in cells}

    @cached_property
    def rows(self) -> dict[int, float]:
        """The probability that the claim is about each row."""
        required = (cell.row for cell in self.value_matches)
        corroborated = self.corroborated_rows
        return self.table.rows.compute_probabilities(
            self.claim.weights, (*required, *corroborated), corroborated.__contains__
        )

    @cached_property
    def columns(self) -> dict[int, float]:
        """The probability that the figure is a value of each column."""
        return self._score_columns(self.is_similar_to_column)

    @cached_property
    def operand_columns(self) -> dict[int, float]:
        """By wording alone, since a derived figure need not resemble its operands."""
        return self._score_columns(lambda _: False)

    @property
    def best_cell(self) -> Cell:
        return Cell(max(self.rows, key=self.rows.__getitem__), self._best_column)

    @property
    def _best_column(self) -> int:
        return max(self.columns, key=self.columns.__getitem__)

    def get_probability(self, cell: Cell) -> float:
        return self.rows.get(cell.row, 0) * self.columns.get(cell.column, 0)

    def is_similar_to_column(self, position: int) -> bool:
        """Whether the figure has the unit and the magnitude of the column at `position`."""
        figure, table = self.claim.figure, self.table
        column, magnitude = table.value_columns[position], abs(figure.value)
        if not figure.is_percentage:
            return not table.is_named_percent(column) and table.is_in_range(column, magnitude)
        return table.is_in_range(
            column, magnitude / 100 if table.has_fractions(column) else magnitude
        )

    def _score_columns(self, is_corroborated: Callable[[int], bool]) -> dict[int, float]:
        table, weights = self.table, self.claim.weights
        required = (table.column_positions[cell.column] for cell in self.value_matches)
        by_position = table.columns.compute_probabilities(weights, required, is_corroborated)
        return {table.value_columns[position]: p for position, p in by_position.items()}

    def _iter_value_matches(self) -> Iterator[Cell]:
        figure, table = self.claim.figure, self.table
        # A cell is in units of 10 ** exponent.
        exponents = (0, 2) if figure.is_percentage else (0, 3, 6, 9) if figure.is_scaled else (0,)
        magnitude, tolerance = abs(figure.value), figure.tolerance
        if figure.is_scaled:
            tolerance = min(tolerance, magnitude / 10)  # 1,500,000 does not back "$2M".
        for exponent in exponents:
            for cell in table.find_cells(magnitude.scaleb(-exponent), tolerance.scaleb(-exponent)):
                value = table.values[cell.column][cell.row]
                if self._has_scale(cell, exponent) and not has_sign_conflict(
                    figure, table, cell, value
                ):
                    yield cell

    def _has_scale(self, cell: Cell, exponent: int) -> bool:
        table, column = self.table, cell.column
        if not self.claim.figure.is_percentage:
            return (
                not exponent
                or _SCALE_TERMS[exponent] in table.get_cell_terms(cell) | table.title_terms
            )
        if table.is_named_percent(column):
            return not exponent or table.has_fractions(column)
        if exponent:
            return table.has_fractions(column) or bool(
                _RATIO_TERMS & table.get_column_terms(column)
            )
        return not table.has_fractions(column) or not table.get_value(cell)

"""Decides which cell a figure states."""

import re
from collections.abc import Iterator

from threadcite.report.tracing.comparison import Comparison
from threadcite.report.tracing.conflicts import has_subject_conflict, has_unit_conflict
from threadcite.report.tracing.numbers import Unit, has_decimals
from threadcite.report.tracing.tables import Cell
from threadcite.report.tracing.terms import extract_terms, is_period

# A cell with the figure's value is accepted if its row is likely, or much likelier than chance.
MIN_ROW_PROBABILITY = 0.7
MIN_ROW_LIFT = 7
MIN_ROW_RATIO = 0.15  # To the likeliest row.
MIN_COLUMN_RATIO = 0.04  # To the likeliest column.
MIN_WINNER_SHARE = 0.85  # Among all cells that have the value.
# A short, rounded figure is often met by chance, so it needs a clearer winner.
MIN_COARSE_SHARE = 0.97
MIN_COARSE_PROBABILITY = 0.5
MIN_NAME_WEIGHT = 0.7
MIN_REPEATED_RATIO = 0.5  # To the accepted row.
MAX_UNNAMED_PERIODS = 3  # "Rose from 40 to 60" need not name its periods.

_PHASE_TERMS = frozenset(extract_terms("before after"))
_MAXIMUM = re.compile(
    r"(?i)\b(?:best|top|highest|largest|biggest|peak\w*|maximum|most|leads?|led|rang\w+)\b"
)
_MINIMUM = re.compile(r"(?i)\b(?:worst|bottom|lowest|smallest|minimum|least|fewest|rang\w+)\b")


def find_stated_cell(comparison: Comparison) -> Cell | None:
    cells = [cell for cell in comparison.value_matches if _is_plausible(comparison, cell)]
    if not cells:
        return None
    best = max(cells, key=comparison.get_probability)
    probability = comparison.get_probability(best)
    rivals = sum(map(comparison.get_probability, _iter_rivals(comparison, best)))
    share = probability / (probability + rivals)
    if not _is_coarse(comparison, best):
        return best if share >= MIN_WINNER_SHARE else None
    column_terms = comparison.table.get_column_terms(best.column)
    is_named = column_terms and column_terms <= comparison.claim.sentence_terms
    column_probability = 1 if is_named else comparison.columns[best.column]
    is_likely = (
        _sum_equivalent_rows(comparison, best) * column_probability >= MIN_COARSE_PROBABILITY
    )
    return best if is_likely and share >= MIN_COARSE_SHARE else None


def _is_coarse(comparison: Comparison, cell: Cell) -> bool:
    """Whether the figure is short and rounded, so that many values could be its source."""
    figure = comparison.claim.figure
    value = comparison.table.values[cell.column][cell.row]
    digits = (number.normalize().as_tuple().digits for number in (value, figure.value))
    return figure.is_short and len(set(digits)) > 1


def _iter_rivals(comparison: Comparison, best: Cell) -> Iterator[Cell]:
    """The other cells with the figure's value that would give it another meaning."""
    for cell in comparison.value_matches:
        if cell.column == best.column:
            if cell.row != best.row and not _is_repeated(comparison, best):
                yield cell
        elif cell.row != best.row or not _is_restatement(comparison, best, cell):
            yield cell


def _is_repeated(comparison: Comparison, cell: Cell) -> bool:
    """Whether all likely rows have the cell's value, as in "1,000 in both months"."""
    values = comparison.table.values[cell.column]
    floor = comparison.rows[cell.row] * MIN_REPEATED_RATIO
    likely_rows = (row for row, probability in comparison.rows.items() if probability >= floor)
    return all(values.get(row) == values[cell.row] for row in likely_rows)


def _is_restatement(comparison: Comparison, cell: Cell, other: Cell) -> bool:
    """Whether two columns give one quantity, as `rate` and `rate_pct` do."""
    first, second = (comparison.table.get_column_terms(c.column) for c in (cell, other))
    return first <= second or second <= first


def _is_plausible(comparison: Comparison, cell: Cell) -> bool:
    claim, table = comparison.claim, comparison.table
    if has_subject_conflict(claim, table, cell) or has_unit_conflict(claim.figure, table, cell):
        return False
    if "respectively" in claim.excerpt and _is_out_of_order(comparison, cell):
        return False
    return _is_plausible_column(comparison, cell) and _is_plausible_row(comparison, cell)


def _is_out_of_order(comparison: Comparison, cell: Cell) -> bool:
    """Whether two figures of one column are in another order than the names of their rows."""
    claim, table = comparison.claim, comparison.table
    terms = extract_terms(claim.excerpt)
    for neighbour in claim.neighbours:
        cells = table.find_cells(abs(neighbour.value), neighbour.tolerance)
        if neighbour.is_percentage and table.has_fractions(cell.column):
            cells = table.find_cells(abs(neighbour.value) / 100, neighbour.tolerance / 100)
        rows = [row for row, column in cells if column == cell.column]
        if len(rows) == 1:
            own, other = table.rows.terms[cell.row], table.rows.terms[rows[0]]
            is_own = [term in own for term in terms if (term in own) != (term in other)]
            if len(set(is_own)) == 2 and is_own[0] != (claim.figure.start < neighbour.start):
                return True
    return False


def _is_plausible_column(comparison: Comparison, cell: Cell) -> bool:
    claim, table, columns = comparison.claim, comparison.table, comparison.columns
    figure = claim.figure
    # If a percentage is in a column of percentages, no column of amounts is its rival.
    rates = {c for c in columns if table.is_named_percent(c) or table.has_fractions(c)}
    rivals = rates if figure.is_percentage and cell.column in rates else columns
    if columns[cell.column] < MIN_COLUMN_RATIO * max(columns[column] for column in rivals):
        return False
    if figure.unit is not Unit.NONE or figure.is_scaled:
        return True
    position = table.column_positions[cell.column]
    if figure.is_short and not table.columns.is_named(position, claim.weights):
        return False
    is_named = not claim.own_terms.isdisjoint(table.get_column_terms(cell.column))
    return is_named or not _is_other_column_named(comparison, cell.row)


def _is_other_column_named(comparison: Comparison, row: int) -> bool:
    """Whether the figure's own clause has the full name of a column that could hold it."""
    claim, table = comparison.claim, comparison.table
    for column in comparison.columns:
        terms, value = table.get_column_terms(column), table.get_value(Cell(row, column))
        is_count = value is not None and not has_decimals(value)
        if (
            terms
            and terms <= claim.own_terms
            and not (is_count and has_decimals(claim.figure.value))
        ):
            return True
    return False


def _is_plausible_row(comparison: Comparison, cell: Cell) -> bool:
    claim, axis, rows = comparison.claim, comparison.table.rows, comparison.rows
    if rows[cell.row] >= MIN_ROW_PROBABILITY:
        return True
    if not claim.figure.is_short and (
        not axis.has_distinct_labels
        or axis.is_only_named(cell.row, claim.sentence_terms)
        or _is_nearest_name(comparison, cell.row)
    ):
        return True
    if _is_other_row_named(comparison, cell):
        return False
    probability = _sum_equivalent_rows(comparison, cell)
    if probability >= MIN_ROW_PROBABILITY:
        return True
    if probability < MIN_ROW_RATIO * max(rows.values()):
        return False
    if probability * (len(axis.terms) - 1) >= MIN_ROW_LIFT * (1 - probability):
        return True
    return "respectively" in claim.excerpt and axis.is_named(cell.row, claim.own_terms)


def _is_nearest_name(comparison: Comparison, row: int) -> bool:
    """Whether the sentence has the row's whole name, nearer to the figure than any other row's."""
    weights, axis = comparison.claim.weights, comparison.table.rows
    name = frozenset(filter(axis.is_distinctive, axis.terms[row]))
    weight = min((weights.get(term, 0) for term in name), default=0)
    if weight < MIN_NAME_WEIGHT or not axis.is_only_named(row, name):
        return False
    return all(w < weight for t, w in weights.items() if t not in name and axis.is_distinctive(t))


def _is_other_row_named(comparison: Comparison, cell: Cell) -> bool:
    """Whether the figure's own clause names only the likeliest row, which has another value."""
    axis, terms = comparison.table.rows, comparison.claim.own_terms
    row, values = comparison.best_cell.row, comparison.table.values[cell.column]
    return (
        values.get(row) != values[cell.row]
        and axis.is_only_named(row, terms)
        and not axis.is_named(cell.row, terms)
    )


def _sum_equivalent_rows(comparison: Comparison, cell: Cell) -> float:
    """The probability of the rows that the claim could be about without being wrong."""
    values = comparison.table.values[cell.column]
    rows = {row for row in comparison.rows if values.get(row) == values[cell.row]}
    rows |= _find_outranked_rows(comparison, cell) or _find_series_rows(comparison, cell)
    return sum(comparison.rows[row] for row in rows)


def _find_outranked_rows(comparison: Comparison, cell: Cell) -> set[int]:
    """In "the top region", the rows among which `cell` is the extreme."""
    claim, axis = comparison.claim, comparison.table.rows
    selectors = [
        f for f, words in ((max, _MAXIMUM), (min, _MINIMUM)) if words.search(claim.excerpt)
    ]
    if not selectors:
        return set()
    values = comparison.table.values[cell.column]
    named = frozenset(filter(axis.is_distinctive, claim.sentence_terms))
    subject = axis.terms[cell.row] & named
    peers = {row for row in comparison.rows if row in values and axis.terms[row] & named == subject}
    extremes = (select(values[row] for row in peers) for select in selectors)
    return peers if values[cell.row] in extremes else set()


def _find_series_rows(comparison: Comparison, cell: Cell) -> set[int]:
    """In "rose from 40 to 60", the rows that differ from that of `cell` only in their period."""
    claim, axis = comparison.claim, comparison.table.rows
    if not claim.neighbours or any(
        is_period(t) and axis.is_distinctive(t) for t in claim.own_terms
    ):
        return set()
    labels = axis.terms[cell.row]
    series = {row for row in comparison.rows if all(map(_is_period, axis.terms[row] ^ labels))}
    neighbours = (other for cells in comparison.neighbour_cells for other in cells)
    has_neighbour = any(
        other.column == cell.column and other.row != cell.row and other.row in series
        for other in neighbours
    )
    return series if has_neighbour or len(series) <= MAX_UNNAMED_PERIODS else set()


def _is_period(term: str) -> bool:
    return is_period(term) or term in _PHASE_TERMS

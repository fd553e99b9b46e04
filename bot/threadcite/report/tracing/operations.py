"""The calculations on two cells that a claim's unit and wording allow."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import NamedTuple

from threadcite.report.tracing.claims import Claim
from threadcite.report.tracing.numbers import Figure, Unit

# Prior weights of an operation.
LIKELY, POSSIBLE, UNLIKELY = 1.0, 0.3, 0.1

_COMPARISON = re.compile(
    r"\b(?:differ\w*|gap|chang\w+|than|more|less|fewer|higher|lower|increas\w+|decreas\w+"
    r"|ris\w+|rose|drop\w*|declin\w+|gr[eo]w\w*|fell|fall\w*|up|down|gain\w*|slow\w*|fast\w+"
    r"|improv\w+|sav\w+|cut|additional|extra|margin|net)\b"
)
_AVERAGE = re.compile(r"\b(?:averag\w+|mean|avg)\b")
_QUOTIENT = re.compile(r"\b(?:per|ratio|each|averag\w+)\b")


class Formula(NamedTuple):
    template: str  # `{0}` is the higher operand and `{1}` the lower one.
    compute: Callable[[Decimal, Decimal], Decimal]
    negated_template: str | None = None  # For a figure that is written with a minus sign.


DIFFERENCE = Formula("{0} − {1}", lambda high, low: high - low, "{1} − {0}")
SUM = Formula("{0} + {1}", lambda high, low: high + low)
AVERAGE = Formula("({0} + {1}) / 2", lambda high, low: (high + low) / 2)
RATIO = Formula("{0} / {1}", lambda high, low: high / low)
INVERSE_RATIO = Formula("{1} / {0}", lambda high, low: low / high)
SHARE = Formula("{1} / {0}", lambda high, low: 100 * low / high)
INCREASE = Formula("({0} − {1}) / {1}", lambda high, low: 100 * (high - low) / low)
DECREASE = Formula(
    "({0} − {1}) / {0}", lambda high, low: 100 * (high - low) / high, "({1} − {0}) / {0}"
)


class Operation(NamedTuple):
    formula: Formula
    amount_weight: float  # If the operands are amounts.
    rate_weight: float  # If they are percentages.
    needs_names: bool = False  # The sentence must name both operands.
    needs_one_row: bool = False


class Wording(NamedTuple):
    is_comparison: bool
    is_average: bool
    is_quotient: bool


def classify_wording(claim: Claim) -> Wording:
    figure, text = claim.figure, f"{claim.sentence.labels} {claim.excerpt}".lower()
    return Wording(
        figure.is_change or figure.unit is Unit.POINTS or bool(_COMPARISON.search(text)),
        bool(_AVERAGE.search(text)),
        bool(_QUOTIENT.search(text)),
    )


def select_operations(figure: Figure, wording: Wording) -> list[Operation]:
    match figure.unit:
        case Unit.TIMES:
            return [Operation(RATIO, LIKELY, LIKELY)]
        case Unit.POINTS:
            return [Operation(DIFFERENCE, UNLIKELY, LIKELY)]
        case Unit.PERCENT:
            return list(_iter_percent_operations(figure, wording))
        case _:
            return list(_iter_amount_operations(figure, wording))


def _iter_percent_operations(figure: Figure, wording: Wording) -> Iterator[Operation]:
    if wording.is_comparison:
        if figure.value < 0 or not figure.is_signed:
            weight = LIKELY if figure.is_signed else UNLIKELY
            yield Operation(DECREASE, weight, weight * figure.is_change)
        if figure.value >= 0:
            weight = LIKELY if figure.is_change else POSSIBLE
            yield Operation(INCREASE, weight, weight * figure.is_change)
    if figure.is_change:
        yield Operation(DIFFERENCE, 0, POSSIBLE)
    else:
        yield Operation(SHARE, LIKELY, 0)
        yield Operation(SUM, 0, POSSIBLE, needs_names=True)


def _iter_amount_operations(figure: Figure, wording: Wording) -> Iterator[Operation]:
    if wording.is_comparison:
        yield Operation(DIFFERENCE, LIKELY, LIKELY)
    if figure.is_change:
        return
    yield Operation(SUM, POSSIBLE, POSSIBLE, needs_names=figure.is_short)
    if wording.is_average:
        yield Operation(AVERAGE, POSSIBLE, POSSIBLE, needs_names=True)
    if wording.is_quotient:
        yield Operation(RATIO, POSSIBLE, POSSIBLE, needs_one_row=True)
        yield Operation(INVERSE_RATIO, UNLIKELY, UNLIKELY, needs_one_row=True)

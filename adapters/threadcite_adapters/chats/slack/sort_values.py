"""Numeric sort values for a table column, in whichever locale its numbers are written."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import lru_cache

_SPACES = " \u00a0\u2009\u202f"
_CURRENCY = "[$¢-¥฿\u20a0-\u20cf]"
_QUANTITY = re.compile(
    rf"(?P<sign>[-−+]?)"
    rf"(?P<prefix>[A-Z]{{3}}\s|(?:[A-Z]{{0,2}}{_CURRENCY}|(?:kr|Fr|Rp|Rs)\.?)\s?)?"
    rf"(?P<inner_sign>[-−]?)"
    rf"(?P<digits>\d(?:[\d.,'’٫٬{_SPACES}]*\d)?)"
    rf"(?P<suffix>(?:\s?(?:{_CURRENCY}|[%‰٪]|[^\W\d_]{{1,4}}\.?)){{0,2}})"
)
_LETTER = re.compile(r"[^\W\d_]")
_DIGIT = re.compile(r"\d")
_NON_DIGIT = re.compile(r"\D")


def _compile_format(decimal_separator: str, group_separators: str) -> re.Pattern[str]:
    separator = f"[{group_separators}{_SPACES}'’]"
    thousands = rf"\d{{1,3}}(?:{separator}\d{{3}})+"
    lakhs = rf"\d{{1,2}}(?:{separator}\d{{2}})+{separator}\d{{3}}"
    return re.compile(rf"(0|(?!0)(?:{thousands}|{lakhs}|\d+))(?:[{decimal_separator}](\d+))?")


_FORMATS = (_compile_format(".", ","), _compile_format(",", "."), _compile_format("٫", "٬"))


def has_quantities(texts: Sequence[str]) -> bool:
    """Whether most of a text column is formatted numbers, which would sort wrongly as text."""
    with_digits = [text for text in texts if _DIGIT.search(text)]
    return (
        2 * len(with_digits) > len(texts)
        and all(map(_QUANTITY.fullmatch, with_digits))
        and not all(map(str.isdigit, with_digits))  # Codes such as 007.
    )


def parse_sort_values(texts: Sequence[str]) -> list[Decimal] | None:
    """None unless a format fits all `texts`, and every format that does gives the same order.

    "1.250" is 1.25 or 1250. Next to "0.5" it is 1.25, and next to "980" it is ambiguous.
    """
    quantities = list(filter(None, map(_parse_quantity, texts)))
    # Letters can be a magnitude, as in 900K and 1.5M, so they must be the same in every cell.
    if len(quantities) < len(texts) or len({unit for unit, _ in quantities}) > 1:
        return None
    columns = [
        [values[index] for _, values in quantities if index in values]
        for index in range(len(_FORMATS))
    ]
    candidates = [column for column in columns if column and len(column) == len(texts)]
    if not candidates:
        return None
    first, *others = candidates
    has_same_order = all(v == first or _rank_values(v) == _rank_values(first) for v in others)
    return first if has_same_order else None


@lru_cache(8192)  # Splitting a table parses the same cells several times.
def _parse_quantity(text: str) -> tuple[str, Mapping[int, Decimal]] | None:
    """The letters of `text`, and its value by the index of each format that matches."""
    if not (quantity := _QUANTITY.fullmatch(text)):
        return None
    sign = (quantity["sign"] + quantity["inner_sign"]).replace("−", "-")
    if len(sign) > 1:
        return None
    values = {
        index: Decimal(f"{sign}{_NON_DIGIT.sub('', number[1])}.{number[2] or ''}")
        for index, pattern in enumerate(_FORMATS)
        if (number := pattern.fullmatch(quantity["digits"]))
    }
    return "".join(_LETTER.findall(text)), values


def _rank_values(values: Sequence[Decimal]) -> list[int]:
    ranks = {value: rank for rank, value in enumerate(sorted(set(values)))}
    return [ranks[value] for value in values]

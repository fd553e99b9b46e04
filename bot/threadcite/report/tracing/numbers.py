"""Extracts figures from text, with their unit, scale, sign and precision."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import Enum, auto
from typing import NamedTuple

from threadcite.report.tracing.terms import MONTH_PATTERN

MIN_SHORT_TOLERANCE = Decimal("0.005")  # 0.059 has two digits, but is precise.
MAX_SHORT_DIGITS = 2
MAX_DIGITS = 24  # Within what Decimal's default precision adds exactly.

_SCALE_WORDS = {
    3: "k thousand thousands tsd tausend mil mille тыс 千 천",
    4: "万 萬 만",
    6: "M MM mn mln million millions millionen mio millón millones milhão milhões млн 百万",
    7: "千万",
    8: "億 亿 억",
    9: "B bn bln billion billions mrd milliarde milliarden milliard milliards Md"
    " bilhão bilhões млрд",
    12: "T tn trillion trillions 兆",
}
_EXPONENTS = {
    form: exponent
    for exponent, words in _SCALE_WORDS.items()
    for word in words.split()
    for form in (word, word.title(), word.upper())
} | {"mil millones": 9}
_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩]|USD|EUR|GBP|CHF)"
_MINUS = "-−‐‑‒﹣－"
_FIGURE = re.compile(
    rf"(?=[{_MINUS}+▲△$€£¥₹₩A-Z0-9])"  # Rejects most offsets with one test.
    rf"(?P<sign>[{_MINUS}+▲△])?(?P<currency>{_CURRENCY}\s?)?(?P<inner_sign>[{_MINUS}])?"
    r"(?P<myriads>(?:[0-9][0-9,]{0,6}[兆億万](?=[0-9])){0,3})"  # As in 1億2,000万.
    r"(?P<digits>[0-9]{1,3}(?:[ '’\u00a0\u202f][0-9]{3}(?![0-9]))++(?:[.,][0-9]++)?"
    r"|[0-9]++(?:[.,][0-9]++)*+)"
    rf"(?:\s?(?P<scale>{'|'.join(sorted(_EXPONENTS, key=len, reverse=True))})(?![A-Za-zÀ-ÿ]))?"
    r"(?:[\s-]?(?P<points>(?i:percent(?:age)?[ -]points?|pp|pts?|Prozentpunkten?)\b|ポイント)"
    r"|\s?(?P<percent>[%％]|(?i:per ?cent|prozent|pour ?cent|por ci?ento)\b)"
    r"|(?P<times>\s?×|x\b| times\b|-fold\b|倍)"
    rf"|\s?(?P<currency_after>{_CURRENCY}(?!\d)|[円元원]))?"
)
# Numbers that are no measured quantity: parts of ids, dates and ranges, ranks and thresholds.
_EXCLUDING_PREFIX = re.compile(
    r"(?:[A-Za-z0-9_#^.第]|(?<![a-z%])/|[0-9][:,]|[A-Za-z0-9%] ?–|[0-9%] [-–] |[<>≤≥±]=? ?| —"
    r"|(?:[$€£]|\b(?:was|were|is|of|at|to|made) )\("  # Perhaps an accountant's minus.
    r"|(?i:\b(?:top|bottom|first|last|past|next|than|over|under|above|below|least|most|up to"
    r"|exceed(?:s|ed|ing)?|not|no\.|id|week|day|page|step|rank|version|per|every"
    r"|aged?(?: \d+ (?:to|and))?"
    r"|order|invoice|ticket|store|number|limit|between|between \S+ and)|n['’]t \w+) )\Z"
)
_EXCLUDING_SUFFIX = re.compile(
    r"[A-Za-z0-9_/^+‰年月日時位百千-]|:[0-9A-Za-z$€£]"
    r"|(?i: (?:basis|bps?|lakhs?|crores?|cr|cents|[mb])\b)"  # Units that writers disagree on.
)
_RANGE_END = re.compile(
    r"(?: ?– ?| - |-)[$€£]?[0-9]"
    r"| (?:or (?:more|less|fewer|older)|and (?:up|above|over|under|below|older))\b"
)
_MONTH_BEFORE = re.compile(
    rf"\b(?=[a-z]{{3}})(?:{MONTH_PATTERN})\.? (?:\d\d?(?: to| and|,) )?\Z", re.IGNORECASE
)
_MONTH_AFTER = re.compile(rf"\.? (?:de )?(?:{MONTH_PATTERN})\b", re.IGNORECASE)
_HEDGE = r"(?:(?:about|roughly|around|approximately|approx\.|nearly|almost|some|just|only) |~)"
_FALL = (
    r"fell|fall(?:s|en|ing)?|down|drop(?:s|ped)?|declin\w+|decreas\w+|reduc\w+|shr[aiu]nk\w*"
    r"|slip(?:s|ped)?|dip(?:s|ped)?|slid|s[au]nk|plung\w+|contract(?:ed|ion)|lost|loss|deficit"
    r"|lower|cut|minus|negative|fiel|baiss\w+|cay[óe]\w*|caiu"
)
_RISE = r"rose|ris(?:e|es|en|ing)|up|gr[eo]wn?|increas\w+|gain\w*|climb\w*|jump\w*|expand\w*|stieg"
_BY = rf"(?:,?(?: (?!and |but |then )[\w-]+,?){{0,4}} (?:by|um)| of| de)? {_HEDGE}*"
_FALL_BEFORE = re.compile(rf"(?i)(?:\b(?:{_FALL}){_BY}|[▼↓] ?|(?:下降|减少|下跌|下滑)了?)\Z")
_RISE_BEFORE = re.compile(rf"(?i)\b(?:{_RISE}){_BY}\Z")
_PERIODIC = (
    r"(?i)(?:-[a-z]+| days?| hours?)?(?: (?:YoY|MoM|QoQ|annual|relative|\w+-o\w+-\w+|\w+ly))? "
)
_FALL_AFTER = re.compile(
    rf"{_PERIODIC}(?:drop|decline|decrease|reduction|dip|fall|contraction|loss|lower|less|fewer"
    r"|below)\b|の?(?:減|低下)| ?(?:감소|하락)"
)
_RISE_AFTER = re.compile(rf"{_PERIODIC}(?:increase|rise|gain|growth|higher|more|above)\b|の?増")
_CHANGE_AFTER = re.compile(rf"{_PERIODIC}(?:improvement|change|difference|faster|slower)\b")
_BY_BEFORE = re.compile(rf"\bby {_HEDGE}*\Z")
_BASELINE_BEFORE = re.compile(rf"\b(?:from|against|versus|vs\.?) {_HEDGE}*\Z")
_PER_HUNDRED = re.compile(r"(?: [a-z]+)? per 100 ")
_ATTRIBUTE = re.compile(r"-[a-z]+ ")
_LOSS_BEFORE = re.compile(r"(?i)\b(?:lost|loss|deficit|minus|negative)\b")  # A negative level.
_HEDGE_BEFORE = re.compile(rf"(?i){_HEDGE}\Z")
_RESTATEMENT = re.compile(rf"(?: [a-z]+){{0,2}}(?: \(|,? or ){_HEDGE}?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:_[0-9]{3})+|[1-9][0-9]?(?:_[0-9]{2})+_[0-9]{3}")
_DECIMAL_COMMA = re.compile(
    r"(?<![0-9A-Za-zÀ-ÿ.,])(?:[0-9]{1,9}+(?:\.[0-9]{3}){0,5},[0-9]{1,2}(?![0-9]|,[0-9])"
    r"|[0-9]{1,3}+(?:\.[0-9]{3}){2}|(?i:und|der|betrug|les|des|los|las|foram|não)\b)"
)
_YEAR = re.compile(r"(?:19|20)[0-9]{2}|2100")
_DAY = re.compile(r"[12]?[0-9]|3[01]")
# How far before a number the patterns above are sought.
_PHRASE_CHARACTERS, _CLAUSE_CHARACTERS = 24, 60


class Unit(Enum):
    NONE = auto()
    MONEY = auto()
    PERCENT = auto()
    POINTS = auto()  # Percentage points.
    TIMES = auto()


@dataclass(frozen=True, slots=True)
class Figure:
    start: int
    end: int
    value: Decimal  # Negative after "fell by", too.
    tolerance: Decimal  # Half of the last digit that is written.
    digit_count: int
    unit: Unit
    is_scaled: bool  # It has a word such as "million".
    is_change: bool  # "by 500" or "500 more", as opposed to a level.
    is_signed: bool  # A sign or a word gives its direction.
    has_minus_sign: bool
    is_baseline: bool  # It follows a word such as "from" or "versus".

    @property
    def is_percentage(self) -> bool:
        return self.unit in (Unit.PERCENT, Unit.POINTS)

    @property
    def is_short(self) -> bool:
        """Whether it has so few digits that unrelated values often equal it."""
        return self.digit_count <= MAX_SHORT_DIGITS and self.tolerance >= MIN_SHORT_TOLERANCE

    def matches_magnitude(self, value: Decimal) -> bool:
        return abs(abs(value) - abs(self.value)) <= self.tolerance


class NumberMatch(NamedTuple):
    match: re.Match[str]
    number: Decimal  # Without its sign and scale.


def has_decimals(value: Decimal) -> bool:
    """Also true for 2.0."""
    return int(value.as_tuple().exponent) < 0


def has_decimal_comma(text: str) -> bool:
    """Decides whether "1,234" is about one or about a thousand."""
    return bool(_DECIMAL_COMMA.search(text))


def iter_numbers(text: str, *, decimal_comma: bool) -> Iterator[NumberMatch]:
    """Those that are measured quantities."""
    for match in _FIGURE.finditer(text):
        if not _is_excluded(match):
            number = _parse_number(match["digits"], decimal_comma)
            if number is not None:
                yield NumberMatch(match, number)


def build_figures(numbers: Iterable[NumberMatch]) -> list[Figure]:
    """`numbers` are of one sentence. In "rose by 20 (50%)", both figures are changes."""
    figures: list[Figure] = []
    for match, number in numbers:
        figure = _build_figure(match, number)
        previous = figures[-1] if figures and figures[-1].is_change else None
        if (
            previous
            and not figure.is_signed
            and figure.unit is not previous.unit
            and _RESTATEMENT.fullmatch(match.string, previous.end, figure.start)
        ):
            value = figure.value.copy_sign(previous.value)
            figure = replace(figure, value=value, is_change=True, is_signed=previous.is_signed)
        figures.append(figure)
    return figures


def _build_figure(match: re.Match[str], number: Decimal) -> Figure:
    text, (start, end) = match.string, match.span()
    before = _get_prefix(match, _CLAUSE_CHARACTERS)
    value, exponent = _compute_magnitude(match, number)
    sign = match["sign"] or match["inner_sign"]
    falls = bool(_FALL_BEFORE.search(before) or _FALL_AFTER.match(text, end))
    rises = sign == "+" or bool(_RISE_BEFORE.search(before) or _RISE_AFTER.match(text, end))
    is_negative = sign != "+" if sign else falls
    is_fall_in_level = falls and not _LOSS_BEFORE.search(before[-_PHRASE_CHARACTERS:])
    return Figure(
        start,
        end,
        -value if is_negative else value,
        tolerance=Decimal(5).scaleb(exponent - 1),
        digit_count=max(1, value.adjusted() - exponent + 1),
        unit=_get_unit(match),
        is_scaled=bool(match["scale"]),
        is_change=rises
        or is_fall_in_level
        or bool(_BY_BEFORE.search(before) or _CHANGE_AFTER.match(text, end)),
        is_signed=is_negative or rises,
        has_minus_sign=bool(sign) and is_negative,
        is_baseline=bool(_BASELINE_BEFORE.search(before)),
    )


def _get_prefix(match: re.Match[str], length: int) -> str:
    return match.string[max(match.start() - length, 0) : match.start()]


def _compute_magnitude(match: re.Match[str], number: Decimal) -> tuple[Decimal, int]:
    """With the decimal exponent of its last significant digit."""
    value = number.scaleb(_EXPONENTS.get(match["scale"], 0))
    exponent = int(value.as_tuple().exponent)
    is_round = exponent == 0 and match["digits"].endswith("0")
    if is_round and _HEDGE_BEFORE.search(_get_prefix(match, _PHRASE_CHARACTERS)):
        # "About 1,500" is not exact.
        exponent = max(0, min(int(value.normalize().as_tuple().exponent), value.adjusted() - 1))
    for amount, scale in re.findall(r"([0-9,]+)(.)", match["myriads"]):
        value += Decimal(amount.replace(",", "")).scaleb(_EXPONENTS[scale])
    return value, exponent


def _is_excluded(match: re.Match[str]) -> bool:
    text, end = match.string, match.end()
    before = _get_prefix(match, _PHRASE_CHARACTERS)
    if match[0].isdigit():
        if _YEAR.fullmatch(match[0]):
            return True
        if _DAY.fullmatch(match[0]) and (
            _MONTH_BEFORE.search(before) or _MONTH_AFTER.match(text, end)
        ):
            return True
    # "A 1.5-day delay" is measured, and "a 30-day window" is not.
    is_measured = match["percent"] or ("." in match["digits"] and _ATTRIBUTE.match(text, end))
    is_continued = not is_measured and _EXCLUDING_SUFFIX.match(text, end)
    return bool(is_continued or _RANGE_END.match(text, end) or _EXCLUDING_PREFIX.search(before))


def _get_unit(match: re.Match[str]) -> Unit:
    if match["currency"] or match["currency_after"]:
        return Unit.MONEY
    if match["points"]:
        return Unit.POINTS
    if match["percent"] or _PER_HUNDRED.match(match.string, match.end()):
        return Unit.PERCENT
    return Unit.TIMES if match["times"] else Unit.NONE


def _parse_number(text: str, decimal_comma: bool) -> Decimal | None:
    if len(text) > MAX_DIGITS:
        return None
    for separator in ",." if decimal_comma else ".,":
        integer, _, fraction = text.partition(separator)
        integer = re.sub("[^0-9]", "_", integer)
        is_valid = _GROUPED.fullmatch(integer) or re.fullmatch("0|[1-9][0-9]*", integer)
        if is_valid and (not fraction or fraction.isdigit()):
            return Decimal(f"{integer}.{fraction}")
    return None

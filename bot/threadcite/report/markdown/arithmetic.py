"""Whether two runs of asterisks are operators, as in "qty *price* 2", and not emphasis.

They are if they stand between three operands and the operands read as a formula, not as prose.
"""

import re

_CONTEXT_LENGTH = 60

_LEFT_OPERAND = re.compile(r"(?<![\w.$€£])([\w.$€£]*[\w)%]) \Z")
_RIGHT_OPERAND = re.compile(r" (\(|[-−]?[$€£]?\w++(?:[.,]\w++)*+%?)(.{0,2})")
_TERM = r"[-−(]*+[$€£]?\w[\w.,]*+[%)]*+"
_EXPRESSION = re.compile(rf"{_TERM}(?: ?[-+/] ?{_TERM})*+")
_NUMBER = re.compile(r"[-−]?[$€£]?\d[\d.,]*+%?")
_SYMBOL = re.compile(rf"{_NUMBER.pattern}|[b-z]|\w+_[\w.]+|\(|.*\)")
_ASSIGNMENT = re.compile(r"= ?(?:\S+ [-+/*] )*\S+ \Z")
# Words that qualify or rank the number after them.
_MODIFIER = re.compile(
    r"(?i:top|bottom|first|last|next|only|just|about|around|over|under|above|below|almost|all|not"
    r"|up|down|by|to|from|than|before|after|since|until|in|of|per|and|or|is|was|rose|fell|grew"
    r"|table|figure|chart|step|page|(?!supply)\w{3,}(?:ly|ed))"
)
_FORMULA_NOUN = re.compile(
    r"(?i:qty|quantity|price|cost|rate|amount|units?|hours|days|weight|width|height|length|factor)"
)


def is_arithmetic(text: str, start: int, end: int, marker_size: int) -> bool:
    """`text[start:end]` begins and ends with `marker_size` asterisks."""
    if end - start > _CONTEXT_LENGTH or not (right := _RIGHT_OPERAND.match(text, end)):
        return False
    inner = text[start + marker_size : end - marker_size]
    context_start = max(start - _CONTEXT_LENGTH, 0)
    left = _LEFT_OPERAND.search(text, context_start, start)
    if not left or not _EXPRESSION.fullmatch(inner) or _MODIFIER.fullmatch(inner):
        return False
    operands = (left[1], inner, right[1])
    is_symbol = [bool(_SYMBOL.fullmatch(operand)) for operand in operands]
    if marker_size > 1:
        # Numbers are often bold: "(net) **5** (up)" and "2025 **12%** 2026" are not powers.
        joined = left[1][-1] + right[1][0]
        return all(is_symbol) and joined.isalnum() and not set("%$€£,") & set("".join(operands))
    if _MODIFIER.fullmatch(left[1]):
        return False
    has_trailing_number = bool(_NUMBER.fullmatch(right[1])) and not right[2].strip().isalpha()
    operand_count = sum(
        is_operand_symbol or bool(_FORMULA_NOUN.fullmatch(operand))
        for is_operand_symbol, operand in zip(is_symbol, operands, strict=True)
    )
    return (
        operand_count == 3
        or (operand_count == 2 and (is_symbol[0] or is_symbol[1]) and is_symbol[2])
        or (has_trailing_number and not right[1].endswith("%"))
        or bool(_ASSIGNMENT.search(text, context_start, start) and not is_symbol[0])
    )

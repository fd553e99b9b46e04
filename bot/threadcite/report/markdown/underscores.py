"""Whether two runs of underscores emphasise words, as in "_not_ final", or belong to names.

Ambiguous runs are kept: an extra underscore is harmless, but a missing one corrupts an identifier.
"""

import re

MAX_PHRASE_LENGTH = 200

_PROSE_OPENING = re.compile(r"[^\w\s%]|[A-Z](?:[a-z]*+(?=\W)|[a-z]++__?(?!\w))|\d++\W|[^\x00-\x7f]")
# No name ends like this. A number may be a prefix, as in "_old or 2024_".
_PROSE_ENDING = re.compile(r"(?:[.:!?)]|\d%|(?<!and)(?<!\bor)(?<!,) [$€£]?\d[\d.,]*+)\Z")
_SNAKE_OPENING = re.compile(r"[^\W_]++_")
_SNAKE_ENDING = re.compile(r"_[^\W_]+$")
_PHRASE = re.compile(r"(?:[A-Za-z'’:.-]++|[QH][1-4]|FY\d++)\s|https?://")
# The text between two names, as in "_id and valid_".
_NAME_CONNECTOR = re.compile(
    r"[_,;=+/<>]| (?:and|or|is|are|equals) | (?:to|vs|with|from|than|not|into|as|the|a) \S+\Z"
)
_HYPHENATED = re.compile(r"[a-z]++(?:-[a-z]++)++")
_STRESSED = re.compile(
    r"(?:not|no|never|always|all|any|both|each|every|very|before|after|more|less|most|must|is|are"
    r"|and|or|per|[a-z]+n['’]t|(?!(?:dai|hour|week|month|quarter|year|supp|fami|assemb)ly)"
    r"[a-z]{2,}ly)(?:$| (?:and|or) \w+ )"  # Alone, or as in "before and after tax".
)
_IDENTIFIER_WORD = re.compile(
    r"(?:id|key|temp|old|new|raw|test|dev|prod|stage|staging|backup|bak|copy|dim|fact|agg|meta"
    r"|init|index|root|type|version|source|doc|col|row|var|deleted|archive)\b"
)
_NAMING = (
    r"(?i:column|field|table|schema|attribute|variable|identifier|key|name|named|called|prefix"
    r"|suffix|infix|tag|flag|marker|token|placeholder|pattern|string|file|folder|label|value)"
    r"(?:e?[sd])?\b"
)
_NAMED_BEFORE = re.compile(rf"\b{_NAMING}:? \Z")


def is_underscore_emphasis(
    text: str, start: int, end: int, *, is_single: bool, is_whole_line: bool
) -> bool:
    """`start` and `end` are those of the text between the two runs."""
    inside = text[start : min(end, start + MAX_PHRASE_LENGTH)]
    ending = text[max(start, end - 40) : end]
    before = text[max(start - 60, 0) : start].rstrip("_*")
    has_prose_opening = bool(_PROSE_OPENING.match(text, start))
    has_name_opening = bool(_IDENTIFIER_WORD.match(inside))
    if not _SNAKE_OPENING.match(inside):
        if _PROSE_ENDING.search(ending):
            return True
        min_spaces = 0 if has_prose_opening else 3 if has_name_opening else 2
        if is_whole_line and inside.count(" ") > min_spaces and " _" not in inside:
            return True
    if _SNAKE_ENDING.search(ending):
        return False
    if _NAMED_BEFORE.search(before) and not (has_prose_opening and " " in inside):
        return False
    if is_single and _STRESSED.match(inside) and not is_whole_line and "_" not in inside:
        return True
    if has_prose_opening or (is_single and not is_whole_line and _HYPHENATED.fullmatch(inside)):
        return True
    has_two_names = is_single and _NAME_CONNECTOR.search(inside)
    return bool(_PHRASE.match(inside)) and (not has_two_names or inside.startswith("http"))

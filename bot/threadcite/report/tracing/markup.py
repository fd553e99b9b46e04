"""Removes markdown syntax from text, keeping the offset of each remaining character."""

import html
import re
from array import array
from collections.abc import Sequence

# `[1](source:1)` and `[1]`, also in escaped brackets, and `[[1]](https://...)`.
CITATION = re.compile(
    r" ?(?:\\?\[(?=\[))?\\?\[([0-9]{1,9})\\?\]"
    r"(?:\(source:[0-9]+\)(?:\\\])?|\]\([^()\s]{0,2000}\)|(?!\())"
)

_MASK = "\0"  # Replaces each hidden character, so that offsets stay valid.
# Code blocks, struck text, URLs and list numbers hold no figures.
_HIDDEN = re.compile(
    r"^[ \t>]*+(```|~~~)(?s:.*?)(?:^[ \t>]*+\1.*|\Z)|~~[^~\n]{1,400}~~|\]\([^()\s]{0,2000}\)"
    r"|\[(?=[^\[\]\n]{0,400}+\]\()|https?://[^\s|]+|^[ \t>]*+(?:#{1,6} )?\d{1,3}[.)](?= )",
    re.MULTILINE,
)
_ENCODED_CHARACTER = re.compile(r"\\[!-/:-@\[-`{-~]|&#?[0-9A-Za-z]{1,8};")
_INLINE_SYNTAX = re.compile(
    rf"(?=[\\&*`_\0])(?:(?P<encoded>{_ENCODED_CHARACTER.pattern})"
    r"|[*`\0]++|\\|(?<!\w)_++|(?<!_)_++(?!\w))"
)


def mask_hidden_text(markdown: str) -> str:
    """The result has the length and the line breaks of `markdown`."""
    return _HIDDEN.sub(_mask_match, CITATION.sub(_mask_match, markdown))


def strip_markup(masked: str) -> str:
    return _INLINE_SYNTAX.sub(_decode_match, masked)


def map_offsets(masked: str, start: int, end: int) -> Sequence[int]:
    """For each character of `strip_markup(masked[start:end])`, its offset in `masked`."""
    offsets, position = array("l"), start
    for match in _INLINE_SYNTAX.finditer(masked[start:end]):
        match_start = start + match.start()
        offsets.extend(range(position, match_start))
        offsets.extend([match_start] * len(_decode_match(match)))
        position = start + match.end()
    offsets.extend(range(position, end))
    return offsets


def find_character_end(markdown: str, offset: int) -> int:
    """An escape or a character reference is longer than the character that it stands for."""
    match = _ENCODED_CHARACTER.match(markdown, offset)
    return match.end() if match else offset + 1


def _mask_match(match: re.Match[str]) -> str:
    return "\n".join(_MASK * len(line) for line in match[0].split("\n"))


def _decode_match(match: re.Match[str]) -> str:
    encoded = match["encoded"]
    if not encoded:
        return ""
    return encoded[1] if encoded[0] == "\\" else html.unescape(encoded)

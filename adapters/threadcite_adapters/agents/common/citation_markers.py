"""Inserts citations into an agent's markdown without changing how the rest is parsed."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping

from threadcite.report.model import CITATION_SCHEME, format_citation

# Maps a (start, end) range of a text, possibly empty, to the source numbers that replace it.
CitationRanges = Mapping[tuple[int, int], Iterable[int]]

_FENCE = re.compile(r" {0,12}(`{3,}|~{3,})")
_FULLWIDTH_PUNCTUATION = "。、！？；"
# A citation must not split code, a link, a number with spaces or a unit, or any other word.
_WORD = re.compile(
    r"(?:(`{1,3})[^\n]{1,2000}?\1|\[[^\[\]\n]{0,500}\]\([^()\n]{0,2000}\)"
    r"|(?<=\d)[ ](?=\d|[%‰€$£¥]|(?i:thousand|[mb]illion|trillion|percent|bn|[kmb])\b)"
    rf"|(?<=[€$£¥−-])[ ](?=\d)|[\u00a0\u202f\u2009]|\\\|"
    rf"|[^\s|{_FULLWIDTH_PUNCTUATION}])+[{_FULLWIDTH_PUNCTUATION}]*"
)


def insert_citations(text: str, ranges: CitationRanges) -> str:
    pieces, offset = [], 0
    for (start, end), numbers in sorted(ranges.items()):
        # The space separates the link from a preceding "!" or URL.
        pieces += [
            _escape_forged_citations(text[offset:start]).rstrip(" "),
            " ",
            *map(format_citation, dict.fromkeys(numbers)),
        ]
        offset = end
    return "".join([*pieces, _escape_forged_citations(text[offset:])])


def align_to_word_ends(text: str, citations: Iterable[tuple[int, int]]) -> CitationRanges:
    """Move each (position, source) to the end of the preceding word, or drop it if unsafe."""
    ranges: dict[tuple[int, int], list[int]] = defaultdict(list)
    words = None
    for position, number in citations:
        words = _find_words(text) if words is None else words
        word_count = bisect_left(words, position, key=lambda word: word[0])
        if word_count and position <= len(text) and (end := words[word_count - 1][1]) is not None:
            ranges[end, end].append(number)
    return ranges


def _escape_forged_citations(text: str) -> str:
    """Escape text that imitates a citation. Only the vendor's annotations may create one."""
    return text.replace(f"]({CITATION_SCHEME}", f"] ({CITATION_SCHEME}")


def _find_words(text: str) -> list[tuple[int, int | None]]:
    """The (start, end) of each word. `end` is None if no citation may follow the word."""
    words: list[tuple[int, int | None]] = []
    offset, fence = 0, ""
    for line in text.split("\n"):
        fence_match = _FENCE.match(line)
        if fence or fence_match or not any(map(str.isalnum, line)):
            if line.strip():
                words.append((offset, None))  # Code, a rule, or the line under a table's header.
            if fence_match and fence_match[1].startswith(fence):
                fence = "" if fence else fence_match[1]
        else:
            words += [(offset + m.start(), offset + m.end()) for m in _WORD.finditer(line)]
        offset += len(line) + 1
    return words

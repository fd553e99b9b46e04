"""Finds characters that are blank or zero-width where YAML syntax needs a space.

They come with text pasted from a web page. YAML reads them as letters, so the file either fails
with an unrelated message or silently has another structure.
"""

import re

import yaml

INVISIBLE_SPACES = (
    "\xa0\u1680\u180e\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u200b\u200e\u200f\u202f\u205f\u2060\u3000\ufeff"
)
INVISIBLE_SPACE = re.compile(f"[{INVISIBLE_SPACES}]")

_SPACE = INVISIBLE_SPACE.pattern
# Each pattern ends at the character: in indentation, after a list's dash, or before a comment.
_IN_ANY_SCALAR = re.compile(rf"(\A-?|\n *){_SPACE}|{_SPACE}(?=#\s)")
_AFTER_KEY = re.compile(rf"\A[\w.-]+:{_SPACE}")
_BEFORE_COLON = re.compile(rf"{_SPACE}\Z")


def find_invisible_space(text: str) -> int | None:
    """The index of the first such character in the syntax. One inside a value is content."""
    if not INVISIBLE_SPACE.search(text):
        return None
    previous_token: yaml.Token | None = None
    scanned_index = 0
    try:
        for token in yaml.scan(text, Loader=yaml.SafeLoader):
            assert token.start_mark
            assert token.end_mark
            start, end = token.start_mark.index, token.end_mark.index
            if isinstance(token, yaml.ScalarToken) and token.plain:
                for pattern in _select_patterns(previous_token, text[scanned_index:start]):
                    if match := pattern.search(text[start:end]):
                        return int(start) + match.end() - 1
            previous_token, scanned_index = token, end
    except yaml.MarkedYAMLError as error:
        error_index = error.problem_mark.index if error.problem_mark else len(text)
        if match := INVISIBLE_SPACE.search(text, scanned_index, error_index + 1):
            return match.start()
    return None


def _select_patterns(previous_token: yaml.Token | None, separator: str) -> list[re.Pattern[str]]:
    if isinstance(previous_token, yaml.KeyToken):
        return [_IN_ANY_SCALAR, _AFTER_KEY, _BEFORE_COLON]
    if isinstance(previous_token, yaml.ValueToken) and "\n" not in separator:
        return [_IN_ANY_SCALAR]  # After `key: `, a second colon is part of the value.
    return [_IN_ANY_SCALAR, _AFTER_KEY]

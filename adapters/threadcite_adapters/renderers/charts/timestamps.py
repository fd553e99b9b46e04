"""Timestamps with a time zone, which Vega would convert to another date."""

import re
from typing import Any

# A whole value, a cell of inline CSV, or a string constant in an expression.
_TIMESTAMP = re.compile(
    r"""
    (?<![^,;|\t\n'"])
    (?P<date>
        \d{4}[-/]\d\d?[-/]\d\d? | \d\d?/\d\d?/\d{4}
        | (?:[A-Za-z]{3,9},?\ )? (?:\d\d?\ [A-Za-z]{3,9} | [A-Za-z]{3,9}\ \d\d?,?) \ \d{4}
    )
    (?!\ \d\d?:\d\d-\d\d:\d\d)  # "09:00-10:00" is a range.
    (?:[Tt]|,?\ ) (?P<time> \d\d?:\d\d (?::\d\d (?:\.\d+)?)? (?:\ [AP]M)?+ )
    \ ? (?P<zone>
        (?:GMT|UTC)? [-+]\d\d? (?::?\d\d){0,2} (?:\ [A-Z]{2,5} | \[[\w/+-]+\] | \ \([\w ]+\))?
        | [A-Z]{2,4}T | [A-Z][a-z]+/[\w/+-]+
    )
    (?![^,;|\t\r\n'"])
    """,
    re.VERBOSE,
)


def escape_time_zones(node: Any) -> Any:
    """A copy of `node` in which each timestamp has its zone in parentheses.

    `Date.parse` skips text in parentheses, so a temporal field gets the date and time as written.
    A nominal field still shows the zone, and timestamps that differ only in it stay distinct.
    """
    match node:
        case dict():
            return {key: escape_time_zones(child) for key, child in node.items()}
        case list():
            return [escape_time_zones(child) for child in node]
        case str():
            return _TIMESTAMP.sub(r"\g<date> \g<time> (\g<zone>)", node)
    return node

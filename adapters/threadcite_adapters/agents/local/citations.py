"""Parses a model's text into report parts, keeping only citations of queries that ran."""

import re
from collections.abc import Sequence

from threadcite.report.model import CITATION_SCHEME, DataTable, Part, Prose, Source, format_citation

_MARKER = re.compile(
    rf"""
      (?P<code> ^[ ]{{0,3}}(?P<fence>```|~~~) (?s:.*?) (?:^[ ]{{0,3}}(?P=fence)|\Z) | `[^`\n]+` )
    | ^[ \t]{{0,8}} \[table[ ]q(?P<table>[0-9]{{1,9}})\] [ \t]* $
    | (?P<space>[ ]?) (?:
        \[ (?P<label>[^][\n]*) \] \( {CITATION_SCHEME} (?P<linked>[0-9]{{1,9}}) \)
      | \[ (?:table[ ])? (?P<ids> q[0-9]{{1,9}} (?:[,; ]+q[0-9]{{1,9}})* ) \] (?!\()
      | (?<![\w\])]) \[ (?P<bare>[1-9]) \] (?!\()  # Not the subscript in tags[1].
    )
    """,
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)


def parse_report_parts(text: str, sources: Sequence[Source]) -> tuple[list[Part], bool]:
    """Return the parts, and whether an invalid citation was removed."""
    sources_by_number = {source.number: source for source in sources}
    parts: list[Part] = []
    prose, offset, has_invalid_citation = "", 0, False
    for marker in _MARKER.finditer(text):
        if marker["bare"] and int(marker["bare"]) not in sources_by_number:
            continue  # It may be a literal number, as in "the list is [5]".
        prose += text[offset : marker.start()]
        offset = marker.end()
        references = marker["table"] or marker["linked"] or marker["ids"] or marker["bare"] or ""
        numbers = [int(number) for number in re.findall("[0-9]+", references)]
        cited_sources = [
            sources_by_number[number] for number in numbers if number in sources_by_number
        ]
        has_invalid_citation |= len(cited_sources) < len(numbers)
        if marker["code"]:
            prose += marker[0]
        elif marker["table"] and cited_sources and cited_sources[0].result:
            parts += [
                Prose(prose),
                DataTable(cited_sources[0].title, cited_sources[0].result, cited_sources[0].number),
            ]
            prose = ""
        else:
            label = "" if re.fullmatch(r"q?[0-9]*", marker["label"] or "") else marker["label"]
            replacement = " ".join(
                filter(None, (label, *(format_citation(source.number) for source in cited_sources)))
            )
            prose += replacement and f"{marker['space']}{replacement}"
    parts.append(Prose(prose + text[offset:]))
    return [
        part for part in parts if not isinstance(part, Prose) or part.markdown.strip()
    ], has_invalid_citation


def strip_citations(text: str) -> str:
    """For the history: the next question's results are renumbered from 1."""
    return "".join(
        part.markdown for part in parse_report_parts(text, [])[0] if isinstance(part, Prose)
    )

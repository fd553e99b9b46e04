"""Inserts Google's citations, which refer to UTF-8 byte offsets within one part of a text."""

from collections.abc import Sequence
from dataclasses import replace

from threadcite.report.model import Source
from threadcite_adapters.agents.common import citation_markers
from threadcite_adapters.agents.google import links, wire
from threadcite_adapters.agents.google.sql_text import matches_template


class SourceRegistry:
    """The numbered sources of one report."""

    def __init__(self, queries: Sequence[Source]) -> None:
        self.sources = list(queries)
        self._queries = queries
        self._numbers: dict[Source, int] = {}

    def add_source(self, source: Source) -> int:
        self.sources.append(replace(source, number=len(self.sources) + 1))
        return len(self.sources)

    def resolve_number(self, cited: wire.CitedSource) -> int:
        source = _convert_source(cited)
        executed = [
            query
            for query in self._queries
            if query.sql and source.sql and matches_template(query.sql, source.sql, {})
        ]
        if len(executed) == 1:
            return executed[0].number  # The cited example query was executed.
        if source not in self._numbers:
            self._numbers[source] = self.add_source(source)
        return self._numbers[source]


def _convert_source(cited: wire.CitedSource) -> Source:
    if example := cited.example_query:
        # Google labels every example as verified; the label is kept for executed queries only.
        question = example.natural_language_question or cited.title.removeprefix("Verified Query: ")
        title = f"Example query: {question}"
        return Source(0, title.removesuffix(": "), sql=example.sql_query or None)
    if term := cited.glossary_term:
        return Source(0, cited.title or term.display_name, excerpt=term.description)
    url = links.parse_web_url(cited.uri)
    title = cited.title or cited.uri or "Untitled source"
    return Source(0, title, excerpt=None if url else cited.uri or None, url=url)


def insert_citations(
    parts: Sequence[str], citations: Sequence[wire.Citation], sources: SourceRegistry
) -> str:
    """Join `parts`, with a marker at each anchor. Adds every cited source to `sources`."""
    text, starts = _join_parts(parts)
    markers = []
    for citation in citations:
        numbers = {cited.id: sources.resolve_number(cited) for cited in citation.sources}
        for anchor in (entry.text_message_anchor for entry in citation.anchors):
            index = anchor.part_index
            if 0 <= index < len(parts) and (
                end := _count_characters(parts[index], anchor.end_offset_bytes)
            ):
                cited_numbers = (numbers[key] for key in anchor.source_ids if key in numbers)
                markers += [(starts[index] + end, number) for number in cited_numbers]
    return citation_markers.insert_citations(
        text, citation_markers.align_to_word_ends(text, markers)
    )


def _join_parts(parts: Sequence[str]) -> tuple[str, list[int]]:
    """Return the joined text and the start offset of each part.

    Google documents no separator. A line break keeps adjacent numbers apart and headings intact.
    """
    text, starts = "", []
    for part in parts:
        if text[-1:].strip() and part[:1].strip():
            text += "\n"
        starts.append(len(text))
        text += part
    return text, starts


def _count_characters(part: str, byte_count: int) -> int:
    """Characters in the first `byte_count` bytes. 0 if out of range or inside a character."""
    encoded = part.encode(errors="replace")
    try:
        return len(encoded[:byte_count].decode()) if 0 < byte_count <= len(encoded) else 0
    except UnicodeDecodeError:
        return 0

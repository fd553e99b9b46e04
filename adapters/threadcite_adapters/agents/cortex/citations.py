"""Numbers search citations as sources and inserts their markers into the text."""

import re
from collections import defaultdict

from threadcite.report.model import Source
from threadcite_adapters.agents.common import citation_markers
from threadcite_adapters.agents.cortex.wire import Json, to_objects, to_text, to_unsigned_int

# `index` is documented as a search rank but sent as an offset. Smaller values are ambiguous.
MIN_TEXT_OFFSET = 10

_FOOTNOTE = re.compile(r"\[\^(\d{1,9})\](?!:)")


class DocumentCitations:
    """The documents that one answer cites, numbered from `first_number`."""

    def __init__(self, first_number: int) -> None:
        self._first_number = first_number
        self._by_key: dict[str, Source] = {}

    @property
    def sources(self) -> list[Source]:
        return list(self._by_key.values())

    def insert_citations(self, block: Json) -> str:
        """Return the text with markers. A citation with no valid offset is only a source."""
        text = to_text(block.get("text"))
        numbers: dict[int | None, list[int]] = defaultdict(list)
        for annotation in to_objects(block.get("annotations")):
            index = to_unsigned_int(annotation.get("end_index", annotation.get("index")))
            numbers[index].append(self._register_document(annotation))
        matches = (m for m in _FOOTNOTE.finditer(text) if int(m[1]) in numbers)
        if footnotes := {m.span(): numbers[int(m[1])] for m in matches}:
            return citation_markers.insert_citations(text, footnotes)
        min_offset = min(MIN_TEXT_OFFSET, len(text.rstrip()))
        citations = [
            (offset, n)
            for offset, cited in numbers.items()
            if offset and offset >= min_offset
            for n in cited
        ]
        return citation_markers.insert_citations(
            text, citation_markers.align_to_word_ends(text, citations)
        )

    def _register_document(self, annotation: Json) -> int:
        excerpt = to_text(annotation.get("text"))
        location = to_text(annotation.get("source_url")) or to_text(annotation.get("doc_id"))
        key = to_text(annotation.get("search_result_id")) or f"{location} {excerpt}"
        if key not in self._by_key:
            url = location if re.fullmatch(r"https?://[^\s/]\S*", location) else None
            title = to_text(annotation.get("doc_title")) or to_text(annotation.get("relative_path"))
            number = self._first_number + len(self._by_key)
            self._by_key[key] = Source(
                number, title or url or "Document", excerpt=excerpt or None, url=url
            )
        return self._by_key[key].number

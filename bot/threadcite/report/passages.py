"""Finds the sentences that a citation covers."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile

from threadcite.report.blocks import (
    Block,
    Heading,
    Item,
    Note,
    Paragraph,
    Quote,
    Span,
    Spans,
    Table,
    join_spans,
)
from threadcite.report.markdown import parse_markdown
from threadcite.report.model import Prose, Report, format_citation

# Parsed text has no control characters, so these are safe placeholders for citations.
_OWN_CITATION, _OTHER_CITATION = "\x01", "\x02"
_CITATIONS = re.compile(r" ?[\x01\x02](?:[ ,]*+[\x01\x02])*+")
_SENTENCE_END = re.compile(
    r"(?:(?<!\bvs)(?<!\be\.g)(?<!\bi\.e)(?<!\bNo)(?<!\bU\.S)(?<!\bSt)(?<!\bMr)(?<!\bDr)[.!?]"
    r"[\"”’)]?(?:[ ,]*+[\x01\x02])*+(?:\s++(?![a-z€])|$)|[。！？](?: ?[\x01\x02])*+|\n)"
)
_TRAILING_CITATION = re.compile(r"[.!?。！？][\"”’)]?\s*[\x01\x02][ ,\x01\x02]*+$")


def find_citing_passages(report: Report, number: int) -> list[str]:
    """Each passage once, without its citations."""
    passages = (
        _CITATIONS.sub("", "".join(sentences)).strip()
        for part in report.parts
        if isinstance(part, Prose) and format_citation(number) in part.markdown
        for sentences in _find_cited_ranges(parse_markdown(part.markdown), number)
    )
    return [text for text in dict.fromkeys(passages) if any(map(str.isalnum, text))]


def _flatten_spans(spans: Spans, number: int) -> str:
    def flatten_span(span: Span) -> str:
        if span.source is not None:
            return _OWN_CITATION if span.source == number else _OTHER_CITATION
        return "" if span.is_strikethrough else span.text  # Retracted text is no claim.

    return "".join(map(flatten_span, spans))


def _flatten_block(block: Block, number: int) -> str:
    if isinstance(block, Heading | Paragraph | Item | Quote | Note):
        return _flatten_spans(block.spans, number)
    return ""


def _split_sentences(text: str) -> list[str]:
    ends = [0, *(match.end() for match in _SENTENCE_END.finditer(text)), len(text)]
    return [text[start:end] for start, end in pairwise(ends) if start < end]


def _is_uncited(text: str) -> bool:
    return _OWN_CITATION not in text and _OTHER_CITATION not in text


def _find_cited_ranges(blocks: Sequence[Block], number: int) -> Iterator[list[str]]:
    texts = [_flatten_block(block, number) for block in blocks]

    def take_uncited_items(indexes: range) -> list[int]:
        return list(
            takewhile(lambda i: isinstance(blocks[i], Item) and _is_uncited(texts[i]), indexes)
        )

    for index, (block, text) in enumerate(zip(blocks, texts, strict=True)):
        if isinstance(block, Table):
            yield from _find_cited_rows(block, number)
        if _OWN_CITATION not in text:
            continue
        yield from _find_cited_sentences(_split_sentences(text))
        bare_text = _CITATIONS.sub("", text).strip()
        covered: list[int] = []
        if (
            bare_text.endswith((":", "：")) and _OWN_CITATION in _split_sentences(text)[-1]
        ):  # It introduces a list.
            covered = take_uncited_items(range(index + 1, len(blocks)))
        elif (
            not bare_text and index and _is_uncited(texts[index - 1])
        ):  # A citation on its own line.
            covered = take_uncited_items(range(index - 1, -1, -1))[::-1] or [index - 1]
        yield from (_split_sentences(texts[i]) for i in covered)


def _find_cited_sentences(sentences: Sequence[str]) -> Iterator[list[str]]:
    """A citation at the end of a paragraph covers all sentences since the previous citation."""
    start = 0
    for index, sentence in enumerate(sentences):
        if _OWN_CITATION in sentence:
            is_trailing = index == len(sentences) - 1 and (
                _TRAILING_CITATION.search(sentence) or _CITATIONS.fullmatch(sentence)
            )
            is_paragraph_citation = is_trailing and len(_CITATIONS.findall(sentence)) == 1
            yield list(sentences[start if is_paragraph_citation else index : index + 1])
        if not _is_uncited(sentence):
            start = index + 1


def _find_cited_rows(table: Table, number: int) -> Iterator[list[str]]:
    for row in table.rows:
        if any(span.source == number for cell in row for span in cell):
            pairs = zip(
                map(join_spans, table.header), (_flatten_spans(c, number) for c in row), strict=True
            )
            yield ["; ".join(f"{name}: {cell}" if name else cell for name, cell in pairs if cell)]

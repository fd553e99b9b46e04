"""Converts markdown-it tokens to platform-neutral blocks."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from markdown_it.token import Token

from threadcite.report.blocks import (
    Block,
    Code,
    Heading,
    Item,
    Note,
    Paragraph,
    Quote,
    Rule,
    Span,
    Spans,
    Table,
    join_spans,
)
from threadcite.report.markdown import links
from threadcite.report.markdown.blocks import tokenize_blocks
from threadcite.report.markdown.budget import find_markup_limit
from threadcite.report.markdown.inline import parse_inline
from threadcite.report.model import CITATION_SCHEME
from threadcite.report.sanitize import sanitize_text

_NUMBER = re.compile(
    r"[-+−~≈<>≤≥(▲▼↑↓ ]{0,3}(?:[A-Z]{0,2}[$€£¥₹₩] ?)?[-+−]?\.?\d[\d.,' \u00a0\u202f]*+"
    r"(?:[eE][-+]?\d+)?(?:[%‰€$£x×KMBTk]|pp|bn)?\)?"
)
_NO_VALUE = {"", "-", "–", "—", "n/a", "na", "null", "none"}
_CITATION = re.compile(rf"(\[([0-9]{{1,9}})\])\({CITATION_SCHEME}\2\)")
_BLANK_LINES = re.compile(r"\A(?:[ \t]*+\n)++")


def parse_markdown(text: str, citations: Mapping[int, Span] | None = None) -> list[Block]:
    """`citations` maps source numbers to spans. A citation of any other number is plain text."""
    source = sanitize_text(text).removeprefix("\ufeff")
    limit = find_markup_limit(source)
    source, remainder = source[:limit], source[limit:]
    blocks = _BlockBuilder(
        source.split("\n"), tokenize_blocks(source), links.References(citations)
    ).build_blocks()
    if remainder := remainder.strip():
        blocks.append(Paragraph((Span(_strip_citation_targets(remainder)),)))
    return blocks


def _strip_citation_targets(markdown: str) -> str:
    return _CITATION.sub(r"\1", markdown)


@dataclass
class _OpenItem:
    depth: int
    number: int | None
    delimiter: str
    spans: list[Span] = field(default_factory=list)


class _BlockBuilder:
    def __init__(
        self, lines: Sequence[str], tokens: Sequence[Token], references: links.References
    ) -> None:
        self.lines = lines
        self.tokens = tokens
        self.references = references
        self.output: list[Block | Token] = []  # A token is a link definition.
        self.item: _OpenItem | None = None
        self.indents: list[int] = []  # Of the list items above the next one.
        self.quote_depth = 0

    def build_blocks(self) -> list[Block]:
        for token in self.tokens:
            if token.type == "definition":
                self.references.links.setdefault(*_parse_definition(token))
            elif token.type == "paragraph" and (note := links.FOOTNOTE.match(token.content)):
                self.references.footnotes.add(note[1])
        for token in self.tokens:
            self.handle_token(token)
        blocks: list[Block] = []
        for block in self.output:
            if not isinstance(block, Token):
                blocks.append(block)
                continue
            key, address = _parse_definition(block)
            if key not in self.references.used_keys or self.references.links[key] != address:
                blocks.append(Paragraph(parse_inline(block.content, links.References())))
        return blocks

    def handle_token(self, token: Token) -> None:
        if token.level == 0 and token.nesting == 0:
            self.indents.clear()
        match token.type:
            case "list_item_open":
                self.close_item()
                number, delimiter = (int(token.info), token.markup) if token.info else (None, ".")
                self.item = _OpenItem(self.compute_depth(token), number, delimiter)
            case "list_item_close":
                self.close_item()
            case "blockquote_open" | "blockquote_close":
                self.quote_depth += token.nesting
            case "paragraph":
                self.add_paragraph(token.content)
            case "heading":
                spans = self.parse_spans(token.content)
                if self.item and not self.item.spans:
                    self.item.spans += (replace(span, is_bold=True) for span in spans)
                elif spans:
                    self.add_block(Heading(spans, len(token.markup)))
            case "fence" if token.content.strip():
                self.add_block(Code(_BLANK_LINES.sub("", token.content).rstrip(), token.info))
            case "table":
                self.add_table(**token.meta)
            case "unparsed":
                self.add_block(Code(_strip_citation_targets(token.content)))
            case "rule":
                self.add_block(Rule())
            case "definition":
                self.add_block(token)

    def parse_spans(self, text: str) -> Spans:
        return parse_inline(text, self.references)

    def add_block(self, block: Block | Token) -> None:
        self.close_item()
        self.output.append(block)

    def compute_depth(self, token: Token) -> int:
        """From the indent: models indent by two under "10. ", where CommonMark requires four."""
        assert token.map
        line = self.lines[token.map[0]].expandtabs(4)
        indent = len(line) - len(line.lstrip(" >"))
        while self.indents and indent < self.indents[-1] + 2:
            self.indents.pop()
        self.indents.append(indent)
        return len(self.indents) - 1

    def close_item(self) -> None:
        item, self.item = self.item, None
        if item and item.spans:
            self.output.append(Item(tuple(item.spans), item.depth, item.number, item.delimiter))
        elif item and item.number is not None:
            self.output.append(Paragraph((Span(f"{item.number}{item.delimiter}"),)))

    def add_paragraph(self, text: str) -> None:
        if note := links.FOOTNOTE.match(text):
            body = self.parse_spans(text[note.end() :])
            self.add_block(Note((Span(f"[{note[1]}] "), *body)))
        elif not (spans := self.parse_spans(text)):
            return
        elif self.item:
            self.item.spans += (Span("\n"), *spans) if self.item.spans else spans
        else:
            self.add_block(Quote(spans) if self.quote_depth else Paragraph(spans))

    def add_table(self, rows: Sequence[Sequence[str]], right_aligned: Container[int]) -> None:
        width = max(map(len, rows))
        header, *body = (
            tuple([parse_inline(cell, self.references) for cell in row] + [()] * (width - len(row)))
            for row in rows
        )
        if any(header) or any(map(any, body)):
            is_numeric = (
                i in right_aligned or _is_numeric_column(row[i] for row in body)
                for i in range(width)
            )
            self.add_block(Table(header, tuple(body), tuple(is_numeric)))


def _parse_definition(token: Token) -> tuple[str, str]:
    match = links.DEFINITION.fullmatch(token.content)
    assert match
    return links.normalize_label(match[1]), links.extract_address(match[2])


def _is_numeric_column(column: Iterable[Spans]) -> bool:
    texts = (join_spans([span for span in cell if span.source is None]).strip() for cell in column)
    values = (text for text in texts if text.lower() not in _NO_VALUE)
    return bool(_NUMBER.fullmatch(next(values, ""))) and all(map(_NUMBER.fullmatch, values))

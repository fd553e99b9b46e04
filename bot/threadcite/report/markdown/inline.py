"""Parses the text of one block into spans, in a single pass."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from threadcite.report.blocks import Span, Spans, join_spans
from threadcite.report.markdown import links
from threadcite.report.markdown.emphasis import DelimiterRun, make_run, pair_runs
from threadcite.report.model import CITATION_SCHEME

_SPECIAL = re.compile(
    r"(?=[*_~`\\\[!<&\n]|[hH][tT]|ww)(?:"
    r"(?P<mask>(?<![^\s(])\*{2,}+(?:[-/.@]\*{2,}+)++|(?<=[\w*]-)\*++(?=-[*\d]{2})|\*{4,}|_{4,}|~{3,})"
    r"|(?P<run>\*+|~~|(?<![A-Za-z0-9])_+|_++(?![A-Za-z0-9]))"
    r"|(?P<code>`+)"
    r"|(?P<bracket>!?\[|\\\[(?=\[\d))"
    r"|(?P<backslash>\\)"
    r"|(?P<newline>\n|(?i:</?br *+/?>)[ \t]*\n?)"
    r"|(?P<angle><)"
    rf"|(?P<entity>{links.ENTITY})"
    r"|(?P<url>(?<![A-Za-z0-9])(?i:https?://)|(?<![A-Za-z0-9./@-])www\.(?=[\w-]++\.\w))"
    r")"
)
_BACKTICKS = re.compile(r"``*")  # Found much faster than "`+".
_WORD = re.compile(r"\S+")
# Indicates a path, a pattern or a quoted SQL string, whose backslashes are data.
_VERBATIM_WORD = re.compile(
    r"\\[^\W_]|\\\\|\b[A-Za-z]:\\|\\\.[^\s\d]|\\\*\.|^\W?[\^']|^[.%~]\S*\\"
    r"|[A-Z]{2}\\_[a-z]|[^\\]\][+{]|\(\.[*+]|^\W?\\\.|\[\w\\-\w|^¯"
)
_SAME_PATH = re.compile(r"\w(?: \w{1,20}){0,2} \w")
_ESCAPABLE = frozenset("*_`[]()#+-.!|<>~$&%=\n")
_CITATION = re.compile(rf"{CITATION_SCHEME}([0-9]{{1,9}})")
_CITATION_LABEL = re.compile(r"\^?([0-9]{1,2})|\\?\[\^?([0-9]{1,4})\\?\]")
_OPERAND_END = re.compile(r"(?:[A-Za-z0-9\])]|(?<=\w)_)\[")
_SQL_TAG = re.compile(r"^sql\s")

Piece = str | Span | DelimiterRun
Style = tuple[bool, bool, bool]  # Bold, italic, strikethrough.
_UNSTYLED = (False, False, False)


def parse_inline(text: str, references: links.References, *, is_in_label: bool = False) -> Spans:
    text = text.strip()
    if "@" not in text and not _SPECIAL.search(text):
        return (Span(text),) if text else ()
    return _trim_spans(_InlineParser(text, references, is_in_label).parse_spans())


class _InlineParser:
    """Each group of `_SPECIAL` has a `read_<group>` method, which returns the next offset."""

    def __init__(self, text: str, references: links.References, is_in_label: bool) -> None:
        self.text = text
        self.references = references
        self.is_in_label = is_in_label
        self.pieces: list[Piece] = []
        self.runs: list[DelimiterRun] = []
        self.line = 0

    def parse_spans(self) -> list[Span]:
        offset = 0
        while match := _SPECIAL.search(self.text, offset):
            self.pieces.append(self.text[offset : match.start()])
            offset = getattr(self, f"read_{match.lastgroup}")(match)
        self.pieces.append(self.text[offset:])
        if self.runs:
            pair_runs(self.text, self.runs)
        if "@" in self.text:
            return [part for span in self.apply_styles() for part in _link_email_addresses(span)]
        return list(self.apply_styles())

    def apply_styles(self) -> Iterator[Span]:
        depth = {"bold": 0, "italic": 0, "strike": 0}
        text = ""
        style = _UNSTYLED
        for piece in self.pieces:
            if isinstance(piece, str):
                text += piece
            elif isinstance(piece, Span):
                if text:
                    yield Span(text, *style)
                yield _apply_style(piece, style)
                text = ""
            else:
                for name in piece.closed_styles:
                    depth[name] -= 1
                for name in piece.opened_styles:
                    depth[name] += 1
                next_style = (depth["bold"] > 0, depth["italic"] > 0, depth["strike"] > 0)
                if next_style != style:
                    if text:
                        yield Span(text, *style)
                    text, style = "", next_style
                text += piece.char * piece.unpaired_count
        if text:
            yield Span(text, *style)

    def add_pieces(self, end: int, *pieces: Piece) -> int:
        self.pieces += pieces
        return end

    def read_mask(self, match: re.Match[str]) -> int:
        return self.add_pieces(match.end(), match[0])

    def read_run(self, match: re.Match[str]) -> int:
        start, end = match.span()
        self.runs.append(run := make_run(self.text, start, end, self.line))
        return self.add_pieces(end, run)

    def read_newline(self, match: re.Match[str]) -> int:
        self.line += 1
        return self.add_pieces(match.end(), "\n")

    def read_entity(self, match: re.Match[str]) -> int:
        return self.add_pieces(match.end(), links.decode_entity(match[0]))

    @cached_property
    def backticks(self) -> dict[int, list[int]]:
        """The start offsets of the backtick runs, by run length."""
        starts = defaultdict(list)
        for run in _BACKTICKS.finditer(self.text):
            starts[len(run[0])].append(run.start())
        return starts

    def read_code(self, match: re.Match[str]) -> int:
        start, end = match.span()
        run_starts = self.backticks[end - start]
        closer = bisect_right(run_starts, start)
        neighbours = self.text[max(start - 1, 0) : start] + self.text[end : end + 1]
        is_apostrophe = len(neighbours) == 2 and neighbours.isascii() and neighbours.isalnum()
        if closer == len(run_starts) or is_apostrophe:
            return self.add_pieces(end, match[0])
        code = self.text[end : run_starts[closer]]
        if end - start >= 3:
            code = _SQL_TAG.sub("", code)
        if code.startswith(" ") and code.endswith(" ") and code.strip():
            code = code[1:-1]
        return self.add_pieces(
            run_starts[closer] + end - start, Span(code, is_code=True) if code else ""
        )

    @cached_property
    def verbatim_words(self) -> list[int]:
        """The start and end of each, in one ascending list."""
        boundaries: list[int] = []
        for word in _WORD.finditer(self.text):
            if "\\" not in word[0]:
                continue
            # A directory name may contain spaces.
            is_in_path = boundaries and _SAME_PATH.fullmatch(
                self.text, boundaries[-1] - 1, word.start() + 1
            )
            if is_in_path or _VERBATIM_WORD.search(word[0]):
                boundaries += word.span()
        return boundaries

    def read_backslash(self, match: re.Match[str]) -> int:
        start, end = match.span()
        escaped = self.text[end : end + 1]
        if escaped not in _ESCAPABLE or bisect_right(self.verbatim_words, start) % 2:
            return self.add_pieces(end, "\\")
        return end if escaped == "\n" else self.add_pieces(end + 1, escaped)

    def read_url(self, match: re.Match[str]) -> int:
        start = match.start()
        rest = links.BARE_URL.match(self.text, match.end())
        if not rest:
            return self.add_pieces(match.end(), match[0])
        is_emphasised = self.text[max(start - 1, 0)] == "_"
        url_text = match[0] + rest[0].rstrip(".,;:!?*~'|" + "_" * is_emphasised)
        address = links.extract_address(url_text)
        return self.add_pieces(start + len(url_text), Span(address, url=links.to_url(address)))

    def read_angle(self, match: re.Match[str]) -> int:
        link = links.ANGLE_LINK.match(self.text, match.start())
        if not link:
            return self.add_pieces(match.end(), "<")
        target, label, mailbox = link.groups("")
        self.add_link(label or mailbox, links.extract_address(target) or f"mailto:{mailbox}")
        return link.end()

    def read_bracket(self, match: re.Match[str]) -> int:
        start = match.start()
        citation = links.BRACKETED_CITATION.match(self.text, start)
        if citation and self.add_inline_link(f"[{citation[1]}]", citation[2]):
            return citation.end()
        if match[0] == "\\[":
            return self.add_pieces(match.end(), "[")
        # "Up 5%![1](…)" ends a sentence, and shows no image.
        if match[0] == "![" and self.text[max(start - 1, 0) : start].strip(" \n(*_[|:"):
            return self.add_pieces(start + 1, "!")
        link = links.INLINE_LINK.match(self.text, start)
        if not link:
            return self.add_pieces(match.end(), match[0])
        label, target, reference = link.groups()
        after_label = link.end(1) + 1
        if target is not None and self.is_subscript(start, target):
            return self.add_pieces(match.end(), match[0])
        if target is not None and self.add_inline_link(label, target):
            return link.end()
        if label.startswith("^") and self.is_footnote(label[1:], after_label):
            return self.add_pieces(after_label, f"[{label[1:]}]")
        # "[1][2]" is two citations, and not a link labelled 1.
        if reference is not None and not (label.isdigit() and reference.isdigit()):
            address = self.references.resolve_label(reference or label)
            if address and self.add_link(label, address):
                return link.end()
        if (address := self.references.resolve_label(label)) and self.add_link(label, address):
            return after_label
        return self.add_pieces(match.end(), match[0])

    def is_subscript(self, start: int, target: str) -> bool:
        """As in "x[i](a/b.csv)": attached to an operand, with a `target` that cannot be opened."""
        is_attached = start > 0 and _OPERAND_END.match(self.text, start - 1)
        return bool(is_attached) and not (
            _CITATION.fullmatch(target) or links.to_url(links.extract_address(target))
        )

    def is_footnote(self, name: str, end: int) -> bool:
        """As opposed to the character class in "[^0-9]+"."""
        has_quantifier = self.text[end : end + 1] in ("+", "{")
        return name in self.references.footnotes or (name.isdigit() and not has_quantifier)

    def add_inline_link(self, label: str, target: str) -> bool:
        """A citation has one syntax, so that an adapter can detect a model's imitation of it."""
        if not (citation := _CITATION.fullmatch(target)):
            return self.add_link(label, links.extract_address(target))
        if not _CITATION_LABEL.fullmatch(label) and label != citation[1]:
            self.pieces.append(label and f"{label} ")
        self.pieces.append(self.references.get_citation_span(int(citation[1])))
        return True

    def add_link(self, label: str, address: str) -> bool:
        url = links.to_url(address)
        if not address and " " in label.strip():  # As opposed to the call in "handlers[i]()".
            self.pieces.append(label)
            return True
        if not url and not links.ADDRESS.match(address):
            return False
        if number_label := _CITATION_LABEL.fullmatch(label):
            spans: Spans = [Span(f"[{number_label[1] or number_label[2]}]")]
        elif self.is_in_label:
            spans = [Span(label)] if label.strip() else []
        else:
            spans = parse_inline(label, self.references, is_in_label=True)
        if url:
            self.pieces += (
                Span(s.text, s.is_bold, s.is_italic, s.is_strikethrough, s.is_code, url)
                for s in spans or [Span(address)]
            )
        elif spans and join_spans(spans) != address:
            self.pieces.append(f"{join_spans(spans)} ({address})")
        else:
            self.pieces.append(address)
        return True


def _apply_style(span: Span, style: Style) -> Span:
    if style == _UNSTYLED or span.source is not None:
        return span
    is_bold, is_italic, is_strikethrough = style
    return replace(
        span,
        is_bold=is_bold or span.is_bold,
        is_italic=is_italic or span.is_italic,
        is_strikethrough=is_strikethrough or span.is_strikethrough,
    )


def _link_email_addresses(span: Span) -> Iterator[Span]:
    offset = 0
    if "@" in span.text and not span.is_code and not span.url:
        for match in links.EMAIL.finditer(span.text):
            if match.start() > offset:
                yield replace(span, text=span.text[offset : match.start()])
            yield replace(span, text=match[0], url=links.to_url(f"mailto:{match[0]}"))
            offset = match.end()
    if offset < len(span.text):
        yield replace(span, text=span.text[offset:]) if offset else span


def _trim_spans(spans: list[Span]) -> Spans:
    if spans and not spans[0].text[0].isspace() and not spans[-1].text[-1].isspace():
        return tuple(spans)
    visible_indexes = [index for index, span in enumerate(spans) if not span.text.isspace()]
    if not visible_indexes:
        return ()
    spans = spans[visible_indexes[0] : visible_indexes[-1] + 1]
    if spans[0].text[0].isspace() and not spans[0].is_code:
        spans[0] = replace(spans[0], text=spans[0].text.lstrip())
    if spans[-1].text[-1].isspace() and not spans[-1].is_code:
        spans[-1] = replace(spans[-1], text=spans[-1].text.rstrip())
    return tuple(spans)

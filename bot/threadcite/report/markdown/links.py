"""Link syntax in an agent's markdown."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from html import unescape
from html.entities import html5

from threadcite.report.blocks import Span
from threadcite.report.sanitize import sanitize_text, sanitize_url

# Scripts written without spaces around a link or an emphasis.
CJK = "\u1100-\u11ff\u3040-\u30ff\u3130-\u318f\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\u0e00-\u0e7f"


def build_balanced_pattern(character_pattern: str, depth: int = 8) -> str:
    """A regex for balanced parentheses, which dashboard URLs nest deeply."""
    inner = f"|{build_balanced_pattern(character_pattern, depth - 1)}" if depth > 1 else ""
    return rf"\((?:{character_pattern}{inner})*+\)"


_NESTED = build_balanced_pattern(r"[^()\n]")
_TITLE = r"""(?:"[^"\n]*+"|'[^'\n]*+'|“[^“”\n]*+”)"""
_LABEL = r"(?:[^\[\]]|\[[^\[\]]*+\])*+"
_TARGET = (
    rf"\s*+<[^<>\n]*+>(?:\s++{_TITLE})?\s*+(?=\))"
    rf"|(?:\\[()]|[^()\n]|{_NESTED})*+(?=\))"
    r"|https?://[^\s\[)]++(?=\))"
)
_URL_CHARACTER = rf"""(?!\*\*|~~|[,;|]https?://)[^\s<>()\[\]"`\\{CJK}\u2013-\u2026\u3000-\u303f\uff00-\uffef«»]"""

ENTITY = r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});"
INLINE_LINK = re.compile(rf"!?\[({_LABEL})\](?:\(({_TARGET})\)|\[([^\[\]]*+)\])?")
BRACKETED_CITATION = re.compile(rf"\\?\[\[([0-9]{{1,4}})\]\(({_TARGET})\)\\?\]")
ANGLE_LINK = re.compile(
    r"<((?i:https?://|mailto:)(?:[^\n<>|]++(?=\|)|[^\s<>|]++))(?:\|([^<>\n]*+))?>"
    r"|<([\w.+-]++@[\w-]++(?:\.[\w-]++)++)>"
)
BARE_URL = re.compile(
    rf"(?:{_URL_CHARACTER}|\\[_&]|(?<=[/=#_-])[{CJK}]++|{build_balanced_pattern(_URL_CHARACTER, 4)}"
    rf"|\[(?!\^|\d+\])(?:{_URL_CHARACTER})*+\](?!\())++"
)
EMAIL = re.compile(r"(?<![\w.+*/:@-])[\w.+-]++@[\w-]++(?:\.[A-Za-z][\w-]++)++(?![:*])", re.ASCII)
DEFINITION = re.compile(
    r"\[([^\[\]]++)\]:\s*+((?=<?(?i:https?://|mailto:))(?:<[^<>]++>|[^\s<>]++))"
    rf"(?:\s++(?:{_TITLE}|\([^()]*+\)))?"
)
FOOTNOTE = re.compile(r"\[\^([^\s\[\]]++)\]:\s*")
# A link target of any scheme, as opposed to the argument in "scores[i](x)".
ADDRESS = re.compile(r"[A-Za-z][\w+.-]*+:|\.{0,2}/|#\w|(?=[\w.-]++/)[\w/-]++\.[a-z]{2}")

_TRAILING_TITLE = re.compile(rf"\s{_TITLE}$")
_ENCODED = re.compile(rf"\\([_()&*#~|\[\]])|{ENTITY}")


@dataclass
class References:
    """A document's citations, links and footnotes, and the link definitions in use."""

    citations: Mapping[int, Span] | None = None
    links: dict[str, str] = field(default_factory=dict)
    footnotes: set[str] = field(default_factory=set)
    used_keys: set[str] = field(default_factory=set)

    def get_citation_span(self, number: int) -> Span:
        if self.citations is None:
            return Span(f"[{number}]", source=number)
        return self.citations.get(number) or Span(f"[{number}]")

    def resolve_label(self, label: str) -> str | None:
        if address := self.links.get(key := normalize_label(label)):
            self.used_keys.add(key)
        return address


def normalize_label(label: str) -> str:
    return " ".join(label.casefold().split())


def decode_entity(entity: str) -> str:
    """Only a complete entity name is decoded: "&notes;" is not "¬es;"."""
    is_known = entity[1] == "#" or entity[1:] in html5
    return sanitize_text(unescape(entity) or entity) if is_known else entity


def extract_address(target: str) -> str:
    """`target` without its title, angle brackets and escapes."""
    address = _TRAILING_TITLE.sub("", target.strip()).strip()
    if address.startswith("<") and address.endswith(">"):
        address = address[1:-1]
    return _ENCODED.sub(lambda match: match[1] or decode_entity(match[0]), address)


def to_url(address: str) -> str | None:
    return sanitize_url(f"https://{address}" if address.startswith("www.") else address)

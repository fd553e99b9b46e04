"""Rewrites Genie's citation markup to the core's format."""

import re
from collections.abc import Callable
from urllib.parse import parse_qs

from threadcite.report.model import CITATION_SCHEME, format_citation

STATEMENT_PREFIX = "sql."  # In a directive, before the `statement_id` of a query.
DOCUMENT_PREFIX = "volume_file."
UNKNOWN_SOURCE = r"\[source not available\]"

# [1](url), [[1]](url) or [\[1\]](url). A bare [1] has no target, so it stays text.
_LINK = r"\[(?:\^?\d+|\\?\[\d+\\?\])\]\(<?(https?://[^\s()<>\[\]]+)>?\)"
_ONE_LINK = re.compile(_LINK)
_LINKS = rf"{_LINK}(?:[,; ]{{0,3}}{_LINK}){{0,30}}"
_TARGET = re.compile(r"[^\[\]\s,;]{1,200}")
_TARGETS = rf"{_TARGET.pattern}(?:[,;][ ]?{_TARGET.pattern}){{0,30}}"
_DIRECTIVE = (
    rf":(?:citation\[|cite\[(?={re.escape(STATEMENT_PREFIX)}|{re.escape(DOCUMENT_PREFIX)}))"
)
_ONLY_CITATIONS = re.compile(
    rf"(?:(?:\\?\[{_LINKS}\\?\]|{_LINK}|{_DIRECTIVE}{_TARGETS}\])[,; ]{{0,3}}){{1,30}}"
)
_MARKUP = re.compile(
    rf"""
    (?=[`~!\\\[\]:]|^[ ])  # The first character of every branch, to skip plain text quickly.
    (?:
      (?P<code> ^[ ]*(?P<fence>`{{3,}}+(?![^\n]*`)|~{{3,}}+) (?s:.*?) (?:^[ ]*(?P=fence)|\Z)
              | (?P<code_bang>(?<!\\)!)?
                (?<![`\\])(?P<ticks>`{{1,3}})(?!`) [^\n]*? (?<!`)(?P=ticks)(?!`) )
    | (?P<bang>(?<!\\)!)?
      (?: \\?\[ (?P<bracketed>{_LINKS}) \\?\]
        | (?<!\\) (?P<links>{_LINK})
        | {_DIRECTIVE} (?P<targets>{_TARGETS}) \] )
    | (?P<forged>\]\() (?={CITATION_SCHEME})
    | :embedChart\{{ [^}}\n]{{0,200}} \}}
    )
    """,
    re.VERBOSE | re.MULTILINE,
)


def rewrite_citations(
    markdown: str,
    get_query_number: Callable[[str, str], int | None],
    get_document_number: Callable[[str], int],
) -> str:
    """`get_query_number` takes a call's id, or a statement's after `STATEMENT_PREFIX`, and the
    workspace's id. It returns None for an unknown query."""

    def replace_link(match: re.Match[str]) -> str:
        query = parse_qs(match[1].partition("#")[0].partition("?")[2].replace("&amp;", "&"))
        number = get_query_number(query.get("gra_focus", [""])[0], query.get("o", [""])[0])
        return format_citation(number) if number else match[0]

    def format_target(target: str) -> str:
        if not target.startswith(STATEMENT_PREFIX):
            return format_citation(get_document_number(target))
        number = get_query_number(target, "")
        return format_citation(number) if number else UNKNOWN_SOURCE

    def unwrap_code_span(match: re.Match[str]) -> str:
        """The span's citations, if it holds nothing else and all of them are known."""
        content = match[0].removeprefix("!").strip("`").strip()
        if not _ONLY_CITATIONS.fullmatch(content):
            return match[0]
        cited = _MARKUP.sub(replace_markup, content)
        if UNKNOWN_SOURCE in cited or _ONE_LINK.search(cited):
            return match[0]
        return f"\\!{cited}" if match["code_bang"] else cited

    def replace_markup(match: re.Match[str]) -> str:
        if match["ticks"]:
            return unwrap_code_span(match)
        if match["code"]:
            return match[0]
        if match["forged"]:  # Only a query that ran can be a source, whatever the text says.
            return "]\\("
        if match["targets"]:
            cited = "".join(map(format_target, _TARGET.findall(match["targets"])))
        elif links := match["bracketed"] or match["links"]:
            cited = _ONE_LINK.sub(replace_link, links)
            if cited == links:
                return match[0]
        else:
            return ""  # A placeholder for a chart, which arrives as a separate part.
        return f"\\!{cited}" if match["bang"] else cited  # "![" would open an image.

    return _MARKUP.sub(replace_markup, markdown)

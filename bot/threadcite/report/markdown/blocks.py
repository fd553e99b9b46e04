"""Block rules for markdown-it that preserve comparisons, signs and years."""

import re

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from threadcite.report.markdown.lines import emit_token, get_line
from threadcite.report.markdown.links import CJK, DEFINITION, FOOTNOTE
from threadcite.report.markdown.tables import parse_table

# Deeper markers stay text. markdown-it drops content beyond its own nesting limit.
MAX_LEVEL = 40

_HEADING = re.compile(
    r"(?!# (?:of |[|=:]))(#{1,6}+)"
    rf"(?:(?:\s++|(?<=##)(?=[A-Z][a-z]|\d\d?\. |\*\*\w|[{CJK}]))(.*))?"
)
_RULE = re.compile(r"(?:- *){3,}+|(?:_ *){3,}+|\*\*\*|\* \* \*")
_UNDERLINE = re.compile(r"={2,}")
# Not "+ 3", "2024. ", "007. " or a number alone on its line.
_ITEM = re.compile(r"[-*](?:[ \t]|$)|\+[ \t]++(?![$€£¥]?\.?\d)|[1-9][0-9]{0,2}[.)][ \t]+\S")
# Lines such as "+ 400 new" and "- 150 churned". With both signs among them, they are a sum.
_TERM = r"[-+] [^\d\n]*+\d.*+\n?"
_TERMS = re.compile(rf"^( *+){_TERM}(?:\1{_TERM})++", re.MULTILINE)
_COMPARISON = re.compile(r">+ ?=|>+\s*+(?!\d{1,3}[.)] )[-+−~]?(?:[A-Z]{0,2}[$€£¥₹₩] ?)?\.?\d")
_FENCE = re.compile(r"(`{3,}+(?=[^`]*$)|~{3,}+(?!.*~~))[ \t]*(.*)")
_TILDES = re.compile(r"~~~++(.*)")
_LANGUAGE = re.compile(
    r"(?!SELECT$|WITH$)\{?\.?([A-Za-z][\w+#.-]{0,29})\}?(?::\S+| +(?:\w+=|\{).*)?"
)
_FENCE_AFTER_TEXT = re.compile(r"(?:(?<=[:：])|(?<=[:：] )|(?=```[a-z]))```[a-z]*$")
_CODE = re.compile(
    r"(?:SELECT|WITH|CREATE|INSERT|UPDATE|DELETE|MERGE|select|def|import)\b|\w+ = |\{"
)
_NESTING_LANGUAGES = {"markdown", "md", "text", ""}


def _is_after_list_marker(state: StateBlock, line: int) -> bool:
    """Whether a list marker precedes the text of `line`, as in "- > 5%" or "1. - 3"."""
    start = state.bMarks[line]
    return bool(state.src[start : start + state.tShift[line]].strip())


def _parse_heading(state: StateBlock, start: int, end: int, is_silent: bool) -> bool:
    match = _HEADING.fullmatch(get_line(state, start))
    if match and not is_silent:
        opening, text = match.groups("")
        title, _, closing = text.rpartition(" ")
        if closing == opening or (len(closing) > 1 and not closing.strip("#")):
            text = title
        emit_token(state, "heading", text, start + 1).markup = opening
    return bool(match)


def _parse_rule(state: StateBlock, start: int, end: int, is_silent: bool) -> bool:
    is_rule = _RULE.fullmatch(get_line(state, start)) and not _is_after_list_marker(state, start)
    if is_rule and not is_silent:
        emit_token(state, "rule", "", start + 1)
    return bool(is_rule)


def _find_sum_lines(source: str) -> set[int]:
    lines: set[int] = set()
    line = offset = 0
    for terms in _TERMS.finditer(source) if "+ " in source else ():
        line, offset = line + source.count("\n", offset, terms.start()), terms.start()
        signs = [term.lstrip()[0] for term in terms[0].splitlines()]
        if len(set(signs)) == 2:
            lines.update(range(line, line + len(signs)))
    return lines


def _is_item(state: StateBlock, line: int) -> bool:
    return bool(_ITEM.match(get_line(state, line))) and line not in state.env["sums"]


def _parse_list(state: StateBlock, start: int, end: int, is_silent: bool) -> bool:
    if not _is_item(state, start) or _is_after_list_marker(state, start):
        return False
    return state.level < MAX_LEVEL and (
        is_silent or rules_block.list_block(state, start, end, False)
    )


def _is_list_end(state: StateBlock, start: int, end: int, is_silent: bool) -> bool:
    return is_silent and (not _is_item(state, start) or _parse_rule(state, start, end, True))


def _is_quoted(line: str) -> bool:
    return line.startswith(">") and not _COMPARISON.match(line)


def _parse_quote(state: StateBlock, start: int, end: int, is_silent: bool) -> bool:
    text = get_line(state, start)
    if not text.startswith(">") or state.level >= MAX_LEVEL:
        return False
    # "> 80% of sales" may mean "more than", unless the next line is plainly quoted.
    next_text = get_line(state, start + 1) if start + 1 < end else ""
    if _COMPARISON.match(text) and not (text.startswith("> ") and _is_quoted(next_text)):
        return False
    if _is_after_list_marker(state, start) and not text.startswith(('> "', "> “")):
        return False
    if is_silent:
        return True
    # Only lines with a marker continue it. Lookahead for lazy continuation takes quadratic time.
    stop = start + 1
    while stop < end and state.sCount[stop] >= state.blkIndent:
        next_text = get_line(state, stop)
        if not next_text.startswith(">") or next_text.startswith(">="):
            break
        stop += 1
    return rules_block.blockquote(state, start, stop, False)


def _is_fence_opening(state: StateBlock, start: int, end: int, opening: re.Match[str]) -> bool:
    """Tildes also mean "about" or divide text, so they need a closing marker or code after them."""
    is_spaced = opening[0].startswith(f"{opening[1]} ")
    if opening[1][0] == "`":
        return start + 1 < end or not is_spaced
    if not is_spaced and start + 1 < end and _CODE.match(get_line(state, start + 1)):
        return True
    closing = _TILDES.search(state.src, state.eMarks[start])
    return closing is not None and (not closing[1].strip() or opening[2] in ("md", "markdown"))


def _parse_fence(state: StateBlock, start: int, end: int, is_silent: bool) -> bool:
    opening = _FENCE.fullmatch(get_line(state, start))
    if not opening or not _is_fence_opening(state, start, end, opening):
        return False
    if is_silent:
        return True
    marker, info = opening.groups()
    language_match = _LANGUAGE.fullmatch(info)
    language = language_match[1].lower() if language_match else ""
    lines = [info.removeprefix("sql ")] if info and not language_match else []
    line, nesting_depth = start + 1, 0
    while line < end:
        text = get_line(state, line)
        code = state.getLines(line, line + 1, state.sCount[start], False)
        next_fence = _FENCE.fullmatch(text) if text.startswith(marker) else None
        if next_fence and next_fence[2]:
            if language not in _NESTING_LANGUAGES:
                break  # This fence was never closed, and the next one begins.
            nesting_depth += 1
        elif next_fence and nesting_depth:
            nesting_depth -= 1
        elif next_fence or (text.endswith(marker) and text.count("`") == len(marker)):
            lines.append(code.rstrip().rstrip(marker[0]))
            line += 1
            break
        lines.append(code)
        line += 1
    emit_token(state, "fence", "\n".join(lines), line).info = language
    return True


def _parse_indented_code(state: StateBlock, start: int, end: int, is_silent: bool) -> bool:
    """Models also indent prose and lists, so the first line must match `_CODE`."""
    if state.sCount[start] - state.blkIndent < 4 or not _CODE.match(get_line(state, start)):
        return False
    stop = start + 1
    while stop < end and state.sCount[stop] >= state.sCount[start] and not state.isEmpty(stop):
        stop += 1
    emit_token(state, "fence", state.getLines(start, stop, state.sCount[start], False), stop)
    return True


def _parse_definition(state: StateBlock, start: int, end: int, is_silent: bool) -> bool:
    text = get_line(state, start)
    if FOOTNOTE.match(text):
        return is_silent or _parse_paragraph(state, start, end, False)
    match = DEFINITION.fullmatch(text)
    if match and not is_silent:
        emit_token(state, "definition", text, start + 1)
    return bool(match)


def _parse_paragraph(state: StateBlock, start: int, end: int, is_silent: bool) -> bool:
    lines: list[str] = []
    line = start
    while line < end and (text := get_line(state, line)):
        if lines:
            if len(lines) == 1 and _UNDERLINE.fullmatch(text):
                emit_token(state, "heading", lines[0], line + 1).markup = "#"
                return True
            is_outside_list = state.sCount[line] == 0 < state.blkIndent
            if (
                is_outside_list
                or _parse_marked_block(state, line, end, True)
                or parse_table(state, line, end, True)
            ):
                break
        if text.count("```") == 1 and (fence := _FENCE_AFTER_TEXT.search(text)):
            emit_token(state, "paragraph", "\n".join([*lines, text[: fence.start()]]), line)
            state.tShift[line] += fence.start()
            return _parse_fence(state, line, end, False)
        lines.append(text)
        line += 1
    emit_token(state, "paragraph", "\n".join(lines), max(line, start + 1))
    return True


_RULES_BY_MARKER = frozendict(
    {
        **dict.fromkeys("`~", (_parse_fence,)),
        **dict.fromkeys("-*", (_parse_rule, _parse_list)),
        **dict.fromkeys("+123456789", (_parse_list,)),
        "_": (_parse_rule,),
        ">": (_parse_quote,),
        "[": (_parse_definition,),
        "#": (_parse_heading,),
    }
)


def _parse_marked_block(state: StateBlock, start: int, end: int, is_silent: bool) -> bool:
    """Dispatches to the rules for the first character of line `start`."""
    first = state.bMarks[start] + state.tShift[start]
    for rule in _RULES_BY_MARKER.get(state.src[first : first + 1], ()):
        if rule(state, start, end, is_silent):
            return True
    return False


def _build_parser() -> MarkdownIt:
    """No HTML, and no heading made by a line of dashes."""
    parser = MarkdownIt("zero", {"maxNesting": MAX_LEVEL + 10})
    parser.core.ruler.enableOnly(["block"])
    rules = parser.block.ruler
    rules.at("paragraph", _parse_paragraph)
    rules.before("paragraph", "marked_block", _parse_marked_block)
    rules.before("paragraph", "pipe_table", parse_table)
    rules.before("paragraph", "indented_code", _parse_indented_code)
    rules.before("paragraph", "end_of_list", _is_list_end, {"alt": ["list"]})
    return parser


_PARSER = _build_parser()


def tokenize_blocks(source: str) -> list[Token]:
    return _PARSER.parse(source, {"sums": _find_sum_lines(source)})

"""Which runs of *, _ and ~ are emphasis. All others are arithmetic, SQL, masks or names."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from threadcite.report.markdown.arithmetic import is_arithmetic
from threadcite.report.markdown.links import CJK
from threadcite.report.markdown.underscores import MAX_PHRASE_LENGTH, is_underscore_emphasis

_CJK = re.compile(f"[{CJK}]")
_BEFORE_ITALIC = re.compile(r"""[\s(\[{"“‘«—–:>~\u3000-\u309f\uff00-\uff0f\uff1a-\uff1f]""")
_NEVER_AFTER_ITALIC = ")]},.;:/=_?+|\\'"
_MEANINGFUL = re.compile(r"[^\s*_~./@,:-]")
_ALIAS = re.compile(r"[\s,(][a-z][a-z0-9]?\.\Z")  # As in "SELECT o.*".
_STYLES = frozendict({1: ("italic",), 2: ("bold",), 3: ("bold", "italic")})
_UNPACKING = re.compile(r"kw|opt|param|[^A-Za-z\x80-\uffff]")

# Prefixes that attach to an emphasised word: Hebrew and Arabic particles, and "Q" or "FY".
_PARTICLE = re.compile(
    r"(?<!\w)(?:[\u05d1\u05d4\u05d5\u05db\u05dc\u05de\u05e9][\u05b0-\u05c2]*+"
    r"|[\u0627\u0628\u0633\u0641\u0643\u0644\u0648\u06a9][\u0640\u064b-\u0652]*+){1,4}\Z"
)
_PERIOD_PREFIX = re.compile(r"(?<![\w*])[A-Z][A-Za-z]{0,7}\Z")
_EMPHASISED = re.compile(r"(\*++)(?!\s)[^*\n]++(?<!\s)\1(?![\w*])")
# What follows the closer in "*2025*/*2026*", as opposed to the glob "*2025*/*2026*.csv".
_ALTERNATIVE = re.compile(r"/\*\w[^*\n/]*+\*(?!\.?\w|/(?!\*))")
_GLOB_SUFFIX = re.compile(r"\.[a-z]|_[a-z0-9]")


@dataclass(slots=True)
class DelimiterRun:
    """A run of one marker. Those of its characters that pair with no other run stay text."""

    char: str
    start: int
    end: int
    line: int
    size: int
    before: str  # The characters on either side. The edges of the text are line breaks.
    after: str
    unpaired_count: int
    opened_styles: tuple[str, ...] = ()
    closed_styles: tuple[str, ...] = ()


def make_run(text: str, start: int, end: int, line: int) -> DelimiterRun:
    before, after = text[start - 1] if start else "\n", text[end : end + 1] or "\n"
    return DelimiterRun(text[start], start, end, line, end - start, before, after, end - start)


def _is_operand(char: str) -> bool:
    return char.isalnum() and not _CJK.match(char)


class _PairingRules:
    def __init__(self, text: str) -> None:
        self.text = text

    def can_open(self, run: DelimiterRun) -> bool:
        before, after = run.before, run.after
        if after.isspace():
            return False
        if run.char != "*":
            is_wildcard = before == "*" and not self.text.startswith("**", max(run.start - 2, 0))
            is_in_name = (
                before.isalnum() if run.size == 1 else _is_operand(before)
            )  # 销售_订单_明细
            return not (is_wildcard or is_in_name) and before not in "\\/.%'"
        if run.size == 1:
            is_quoted = before == after == '"'
            is_at_boundary = bool(_BEFORE_ITALIC.match(before)) or after in "「『《“"
            return is_at_boundary and not is_quoted and after not in _NEVER_AFTER_ITALIC
        if _is_operand(before) or before in ")]":  # x**2, J**n, (a+b)**(c)
            return not _is_operand(after) and after not in "(-.,;:@/)"
        if after == "/":  # A path in bold, or a pattern such as **/*.csv
            return (
                run.size == 2
                and before.isspace()
                and self.text[run.end + 1 : run.end + 2].isalpha()
            )
        return after not in ("),;" if run.size == 2 else "),;.-@")

    def is_after_prefix(self, run: DelimiterRun) -> bool:
        """Whether `run` opens an emphasis that ends a prefixed word, as in "Q**3**"."""
        if run.char != "*" or run.before.isspace() or not _EMPHASISED.match(self.text, run.start):
            return False
        start = max(run.start - 12, 0)
        if run.size == 2 and run.after.isdigit() and run.before.isascii():
            return bool(_PERIOD_PREFIX.search(self.text, start, run.start))
        return bool(_PARTICLE.search(self.text, start, run.start))

    def is_after_separator(self, run: DelimiterRun, closer: DelimiterRun | None) -> bool:
        """Whether one sign separates `run` from the emphasis before it, as in "*a*-*b*"."""
        is_adjacent = closer is not None and (closer.char, closer.end) == (run.char, run.start - 1)
        return is_adjacent and not run.before.isalnum() and run.after.isalnum()

    def can_close(self, run: DelimiterRun) -> bool:
        before, after = run.before, run.after
        if before.isspace() or before == "(":
            return False
        if run.char != "*":
            return not _is_operand(after)
        if run.size == 1:
            if _ALIAS.search(self.text, max(run.start - 4, 0), run.start):
                return False
            if _GLOB_SUFFIX.match(self.text, run.end):
                return False
            if after == "/":
                return bool(_ALTERNATIVE.match(self.text, run.end))
            return not _is_operand(after) and before not in "\\/_" and after not in "($"
        is_mask = (before.isdigit() or before == "-") and after.isdigit()  # 41**22, ACCT-**78
        return not is_mask and after != "@" and before + after != "//"

    def can_only_close(self, run: DelimiterRun | None) -> bool:
        return run is not None and self.can_close(run) and not self.can_open(run)

    def can_pair(
        self, run: DelimiterRun, opener: DelimiterRun, next_run: DelimiterRun | None
    ) -> bool:
        if run.size != opener.size and 3 not in (run.size, opener.size):
            return False
        is_whole_text = opener.start == 0 and run.end == len(self.text)
        if run.size == 1 and run.line != opener.line and not is_whole_text:
            return False
        if not _MEANINGFUL.search(
            self.text, opener.end, min(run.start, opener.end + MAX_PHRASE_LENGTH)
        ):
            return run.size == 2 and run.start == opener.end + 1 and self.can_open(opener)
        if run.char == "_":
            is_single, is_whole_line = opener.size == 1, opener.before == run.after == "\n"
            return self.can_close(run) and is_underscore_emphasis(
                self.text, opener.end, run.start, is_single=is_single, is_whole_line=is_whole_line
            )
        if run.char == "~":
            return self.can_close(run)
        if run.size == opener.size and is_arithmetic(self.text, opener.start, run.end, run.size):
            return False
        if run.size == 1:
            return self.can_close(run)
        before, after = run.before, run.after
        # In "**2 ** n**" and "**x**n**" it is the last run that closes.
        if self.can_close(run):
            if not (next_run and _is_operand(after) and _is_operand(before)):
                return True
            if _is_operand(next_run.after) and not _EMPHASISED.match(self.text, next_run.start):
                return True  # `next_run` is an operator, as in "**3**x, x**2".
            if before.isalpha() and after.isdigit():  # An exponent, as in "**R**2 + X**2**".
                return not self.can_close(next_run)
            return not self.can_only_close(next_run) or self.is_after_prefix(next_run)
        # Models write "**Total: **5" and "**bold **".
        last = self.text[max(run.start - 2, 0)]
        is_prose = last != "," and not _UNPACKING.match(self.text, opener.end)
        is_padded = (
            before == " " and run.line == opener.line and (is_prose or not _is_operand(after))
        )
        before_opener = opener.before
        is_anchored = (
            self.can_open(opener) or before_opener == "\n" or bool(_CJK.match(before_opener))
        )
        return is_padded and is_anchored and not self.can_only_close(next_run)

    def can_open_loosely(self, run: DelimiterRun, next_run: DelimiterRun | None) -> bool:
        """As in "** Total**" and "Top**3**产品"."""
        if run.char != "*" or run.size != 2 or not next_run:
            return False
        before, after = run.before, run.after
        if after == " ":
            return before.isspace() or bool(_CJK.match(before))
        return after.isalnum() and bool(_CJK.match(next_run.after))


def _iterate_with_next_similar(
    runs: Sequence[DelimiterRun],
) -> Iterator[tuple[DelimiterRun, DelimiterRun | None]]:
    latest: dict[tuple[str, int], DelimiterRun] = {}
    pairs = []
    for run in reversed(runs):
        pairs.append((run, latest.get((run.char, run.size))))
        latest[run.char, run.size] = run
    return reversed(pairs)


def pair_runs(text: str, runs: Sequence[DelimiterRun]) -> None:
    """Sets `opened_styles`, `closed_styles` and `unpaired_count` on each of `runs`."""
    rules = _PairingRules(text)
    openers_by_char: dict[str, list[DelimiterRun]] = {"*": [], "_": [], "~": []}
    closer: DelimiterRun | None = None
    for run, next_run in _iterate_with_next_similar(runs):
        openers = openers_by_char[run.char]
        # An opener that never closes, as in "**rows with *id**", must not hide the one before it.
        for opener in openers[:-4:-1]:
            if run.unpaired_count and rules.can_pair(run, opener, next_run):
                paired_count = min(run.unpaired_count, opener.unpaired_count)
                styles = ("strike",) if run.char == "~" else _STYLES[paired_count]
                opener.opened_styles += styles
                run.closed_styles += styles
                opener.unpaired_count -= paired_count
                run.unpaired_count -= paired_count
                while openers.pop() is not opener:
                    pass
                if opener.unpaired_count:
                    openers.append(opener)
        if run.closed_styles:
            closer = run
        elif (
            rules.can_open(run)
            or rules.is_after_separator(run, closer)
            or (
                all(other.size != run.size for other in openers[-3:]) and rules.is_after_prefix(run)
            )
            or (not openers and rules.can_open_loosely(run, next_run))
        ):
            if run.size == 1 and openers and openers[-1].size == 1:
                openers.pop()  # Italics do not nest, so that one was a sign or part of a name.
            openers.append(run)

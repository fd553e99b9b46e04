"""A text run ends after every delimiter that Teams for iOS could parse as markdown."""

import pytest

from threadcite.report.blocks import Span
from threadcite_adapters.chats.teams.text_runs import insert_break_points, split_markdown_delimiters


@pytest.mark.parametrize(
    "expected",
    [
        [],
        ["1.5 -", " 2026-01-02.", " End. C++"],
        ["2*", "3**", "4__", "*", "_"],
        ["[a]", "(b)\\", "\n+", "\tc-"],
    ],
)
def test_text_is_split_after_each_delimiter(expected):
    assert split_markdown_delimiters("".join(expected)) == expected


def test_only_a_word_over_the_length_limit_gets_break_opportunities():
    assert insert_break_points([Span("ab_cd ab_cde")], longer_than=5) == [
        Span("ab_cd ab_\u200bcde")
    ]

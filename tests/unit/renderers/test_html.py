from base64 import b64encode
from hashlib import sha256

import pytest

from tests.simulators.web import parse_html
from threadcite.report.blocks import (
    Button,
    Buttons,
    Image,
    Item,
    Note,
    Paragraph,
    Span,
    Table,
    make_spans,
)
from threadcite.report.model import Chart, Column, Prose, Report, Result, Source, format_citation
from threadcite.report.trace import Trace, trace_report
from threadcite_adapters.renderers.html import render_fragment, render_page, render_report_page

INJECTION_TEXT = "\"'><script>alert(1)</script>&amp;"
RESULT = Result([Column("region"), Column("sales", "integer")], [["West", "1500000"]], 1, True)
REPORT = Report(
    [Prose(f"West sold $1.5M {format_citation(1)}."), Chart("Sales by region", png=b"\x89PNG")],
    [Source(1, "Sales", sql="SELECT 1 < 2", result=RESULT, url="https://example.com/q")],
)


def test_lists_nest_and_keep_their_numbers():
    items = [
        Item(make_spans("a"), 0, 3),
        Item(make_spans("b"), 2),
        Item(make_spans("c"), 1, 1),
        Item(make_spans("d"), 0, 3),
        Item(make_spans("e")),
    ]
    assert render_fragment(items) == (
        '<ol dir="auto"><li value="3">a<ul><li>b</li></ul><ol><li value="1">c</li></ol></li>'
        '<li value="3">d</li></ol><ul dir="auto"><li>e</li></ul>'
    )


def test_numeric_cells_have_a_class_and_evidence_is_marked():
    row = [make_spans("West"), [Span("1,500", is_marked=True)]]
    table = parse_html(
        render_fragment([Table([make_spans("a"), make_spans("b")], [row], [False, True])])
    )
    assert [cell.has_class("number") for cell in table.find_all("th", "td")] == [
        False,
        True,
        False,
        True,
    ]
    assert [mark.text for mark in table.find_all("mark")] == ["1,500"]


def test_attribute_values_are_escaped():
    url = f"https://example.com/{INJECTION_TEXT}"
    blocks = [
        Image(b"png", INJECTION_TEXT, Note(())),
        Table([make_spans("a")], [], [False], INJECTION_TEXT),
        Buttons(
            [Button(INJECTION_TEXT, INJECTION_TEXT, hint=INJECTION_TEXT), Button("b", url=url)]
        ),
    ]
    root = parse_html(render_fragment(blocks, "message"))
    [image], [button], [link] = root.find_all("img"), root.find_all("button"), root.find_all("a")
    assert {image["alt"], button["data-action"], button["title"], button.text} == {INJECTION_TEXT}
    assert next(root.find_all("div"))["aria-label"] == INJECTION_TEXT
    assert (link["href"], link["rel"]) == (url, "noopener noreferrer")


@pytest.mark.parametrize("url", ["javascript:alert(1)", " https://a", "data:text/html,a", "//a"])
def test_only_http_and_mailto_urls_become_links(url):
    blocks = [Paragraph([Span("x", url=url)]), Buttons([Button("y", url=url)])]
    assert not list(parse_html(render_fragment(blocks)).find_all("a"))


def test_page_keeps_link_buttons_and_omits_action_buttons():
    row = Buttons([Button("Open", url="https://example.com"), Button("CSV", "action")])
    assert [
        e.text for e in parse_html(render_page("t", [row])).find_all() if e.has_class("button")
    ] == ["Open"]


def test_a_page_allows_its_own_style_and_nothing_else():
    root = parse_html(render_page(INJECTION_TEXT, []))
    [style] = root.find_all("style")
    [policy] = [meta["content"] for meta in root.find_all("meta") if meta["http-equiv"]]
    digest = b64encode(sha256(style.children[0].encode()).digest()).decode()
    assert policy.startswith(f"default-src 'none'; img-src data:; style-src 'sha256-{digest}';")
    assert [e.text for e in root.find_all("title", "h1", "script")] == [
        INJECTION_TEXT,
        INJECTION_TEXT,
    ]


def test_report_embeds_its_chart_and_links_each_citation_to_its_source():
    root = parse_html(
        render_report_page("Who sold most?", REPORT, trace_report(REPORT), 1_800_000_000)
    )
    [source], [image] = root.find_all("section"), root.find_all("img")
    assert {link["href"] for link in root.find_all("a") if link.has_class("cite")} == {
        f"#{source['id']}"
    }
    assert image["src"] == "data:image/png;base64,iVBORw=="
    assert source.text.startswith("[1] Sales\n")
    assert "SELECT 1 < 2" in source.text
    assert "1500000" in source.text
    assert next(root.find_all("header")).text == "Who sold most?\n2027-01-15 08:00 UTC"


def test_a_report_needs_no_question_or_time():
    assert (
        next(
            parse_html(render_report_page("", REPORT, trace_report(REPORT), None)).find_all(
                "header"
            )
        ).text
        == "Report"
    )


def test_each_block_takes_its_direction_from_its_text():
    markdown = "## סיכום\n\nא\n\n> ב\n\n- ג\n\n| ד |\n|-|\n| 1 |\n\n[^1]: ה\n\n```\n-- ו\n```"
    root = parse_html(render_report_page("שאלה", Report([Prose(markdown)]), Trace(), None))
    elements = list(root.find_all("h1", "h2", "p", "blockquote", "ul", "table"))
    assert [element["dir"] for element in elements] == ["auto"] * 7
    # dir="auto" ignores the text of descendants that have their own dir.
    assert not any(element["dir"] for element in root.find_all("li", "th", "td", "pre"))

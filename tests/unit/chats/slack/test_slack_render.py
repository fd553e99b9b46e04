import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.simulators.slack import rules
from tests.simulators.slack.rendering import RenderedContent, get_screen_reader_text, sort_column
from threadcite.protocols.chat import ChatAddress, Dialog, Field, Form, Style, View
from threadcite.report import blocks as report_blocks
from threadcite.report.blocks import (
    Button,
    Entry,
    Heading,
    Item,
    Paragraph,
    Span,
    Table,
    make_spans,
)
from threadcite.ui.pagination import split_into_views
from threadcite_adapters.chats.slack.modals import render_modal
from threadcite_adapters.chats.slack.render import MESSAGE_LIMITS, render_payload

ADDRESS = ChatAddress("slack", "C1")
URL = "https://example.com/q?a=1&b=2"


def render_blocks(*blocks, style=Style.NATIVE):
    return render_payload(View(blocks, style))["blocks"]


def make_table(header, *rows, numeric=(False, True)):
    def to_spans(cell):
        return make_spans(cell) if isinstance(cell, str) else [cell]

    return Table([*map(to_spans, header)], [[*map(to_spans, row)] for row in rows], numeric)


def render_validated(view):
    """Validates the payload of `view` against the simulator's rules, and renders it."""
    if view.style is Style.DIALOG:
        body = render_modal(Dialog("Title", view.blocks), ADDRESS)
        assert rules.find_modal_error(body) is None
    else:
        body = render_payload(view)
        assert 0 < len(body["text"].encode()) <= 4000
        assert body["unfurl_links"] is body["unfurl_media"] is False
        if "blocks" in body:
            assert view.style is not Style.PLAIN
            assert rules.find_message_error(body["blocks"]) is None
    assert rules.find_mentions(body) == []
    return RenderedContent.from_payload(body)


TEXT_FRAGMENTS = [
    "a",
    "B7",
    " ",
    "\n",
    "*",
    "_",
    "~",
    "`",
    "&",
    "&amp;",
    "<",
    ">",
    "|",
    "<!here>",
    "@here",
]
TEXT_FRAGMENTS += ["<@U1>", ":100:", "売上", "📈", "−1,200.50", "12", "0.5", "word " * 40]
texts = st.lists(st.sampled_from(TEXT_FRAGMENTS), min_size=1, max_size=5).map("".join)
rare_booleans = st.sampled_from([False, False, False, True])
span = st.builds(
    Span,
    texts,
    is_bold=rare_booleans,
    is_italic=rare_booleans,
    is_strikethrough=rare_booleans,
    is_code=rare_booleans,
    is_marked=rare_booleans,
    url=st.sampled_from([None, None, URL]),
)
spans = st.lists(texts.map(Span) | span, max_size=3)
cells = spans | st.sampled_from(["12", "0.5", "−3%"]).map(make_spans)
buttons = st.builds(Button, texts.map("Go {}".format), st.just("act"), st.sampled_from([None, URL]))
tables = st.integers(1, 4).flatmap(
    lambda width: st.builds(
        Table,
        row := st.lists(cells, min_size=width, max_size=width),
        st.lists(row, max_size=3),
        st.lists(st.booleans(), min_size=width, max_size=width),
        texts,
    )
)
block_lists = st.lists(
    st.builds(Heading, spans, st.integers(1, 6))
    | st.builds(Paragraph, spans)
    | st.builds(Item, spans, st.integers(0, 10), st.none() | st.integers(0, 3))
    | st.builds(report_blocks.Quote, spans)
    | st.builds(report_blocks.Note, spans)
    | st.builds(report_blocks.Code, texts, st.sampled_from(["", "SQL", "klingon"]))
    | st.just(report_blocks.Rule())
    | st.builds(report_blocks.Buttons, st.lists(buttons, min_size=1, max_size=6))
    | st.builds(Entry, spans, buttons)
    | tables,
    min_size=1,
    max_size=6,
)


def list_spans(block):
    if isinstance(block, Table):
        return [span for row in (block.header, *block.rows) for cell in row for span in cell]
    return (
        make_spans(block.text)
        if isinstance(block, report_blocks.Code)
        else getattr(block, "spans", ())
    )


def strip_whitespace(text):
    return re.sub(r"\s", "", text)


@given(block_lists, st.sampled_from([1, 1, 30]))
@settings(max_examples=120)
def test_any_block_list_gives_valid_payloads_with_all_its_text(blocks, repeat_count):
    for style in Style:
        for view in split_into_views(blocks * repeat_count, MESSAGE_LIMITS, style):
            assert MESSAGE_LIMITS.fits_view(view)
            assert MESSAGE_LIMITS.fits_view(View(view.blocks[1:], style))
            content = render_validated(view)
            text = strip_whitespace(content.text)
            for span in (span for block in view.blocks for span in list_spans(block)):
                assert strip_whitespace(span.text) in text
                assert not span.url or span.url in (
                    *content.links.values(),
                    *re.findall(re.escape(URL), text),
                )


@pytest.mark.parametrize("style", Style)
@pytest.mark.parametrize(
    "block",
    [
        Paragraph(make_spans("📈" * 300)),
        Paragraph(make_spans("&")),
        Item(make_spans("x"), 8, 1),
        Entry([Span("a*b", url=URL)], Button("Open", "act")),
        make_table(["a", "b"], *[["x" * 90, "1"]] * 30),
    ],
)
def test_the_largest_message_that_fits_is_accepted(style, block):
    blocks = [block]
    while MESSAGE_LIMITS.fits_view(View([*blocks, block], style)):
        blocks.append(block)
    assert render_validated(View(blocks, style)).lines


@pytest.mark.parametrize(
    ("row_count", "cells", "block_type"),
    [
        (200, ["x", "1"], "data_table"),
        (161, ["x" * 60, "x" * 60, "1"], "data_table"),
        (99, ["x", "NULL"], "table"),
        (9, ["x" * 1000, "1"], "table"),
    ],
)
def test_a_table_fits_up_to_the_limits_of_its_block_type(row_count, cells, block_type):
    def build_view(count):
        header = ["a"] * len(cells)
        return View(
            [make_table(header, *[cells] * count, numeric=[False] * (len(cells) - 1) + [True])]
        )

    assert MESSAGE_LIMITS.fits_view(build_view(row_count))
    assert not MESSAGE_LIMITS.fits_view(build_view(row_count + 1))
    blocks = render_payload(build_view(row_count))["blocks"]
    assert (blocks[0]["type"], rules.find_message_error(blocks)) == (block_type, None)


def test_a_heading_is_a_header_only_if_lossless():
    assert render_blocks(Heading(make_spans("R&D"), 6)) == [
        {
            "type": "header",
            "text": {"type": "plain_text", "text": "R&D", "emoji": False},
            "level": 4,
        }
    ]
    for spans in ([Span("Sales "), Span("[1]", url=URL)], make_spans("📈" * 76)):
        (block,) = render_blocks(Heading(spans))
        assert all(each["style"]["bold"] for each in block["elements"][0]["elements"])


@pytest.mark.parametrize("style", Style)
def test_list_item_numbers_are_preserved(style):
    numbers = [(0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (0, 2), (2, 5), (0, 2024), (1, None)]
    items = [Item(make_spans("x"), depth, number) for depth, number in numbers]
    lines = [line.strip() for line in render_validated(View(items, style)).text.split("\n")]
    assert lines[-len(items) :] == ["• x" if n is None else f"{n}. x" for _, n in numbers]


def test_whole_number_columns_sort_and_keep_their_text():
    numbers = {"1,200.50": 1200.5, "−3": -3, "$7": 7, "12.5%": 12.5, "0": 0, "0.10": 0.1}
    (block,) = render_blocks(make_table(["Name", "Sum"], *[["007", text] for text in numbers]))
    assert (block["type"], block["page_size"]) == ("data_table", 6)
    assert {row[1]["text"]: row[1]["value"] for row in block["rows"][1:]} == numbers
    assert block["rows"][1][0] == {"type": "raw_text", "text": "007"}


@pytest.mark.parametrize(
    "cell",
    [
        "9007199254740993",
        "0.12345678901234567890",
        "9" * 400,
        "NULL",
        "",
        "007",
        "1.5M",
        "1.23.4",
        Span("5", is_marked=True),
        Span("5", url=URL),
    ],
)
def test_a_value_without_an_exact_json_number_stays_right_aligned_text(cell):
    (block,) = render_blocks(make_table(["Name", "Sum"], ["a", "1"], ["b", cell]))
    assert block["type"] == "table"
    assert block["column_settings"][1] == {"align": "right"}
    assert not any("value" in node for node in rules.iter_nodes(block))


def test_a_table_in_a_dialog_is_aligned_and_marked():
    rows = make_table(
        ["City", "Sum"], ["東京", Span("1,500", is_marked=True)], ["Oslo", "7"], ["", "12"]
    )
    assert render_validated(View([rows], Style.DIALOG)).lines[1].split("\n") == [
        "City      Sum",
        "----  -------",
        "東京  ▸ 1,500",
        "Oslo        7",
        "           12",
    ]


def test_a_table_wider_than_a_dialog_continues_below_with_numbered_rows():
    wide = make_table(["a" * 30, "b" * 30, "c" * 30], "123", "456", numeric=[False] * 3)
    _, first, second = render_validated(View([wide], Style.DIALOG)).lines
    assert [line.split() for line in first.split("\n")[2:]] == [["1", "1", "2"], ["2", "4", "5"]]
    assert [line.split() for line in second.split("\n")[2:]] == [["1", "3"], ["2", "6"]]


@pytest.mark.parametrize("style", Style)
def test_a_marked_cell_has_its_prefix(style):
    rows = make_table(["Name", "Sum"], ["a", Span("5", is_marked=True)], ["b", "6"])
    assert render_validated(View([rows], style)).text.count("▸ 5") == 1


@pytest.mark.parametrize(
    ("title", "is_accessory"),
    [("Sales by order_date <2024>", True), ("2*3*4", False), ("_id_", False), (":100:", False)],
)
def test_an_entry_button_is_an_accessory_unless_the_title_contains_markup(title, is_accessory):
    entry = Entry([Span("[1]", url=URL), Span(f" {title}")], Button("View", "act"))
    content = render_validated(View([entry]))
    assert (content.text, content.links) == (f"[1] {title}", {"[1]": URL})
    assert ("accessory" in render_blocks(entry)[0]) is is_accessory


@pytest.mark.parametrize(
    ("bold", "rest", "sent"),
    [
        ("Working…", " · 0:12", "*Working…* · 0:12"),
        ("Work", "ing", "Working"),
        ("2*3", " is 6", "2*3 is 6"),
    ],
)
def test_bold_beside_a_button_is_kept_where_it_changes_no_text(bold, rest, sent):
    entry = Entry([Span(bold, is_bold=True), Span(rest)], Button("Stop", "act"))
    assert render_blocks(entry)[0]["text"]["text"] == sent
    assert render_validated(View([entry])).text == bold + rest


@pytest.mark.parametrize("style", Style)
def test_literal_entities_are_preserved(style):
    text = "&lt; &amp;amp; R&D"
    spans = make_spans(text)
    blocks = [Heading(spans), report_blocks.Note(spans), Entry(spans, Button(text, url=URL))]
    content = render_validated(View([*blocks, make_table(["a", "b"], [text, "1"])], style))
    assert "\n".join([content.text, *content.links]).count(text) == 5


def test_a_url_too_long_for_a_button_becomes_a_link():
    url = URL + "x" * 3000
    content = render_validated(View([report_blocks.Buttons([Button("Sign in", url=url)])]))
    assert (content.links, content.buttons) == ({"Sign in": url}, [])


def test_a_screen_reader_gets_the_whole_message():
    prose = "word " * 100 + "R&D <!here> 1,234,567"
    body = render_payload(
        View([Paragraph(make_spans(prose)), make_table(["City", "Sum"], ["Oslo", "7"])])
    )
    assert get_screen_reader_text(body) == f"{prose}\n\nCity | Sum\nOslo | 7"
    assert rules.find_mentions(body) == []


@pytest.mark.parametrize("padding", range(8))
@pytest.mark.parametrize("unit", ["sum 1,234,567 ", "Σ 12 400 ", "R&D 1.5 bn ", "売上1234円"])
def test_text_over_4000_bytes_is_not_truncated_inside_a_number_or_entity(unit, padding):
    prose = "x" * padding + unit * 450
    body = render_payload(View([Paragraph(make_spans(prose))]))
    assert 3950 < len(body["text"].encode()) <= 4000
    prefix = get_screen_reader_text(body).removesuffix(" …")
    assert prose.startswith(prefix)
    assert prefix[-1].isalpha()


def sort_cells(cells, numeric):
    (block,) = render_blocks(
        make_table(["a", "b"], *[["x", c] for c in cells], numeric=(False, numeric))
    )
    return sort_column(block, 1)


@pytest.mark.parametrize("numeric", [True, False])
@pytest.mark.parametrize(
    "ascending",
    [
        ["980 €", "1.250 €", "12.400,50 €"],
        ["980", "1.250", "1.000.000"],
        ["980", "1,250", "1,000,000"],
        ["0,125", "1,250", "2"],
        ["0.125", "1.250", "2"],
        ["−3,5 %", "2,25 %", "10 %"],
        ["980,5", "1\u202f250", "12\u00a0400"],
        ["CHF 980.50", "CHF 1’250", "CHF 12'400"],
        ["₹980", "₹12,400", "₹1,25,000"],
        ["R$ 980,00", "R$ 1.250,00", "R$ 12.400,00"],
        ["980 zł", "1 250 zł", "12 400 zł"],
        ["٩٨٠٫٥", "١٬٢٥٠", "١٢٬٤٠٠"],
        ["2.500", "9.100", "12.400"],
    ],
)
def test_a_column_sorts_by_its_own_number_format(ascending, numeric):
    assert sort_cells(ascending[::-1], numeric) == ascending


@pytest.mark.parametrize("numeric", [True, False])
@pytest.mark.parametrize(
    "cells",
    [
        ["12.400 €", "980 €", "1.250 €"],
        ["12.400 kr", "980 kr", "n/a"],
        ["$12.400", "$980"],
        ["1,250", "2"],
        ["1.250", "1,250"],
        ["1,5", "2.5"],
        ["1,2 Mio.", "980 Tsd."],
        ["1.2万", "9800"],
    ],
)
def test_a_column_whose_order_is_ambiguous_does_not_sort(cells, numeric):
    assert sort_cells(cells, numeric) is None


def test_a_column_of_labels_sorts_as_text():
    assert sort_cells(["Zeta", "3M", "Acme"], numeric=False) == ["3M", "Acme", "Zeta"]


def test_the_generated_flag_does_not_change_the_payload():
    blocks = [Paragraph(make_spans("Hello"))]
    assert render_payload(View(blocks, generated=True)) == render_payload(View(blocks))


def test_a_menu_of_every_time_zone_is_grouped():
    zones = Field("zone", "Zone", "z350", [(f"z{n}", f"Zone {n}") for n in range(450)])
    view = render_modal(Form("Repeat", "save", [zones], "Save"), ADDRESS)
    assert rules.find_modal_error(view) is None
    assert RenderedContent.from_payload(view).fields == {"zone": "z350"}

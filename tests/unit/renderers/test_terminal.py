import io

import pytest
from rich.console import Console

from threadcite.report.blocks import (
    Button,
    Buttons,
    Code,
    Entry,
    Image,
    Item,
    Note,
    Paragraph,
    Span,
    Table,
    make_spans,
)
from threadcite_adapters.renderers.terminal import build_renderable


def render_output(blocks, width=60, **options):
    console = Console(file=io.StringIO(), width=width, **options)
    console.print(build_renderable(blocks))
    return console.file.getvalue()


def render_lines(blocks, width=60):
    return [line.rstrip() for line in render_output(blocks, width).splitlines()]


def build_table(header, rows, is_numeric):
    cells = [[make_spans(cell) for cell in row] for row in rows]
    return Table([make_spans(name) for name in header], cells, is_numeric)


def test_markup_and_emoji_codes_stay_text():
    text = "[bold]x[/bold] [/] :smile:"
    blocks = [
        Paragraph(make_spans(text)),
        Code(text, "sql"),
        build_table([text], [[text]], [False]),
    ]
    assert render_output(blocks).count(text) == 4


def test_control_characters_are_shown_and_never_sent():
    text = "a\x1b[2Jb\x9bc\rd\x07\u202ee"
    blocks = [
        Paragraph(make_spans(text)),
        Code(text, "sql"),
        build_table([text], [[text]], [False]),
    ]
    assert render_output(blocks).count("a␛[2Jb\ufffdc␍d␇\ufffde") == 4


def test_a_link_is_a_hyperlink_that_cannot_end_its_escape_sequence():
    link = Span("docs", url="https://example.com/a%20b?c=d\x1b\x07")
    output = render_output([Paragraph([link])], force_terminal=True, color_system="standard")
    assert ";https://example.com/a%20b?c=d%1B%07\x1b\\" in output


def test_items_keep_their_numbers_and_have_a_hanging_indent():
    items = [
        Item(make_spans("one two three four"), number=2024),
        Item(make_spans("inner"), depth=1),
    ]
    assert render_lines(items, 20) == ["2024. one two three", "      four", "  • inner"]


def test_numbers_are_right_aligned():
    lines = render_lines(
        [build_table(["region", "sales"], [["West", "7"], ["East", "1,250"]], [False, True])]
    )
    assert lines[2:] == ["West         7", "East     1,250"]


def test_a_wide_table_continues_beside_its_first_column_with_every_number_whole():
    numbers = [f"{n},234,567.89" for n in range(1, 10)]
    header = ["region", *(f"m{n}" for n in range(1, 10))]
    lines = render_lines([build_table(header, [["West", *numbers]], [False] + [True] * 9)], 50)
    rows = [line.split() for line in lines if line.startswith("West")]
    assert [figure for row in rows for figure in row[1:]] == numbers


def test_images_use_their_fallback_and_buttons_are_omitted():
    blocks = [
        Image(b"png", "alt", Note(make_spans("no chart"))),
        Buttons([Button("Stop", "a")]),
        Entry(make_spans("[1] Sales"), Button("Open", "b")),
    ]
    assert render_lines(blocks) == ["no chart", "", "[1] Sales"]


@pytest.mark.parametrize("end", ["", "\n", "\n\n", " -- why", ";"])
def test_coloured_sql_keeps_its_lines(end):
    sql = f"\nSELECT a,\n  'b'\nFROM t{end}"
    assert [line[2:] for line in render_lines([Code(sql, "sql")])] == sql.split("\n")
    coloured = render_output([Code(sql, "sql")], force_terminal=True, color_system="standard")
    assert "mSELECT\x1b[0m" in coloured

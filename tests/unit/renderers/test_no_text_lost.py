import io
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from tests.simulators.web import parse_html
from threadcite.report.blocks import (
    Button,
    Code,
    Entry,
    Heading,
    Item,
    Note,
    Paragraph,
    Quote,
    Span,
    Table,
    join_spans,
)
from threadcite_adapters.renderers.html import render_fragment
from threadcite_adapters.renderers.terminal import build_renderable

PIECES = ["<b>", "</p>", "&lt;", "&", '"', "[red]", "[/]", "\\", ":cat:", "売上", "-1,234.50", " "]
texts = st.lists(
    st.sampled_from([*PIECES, "\n", "\nFROM t", "é", "w" * 45]), min_size=1, max_size=5
).map("".join)
spans = st.lists(
    st.builds(
        Span,
        texts,
        is_bold=st.booleans(),
        is_code=st.booleans(),
        is_marked=st.booleans(),
        url=st.sampled_from([None, "https://example.com/?a=1&b=2"]),
        source=st.sampled_from([None, None, 1]),
    ),
    max_size=2,
)


@st.composite
def generate_tables(draw):
    numeric = draw(st.lists(st.booleans(), min_size=1, max_size=7))
    row = st.lists(spans, min_size=len(numeric), max_size=len(numeric))
    return Table(draw(row), draw(st.lists(row, max_size=2)), numeric)


block_lists = st.lists(
    st.one_of(
        *(st.builds(kind, spans) for kind in (Paragraph, Quote, Note)),
        st.builds(Heading, spans, st.integers(1, 6)),
        st.builds(Item, spans, st.integers(0, 30), st.none() | st.integers(0, 999_999_999)),
        st.builds(Code, texts, st.sampled_from(["", "sql"])),
        st.builds(Entry, spans, st.just(Button("Open", "action"))),
        generate_tables(),
    ),
    max_size=6,
)


def get_block_text(block):
    match block:
        case Code():
            return block.text
        case Table():
            return "".join(join_spans(cell) for row in (block.header, *block.rows) for cell in row)
        case Item() if block.number is not None:
            return f"{block.number}. {join_spans(block.spans)}"
    return join_spans(block.spans)


@settings(max_examples=60)
@given(block_lists, st.sampled_from(["page", "report", "message", "dialog"]))
def test_html_is_well_formed_and_holds_exactly_the_text_in_order(blocks, context):
    output = parse_html(render_fragment(blocks, context)).text
    assert output.replace("\n", "") == "".join(map(get_block_text, blocks)).replace("\n", "")


@settings(max_examples=60)
@given(block_lists, st.integers(20, 100))
def test_a_terminal_of_any_width_shows_every_character(blocks, width):
    console = Console(file=io.StringIO(), width=width)
    console.print(build_renderable(blocks))
    # Wrapped cells interleave, so the characters are counted rather than read in order.
    expected = Counter("".join("".join(map(get_block_text, blocks)).split()))
    assert not expected - Counter(console.file.getvalue())

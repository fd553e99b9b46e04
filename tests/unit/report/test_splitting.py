import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.markdown_strategy import generate_documents
from threadcite.protocols.chat import Style
from threadcite.report.blocks import (
    Button,
    Buttons,
    Code,
    Entry,
    Heading,
    Image,
    Item,
    Paragraph,
    Span,
    Table,
    join_spans,
    make_spans,
)
from threadcite.report.layout import replace_images
from threadcite.report.markdown import parse_markdown
from threadcite.report.splitting import START_CURSOR, measure_weight, take_message_blocks
from threadcite.report.text import render_plain_text
from threadcite.ui.pagination import split_into_views


def make_weight_limit(limit):
    return lambda blocks: measure_weight(blocks) <= limit


def split_messages(blocks, *predicates, max_columns=20, cursor=START_CURSOR):
    """Splits `blocks` into messages, cycling through `predicates` for each one."""
    messages = []
    while cursor is not None:
        message, next_cursor = take_message_blocks(
            blocks, cursor, predicates[len(messages) % len(predicates)], max_columns
        )
        assert next_cursor is None or next_cursor > cursor
        messages.append(message)
        cursor = next_cursor
    return messages


def build_table(height, width=2):
    header, *rows = ([make_spans(f"r{r}c{c}") for c in range(width)] for r in range(height + 1))
    return Table(tuple(header), tuple(map(tuple, rows)), (False,) * width)


def join_block_texts(blocks):
    def get_block_text(block):
        if isinstance(block, Table):
            return " ".join(join_spans(cell) for row in (block.header, *block.rows) for cell in row)
        return block.text if isinstance(block, Code) else join_spans(getattr(block, "spans", ()))

    return " ".join(map(get_block_text, blocks))


def test_short_report_calls_the_predicate_once():
    blocks, attempts = parse_markdown("# Sales\n\nUp.\n\n| a |\n|-|\n| 1 |"), []
    assert take_message_blocks(
        blocks, START_CURSOR, lambda candidate: not attempts.append(candidate), 5
    ) == (
        blocks,
        None,
    )
    assert attempts == [blocks]


def test_a_long_table_repeats_its_header():
    table = build_table(250)
    parts = [
        part for (part,) in split_messages([table], lambda candidate: len(candidate[0].rows) <= 99)
    ]
    assert len(parts) == 3
    assert {part.header for part in parts} == {table.header}
    assert tuple(row for part in parts for row in part.rows) == table.rows


@pytest.mark.parametrize("max_weight", [900, 3000, 4500, 9000, 30_000])
def test_message_needs_few_attempts_and_is_nearly_full(max_weight):
    blocks, attempts = [build_table(4000)], []
    message, _ = take_message_blocks(
        blocks,
        START_CURSOR,
        lambda candidate: attempts.append(candidate) or measure_weight(candidate) <= max_weight,
        5,
    )
    assert 0.78 * max_weight < measure_weight(message) <= max_weight
    assert len(attempts) <= 8


@pytest.mark.parametrize("height", range(80, 100, 3))
def test_table_that_fits_is_not_split(height):
    blocks = [build_table(height), build_table(300)]
    message, _ = take_message_blocks(
        blocks, START_CURSOR, make_weight_limit(measure_weight(blocks[:1])), 5
    )
    assert message == blocks[:1]


def test_a_wide_table_repeats_its_first_column():
    (message,) = split_messages([build_table(1, width=6)], make_weight_limit(9999), max_columns=3)
    assert [join_block_texts([Table(part.rows[0], (), ())]) for part in message] == [
        *("r1c0 r1c1 r1c2", "r1c0 r1c3 r1c4", "r1c0 r1c5"),
    ]


def test_a_row_too_large_for_a_message_becomes_text():
    long_text = " ".join(f"word{n}" for n in range(300))
    blocks = parse_markdown(f"| Who | Said |\n|-|-|\n| A | hi |\n| B | {long_text} |\n| C | bye |")
    first, *middle, last = (
        block for message in split_messages(blocks, make_weight_limit(400)) for block in message
    )
    assert join_block_texts([first, last]) == "Who Said A hi Who Said C bye"
    assert join_block_texts(middle).split() == f"Who: B Said: {long_text}".split()


def test_a_header_too_large_for_a_message_is_written_out_once():
    blocks = parse_markdown(f"| {'name ' * 200}end |\n|-|\n" + "| value |\n" * 5)
    output = join_block_texts(
        [block for message in split_messages(blocks, make_weight_limit(400)) for block in message]
    )
    assert (output.count("end"), output.count("value")) == (1, 5)


def test_long_paragraph_is_split_after_a_sentence_and_its_citation():
    blocks = parse_markdown("Stock is **very low** here. [1](source:1) " * 60)
    messages = split_messages(blocks, make_weight_limit(300))
    assert {message[-1].spans[-1] for message in messages} == {Span("[1]", source=1)}
    assert sum(span.is_bold for (part,) in messages for span in part.spans) == 60


def test_long_code_is_split_between_lines():
    code = Code("\n".join(f"  SUM(c{n}) AS s{n}," for n in range(200)), "sql")
    parts = [part for (part,) in split_messages([code], make_weight_limit(500))]
    assert len(parts) > 5
    assert Code("\n".join(part.text for part in parts), parts[-1].language) == code


def test_a_continued_item_has_no_second_number():
    first, *others = split_messages(
        [Item(make_spans("word " * 200), number=7)], make_weight_limit(300)
    )
    assert first[0].number == 7
    assert {type(block) for (block,) in others} == {Paragraph}


@pytest.mark.parametrize("max_blocks", [4, 5, 6, 7])
def test_no_message_ends_with_a_heading_or_a_title(max_blocks):
    blocks = parse_markdown("## Part\n\n**Title**\n\n| a |\n|-|\n| 1 |\n\n" * 10)
    messages = split_messages(blocks, lambda candidate: len(candidate) <= max_blocks)
    assert {type(message[-1]) for message in messages} == {Table}
    assert [block for message in messages for block in message] == blocks


def test_closing_buttons_stay_with_some_text():
    text = [Paragraph(make_spans(f"Line {n}.")) for n in range(5)]
    footer = [Entry(make_spans("[1] Sales"), Button("Open")), Buttons([Button("Good")])]
    assert split_messages(text + footer, lambda candidate: len(candidate) <= 6) == [
        text[:4],
        text[4:] + footer,
    ]


def test_cursor_is_valid_with_and_without_images():
    blocks = [Image(b"png", "Chart", build_table(30)), Paragraph(make_spans("End"))]
    first, cursor = take_message_blocks(
        replace_images(blocks), START_CURSOR, make_weight_limit(200), 20
    )
    rest = [
        block
        for message in split_messages(blocks, make_weight_limit(999), cursor=cursor)
        for block in message
    ]
    assert first[0].rows + rest[0].rows == build_table(30).rows
    assert rest[1:] == blocks[1:]


def test_views_use_the_table_where_a_style_has_no_images():
    class PermissiveLimits:
        max_columns = 5

        def fits_view(self, view):
            return True

    image = Image(b"png", "Chart", build_table(2))
    assert [view.blocks for view in split_into_views([image], PermissiveLimits())] == [[image]]
    assert [view.blocks for view in split_into_views([image], PermissiveLimits(), Style.BASIC)] == [
        [build_table(2)]
    ]
    assert split_into_views([], PermissiveLimits()) == []


def test_cursor_advances_when_nothing_fits():
    blocks = [Heading(make_spans("Top")), build_table(2), Code("x" * 5000), Buttons([Button("Go")])]
    messages = split_messages(blocks, lambda candidate: False)
    output = render_plain_text([block for message in messages for block in message])
    assert len(messages) < 10
    assert (output.count("x"), "r2c1" in output, messages[-1]) == (5000, True, blocks[-1:])


@pytest.mark.parametrize("unit", ["A **b** c. ", "# a\nb\n", "|a|b|\n", "x"])
def test_predicate_work_is_linear_in_input_size(unit):
    def measure_work(size):
        weights = []
        blocks = parse_markdown(unit * (size // len(unit)))
        split_messages(
            blocks,
            lambda candidate: weights.append(measure_weight(candidate)) or weights[-1] <= 8000,
        )
        return sum(weights) / measure_weight(blocks)

    assert measure_work(60_000) < 14


@settings(max_examples=60)
@given(
    generate_documents(),
    st.lists(st.integers(150, 3000), min_size=1, max_size=3),
    st.integers(2, 20),
)
def test_no_word_is_lost_when_the_weight_limit_varies(document, limits, columns):
    blocks = parse_markdown(document.markdown)
    text, offset = join_block_texts(blocks), 0
    for word in document.words:
        offset = text.index(word, offset)

    messages = split_messages(blocks, *map(make_weight_limit, limits), max_columns=columns)
    for number, message in enumerate(messages):
        assert measure_weight(message) <= limits[number % len(limits)]
        assert all(len(block.header) <= columns for block in message if isinstance(block, Table))
    output = join_block_texts([block for message in messages for block in message])
    assert [word for word in document.words if word not in output] == []


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*"*_`~[]()<>|\\#-:!& \n\n1a語", "**", "```", "http://e.o", "<br>"]))
)
def test_random_markup_keeps_its_letters_and_has_no_empty_spans(symbols):
    markdown = "".join(symbols).replace("語", " 語 ")
    blocks = parse_markdown(markdown)
    pieces = [
        block
        for message in split_messages(blocks, make_weight_limit(30), max_columns=2)
        for block in message
    ]
    for block in blocks + pieces:
        if hasattr(block, "spans"):
            assert join_spans(block.spans).strip()
            assert all(span.text for span in block.spans)
    assert join_block_texts(pieces).count("語") >= join_block_texts(blocks).count("語")
    if "http" not in markdown:
        assert join_block_texts(blocks).count("語") == markdown.count("語")

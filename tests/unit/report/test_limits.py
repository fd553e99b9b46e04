"""The size of what a renderer receives is bounded for every shape of input, with no text lost."""

import io

import pytest
from rich.console import Console

from threadcite.report.blocks import Code, Table
from threadcite.report.layout import build_report_blocks
from threadcite.report.markdown import parse_markdown
from threadcite.report.model import (
    Chart,
    Column,
    DataTable,
    Prose,
    Report,
    Result,
    Source,
    format_citation,
)
from threadcite.report.source_view import build_source_blocks
from threadcite.report.splitting import measure_weight
from threadcite.report.text import render_markdown, render_plain_text
from threadcite.report.trace import Trace, trace_report
from threadcite.ui.pagination import split_into_views
from threadcite_adapters.renderers.terminal import build_renderable
from threadcite_app.cli.formats import format_report

FORMATS = ["slack", "teams", "html", "text", "markdown", "json"]


class NarrowMessageLimits:
    max_columns = 5

    def fits_view(self, view):
        return measure_weight(view.blocks) <= 8000


def build_table(header, rows):
    return "".join(f"|{'|'.join(row)}|\n" for row in (header, ["-"] * len(header), *rows))


def build_result(column_count, rows):
    return Result([Column(f"c{index}") for index in range(column_count)], rows)


def split_blocks(markdown):
    return [
        block
        for view in split_into_views(parse_markdown(markdown), NarrowMessageLimits())
        for block in view.blocks
    ]


def count_nodes(blocks):
    return sum(
        len(block.header) * (len(block.rows) + 1)
        if isinstance(block, Table)
        else len(getattr(block, "spans", "1"))
        for block in blocks
    )


@pytest.mark.parametrize(("column_count", "expected"), [(200, Table), (201, Code)])
def test_a_table_past_the_column_limit_is_text(column_count, expected):
    cells = [f"v{index}" for index in range(column_count)]
    source = Source(1, "", result=build_result(column_count, [cells]))
    for blocks in (
        parse_markdown(build_table(["h"] * column_count, [cells])),
        build_report_blocks(Report([DataTable("", source.result)])),
        build_source_blocks(Report([], [source]), source, Trace(), None)[1:2],
    ):
        assert list(map(type, blocks)) == [expected]
        assert [word for word in render_plain_text(blocks).split() if word[0] == "v"] == cells


def test_a_result_as_text_keeps_cell_boundaries_nulls_and_its_row_count():
    result = build_result(201, [["a|b", None, "NULL", "", 'c\n"d"'], ["e"]])
    text, note = build_report_blocks(
        Report([DataTable("", Result(result.columns, result.rows, total=9))]),
    )
    assert text.text.split("\n", 1)[1] == '"a|b" | NULL | "NULL" |  | "c\n""d"""\ne'
    assert render_plain_text([note]) == "Showing 2 of 9 rows."


def test_a_markdown_table_as_text_shows_citation_numbers():
    (text,) = parse_markdown(build_table(["h"] * 201, [[f"5 {format_citation(2)}"]]))
    assert text.text.endswith("\n| 5 [2] |")


@pytest.mark.parametrize("format", FORMATS)
def test_a_wide_table_with_a_long_first_cell_is_written_once(format):
    markdown = build_table(["word " * 1000, *["§"] * 1000], [])
    output = format_report(Report([Prose(markdown)]), Trace(), format)
    assert output.count("§") >= 1000
    assert len(output) < 6 * len(markdown)


@pytest.mark.parametrize(
    "markdown",
    [
        build_table(["h"] * 100, [["word " * 4000 + "END", *["1"] * 99]]),
        build_table(["word " * 1580 + "END", "h"], [["1", "2"]] * 2000),
    ],
    ids=["first cell", "header"],
)
def test_a_long_cell_is_repeated_only_in_abbreviated_form(markdown):
    blocks = split_blocks(markdown)
    assert render_plain_text(blocks).count("END") == 1
    assert measure_weight(blocks) < 3 * len(markdown)


def test_padding_cannot_multiply_a_ragged_table():
    markdown = build_table(["h"] * 2, [["§"]] * 300 + [["§"] * 20] + [["§"]] * 300)
    blocks = parse_markdown(markdown)
    assert count_nodes(blocks) <= 2 * len(markdown)
    assert render_plain_text(blocks).count("§") == 620


def test_padding_cannot_multiply_a_ragged_result():
    result = build_result(2, [["§"] * 200, *[["§"]] * 1000])
    for part in (DataTable("", result), Chart("", png=b"png", result=result)):
        report = Report([part])
        for output in (
            format_report(report, trace_report(report), "text"),
            render_markdown(report),
        ):
            assert output.count("§") == 1200
            assert len(output) < 10_000
    assert count_nodes(build_report_blocks(Report([DataTable("", result)]))) == 1


def test_padding_cannot_multiply_a_tall_cell():
    markdown = build_table(["h" * 40] * 100, [[*["1"] * 99, "§<br>" * 500]])
    output = render_plain_text(parse_markdown(markdown))
    assert output.count("§") == 500
    assert len(output) < 3 * len(markdown)


@pytest.mark.parametrize(
    ("unit", "max_node_count"),
    [
        *[("|§|§|\n", 70_000), ("§\n\n", 20_000), ("- §\n", 20_000), ("**§** ", 1)],
        *[("|§|\n|-|\n\n", 2000), (">" * 39 + " §\n\n", 4000)],
    ],
)
def test_markdown_past_the_markup_limit_is_text(unit, max_node_count):
    markdown = unit * (600_000 // len(unit))
    blocks = parse_markdown(markdown)
    assert count_nodes(blocks) <= max_node_count
    assert render_plain_text(blocks).count("§") == markdown.count("§")


def test_a_long_report_is_not_laid_out_cell_by_cell_in_a_terminal():
    console = Console(file=io.StringIO(), width=60)
    blocks = parse_markdown(
        "# Title\n\n" + build_table(["h"] * 2, [["§", "§"]] * 5000) + "\n" + "§" * 99
    )
    assert len(list(console.render(build_renderable(blocks)))) < 100
    console.print(build_renderable(blocks), crop=False)
    assert console.file.getvalue().count("§") == 10_099


@pytest.mark.parametrize(("row_count", "expected"), [(500, Table), (501, Code)])
def test_a_result_past_the_cell_limit_is_text(row_count, expected):
    (block,) = build_report_blocks(
        Report([DataTable("", build_result(100, [["§"] * 100] * row_count))])
    )
    assert type(block) is expected
    assert render_plain_text([block]).count("§") == 100 * row_count

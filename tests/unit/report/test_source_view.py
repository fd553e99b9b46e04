import pytest

from threadcite.report.blocks import Code, Quote, Table, join_spans
from threadcite.report.model import Column, Prose, Report, Result, Source, format_citation
from threadcite.report.passages import find_citing_passages
from threadcite.report.source_view import build_source_blocks
from threadcite.report.text import render_plain_text
from threadcite.report.trace import Trace, trace_report

REGIONS = Result(
    [
        *(Column("region"), Column("revenue", "decimal"), Column("share", "float")),
        *(Column("growth_pct", "float"), Column("stores", "integer"), Column("lead_id", "integer")),
    ],
    [
        ["North", "1500000", "0.333", "-4.2", "3", "7741"],
        ["South Coast", "1234.5", "0.1249", "6.8", "12", "7742"],
        ["West", "2024", "0.5421", "6.8", "16", "7743"],
        ["East", "-88210.75", None, "0.4", "480", "7744"],
    ],
    complete=True,
)


def build_report(markdown, result=REGIONS):
    markdown = markdown.replace("[1]", format_citation(1)).replace("[2]", format_citation(2))
    return Report([Prose(markdown)], [Source(1, "Sales", "SELECT 1", result=result)])


def build_source_view(markdown, result=REGIONS):
    report = build_report(markdown, result)
    return build_source_blocks(report, report.sources[0], trace_report(report), None)


def list_marked_cells(markdown, result=REGIONS):
    (table,) = (block for block in build_source_view(markdown, result) if isinstance(block, Table))
    cells = ((row[0], cell) for row in table.rows for cell in row)
    return [
        f"{join_spans(name)} {join_spans(cell)}"
        for name, cell in cells
        if cell and cell[0].is_marked
    ]


def test_stated_cells_are_marked_without_a_citation():
    assert list_marked_cells("North made $1.5M. West has a 54.2% share.") == [
        "North 1500000",
        "West 0.5421",
    ]


def test_operands_and_misquoted_cells_are_not_marked():
    assert list_marked_cells("North revenue was $1,498,765.50 more than South Coast [1].") == []
    assert list_marked_cells("North revenue was $999,999 [1].") == []


@pytest.mark.parametrize(
    ("markdown", "quotes"),
    [
        ("Costs rose. Sales fell 1.5% vs. May [1]. Act now.", ["Sales fell 1.5% vs. May."]),
        ("Costs rose. [2] Sales fell. Stock too. [1]", ["Sales fell. Stock too."]),
        ("Costs rose. Sales fell. [1] Act now.", ["Sales fell."]),
        ("Leaders [1]:\n- North\n- West [2]", ["Leaders:", "North"]),
        ("Sales fell.\n\n[1]", ["Sales fell."]),
        ("| Area | Sum |\n|-|-|\n| North | 5 [1] |\n| West | 6 |", ["Area: North; Sum: 5"]),
        ("売上は増加。利益は減少[1]。", ["利益は減少。"]),
    ],
)
def test_the_citing_sentences_are_quoted(markdown, quotes):
    assert find_citing_passages(build_report(markdown), 1) == quotes


def test_a_source_that_nothing_cites_has_no_quotes():
    blocks = build_source_view("North made $1.5M [2].")
    assert not any(isinstance(block, Quote) for block in blocks)
    assert Code("SELECT 1", "sql") in blocks
    assert render_plain_text(blocks).count("4 rows.") == 1


def test_a_marked_row_past_the_first_hundred_is_shown():
    rows = [[f"shop{n}", f"{n}000.25"] for n in range(1, 301)]
    result = Result([Column("shop"), Column("total", "decimal")], rows, total=900)
    assert list_marked_cells("Shop250 made $250,000.25 [1].", result) == ["shop250 250000.25"]
    assert "Showing 101 of 900 rows. The last row" in render_plain_text(
        build_source_view("Shop250 made $250,000.25 [1]", result)
    )


def test_a_document_shows_its_excerpt_time_and_link():
    source = Source(1, "Policy", excerpt="Returns: *30* days", url="https://docs.example.org/a b")
    assert render_plain_text(
        build_source_blocks(Report([], [source]), source, Trace(), 86_400)
    ).split("\n\n") == [
        *("Excerpt", "│ Returns: *30* days"),
        "Answered 1970-01-02 00:00 UTC. Open the original (https://docs.example.org/a%20b)",
    ]

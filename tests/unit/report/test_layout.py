"""Cell formatting, and a report as blocks, text, markdown and CSV."""

import csv
import io

import pytest

from threadcite.messages import reports as messages
from threadcite.report.blocks import Button, Buttons, Image, Note, Span, join_spans
from threadcite.report.cells import build_table_blocks
from threadcite.report.csv_export import encode_csv_chunk
from threadcite.report.layout import build_report_blocks, replace_images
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
from threadcite.report.text import render_markdown, render_plain_text

URL = "https://bi.example.org/q"


def build_column_result(kind, cells, **details):
    return Result([Column("v", kind)], [[cell] for cell in cells], **details)


def render_column(result, **options):
    table, *notes = build_table_blocks(result, **options)
    return [join_spans(cell) for (cell,) in table.rows], render_plain_text(notes)


@pytest.mark.parametrize(
    ("kind", "sent", "expected"),
    [
        ("integer", ["2026", "18014398509481985", "1E+3"], ["2026", "18014398509481985", "1000"]),
        ("text", ["00417", "1e5", "2026-01-02T03:04:05+01:00"], None),
        ("decimal", ["2026", "10004521"], None),
        ("float", ["2026.0", "NaN", "-Infinity", "1e400", "1e999999999"], None),
        ("decimal", ["-1234567.50", "12", "1.5E3"], ["-1,234,567.50", "12", "1,500"]),
        ("decimal", ["98765432109876543210.123456789"], ["98,765,432,109,876,543,210.123456789"]),
        ("float", ["1.25E-7", "48.858370", "1.5E7"], ["0.000000125", "48.858370", "15,000,000"]),
    ],
)
def test_values_are_not_changed(kind, sent, expected):
    assert render_column(build_column_result(kind, sent)) == (expected or sent, "")


def test_long_doubles_are_rounded_under_a_note_and_never_to_zero():
    result = build_column_result("float", ["2.4680135791357913E7", "-3.3333333333333335E-9"])
    assert render_column(result) == (["24,680,135.79", "-0.000000003333"], messages.ROUNDED)
    assert render_column(result, is_exact=True) == (
        ["24680135.791357913", "-0.0000000033333333333333335"],
        "",
    )


def test_null_is_distinct_from_text_values():
    (table,) = build_table_blocks(build_column_result("text", [None, "", "NULL", "0"]))
    assert [cell for (cell,) in table.rows] == [
        *((Span("NULL", is_italic=True),), ()),
        *((Span("NULL"),), (Span("0"),)),
    ]


@pytest.mark.parametrize(
    ("details", "row_limit", "note"),
    [
        ({"complete": True}, None, ""),
        ({"complete": True}, 2, "Showing 2 of 3 rows."),
        ({"total": 4000}, None, "Showing 3 of 4,000 rows."),
        ({"complete": False}, None, "Showing 3 of more than 3 rows."),
        ({}, 2, "Showing 2 of at least 3 rows."),
    ],
)
def test_preview_note_reports_omitted_rows(details, row_limit, note):
    assert (
        render_column(build_column_result("text", "abc", **details), row_limit=row_limit)[1] == note
    )


def test_empty_result_has_no_rows_note():
    assert render_column(build_column_result("text", [])) == ([], messages.NO_ROWS)


def test_rows_are_omitted_only_if_a_source_has_them():
    result = build_column_result("integer", map(str, range(80)), complete=True)
    sources = [Source(1, "Sales", result=result, url=URL)]
    title, table, note = build_report_blocks(
        Report([DataTable("Sales", result, source=1)], sources)
    )
    assert title.spans == (Span("Sales", is_bold=True), Span(" "), Span("[1]", url=URL, source=1))
    assert (len(table.rows), join_spans(note.spans)) == (50, "Showing 50 of 80 rows.")
    assert len(build_report_blocks(Report([DataTable("", result)]))[0].rows) == 80


def test_citation_urls_come_from_get_source_url():
    markdown = (
        f"Up {format_citation(1)}{format_citation(9)}\n\n| a |\n|-|\n| {format_citation(1)} |"
    )
    report = Report([Prose(markdown)], [Source(1, "Sales", url="javascript:x")])
    text, table = build_report_blocks(
        report, get_source_url=lambda source: f"{URL}/{source.number}"
    )
    assert text.spans[1:] == (Span("[1]", url=f"{URL}/1", source=1), Span("[9]"))
    assert table.rows[0][0] == text.spans[1:2]
    assert build_report_blocks(report)[0].spans[1] == Span("[1]", source=1)


def test_a_chart_falls_back_to_its_rows():
    result = build_column_result("integer", ["7"], total=9)
    blocks = build_report_blocks(Report([Chart("Trend", png=b"png", result=result)]))
    assert isinstance(blocks[1], Image)
    assert blocks[1].alt == "Chart: Trend"
    for fallback in (
        replace_images(blocks),
        build_report_blocks(Report([Chart("Trend", result=result)])),
    ):
        assert "7" in render_plain_text(fallback)
        assert "Showing 1 of 9 rows." in render_plain_text(fallback)
    assert isinstance(build_report_blocks(Report([Chart("Trend", spec={})]))[1], Note)


def test_empty_report_shows_a_notice_and_its_warnings():
    report = Report([Prose(" \n")], warnings=["*Stale* data"])
    assert (
        render_plain_text(build_report_blocks(report))
        == f"{messages.EMPTY_REPORT}\n\nWarning: *Stale* data"
    )
    assert render_plain_text(parse_markdown(render_markdown(report))) == render_plain_text(
        build_report_blocks(report)
    )


def test_plain_text_aligns_tables_and_omits_buttons():
    markdown = (
        f"[The **board**]({URL}) {format_citation(1)}\n\n3. a\n   - b\n\n"
        "|City|n|\n|-|-|\n|東京|5|\n|X|120|"
    )
    blocks = build_report_blocks(Report([Prose(markdown)], [Source(1, "Sales", url=URL)]))
    assert render_plain_text([*blocks, Buttons([Button("Stop")])]).split("\n") == [
        *(f"The board ({URL}) [1]", "", "3. a", "  • b", ""),
        *("City    n", "────  ───", "東京    5", "X     120"),
    ]


def test_markdown_has_linked_citations_and_exact_rows():
    columns = [Column("a|b"), Column("net_sum", "float")]
    result = Result(columns, [["*x*\ny", "1.2345678901234E3"]])
    parts = [Prose(f"Up {format_citation(1)} {format_citation(2)}"), DataTable("Sales", result, 2)]
    assert render_markdown(Report(parts, [Source(1, "A", url=URL), Source(2, "B")])).split(
        "\n"
    ) == [
        *(f"Up [[1]]({URL}) [2]", "", "**Sales** [2]", ""),
        *(r"| a\|b | net_sum |", "| --- | ---: |", r"| \*x\*<br>y | 1234.5678901234 |"),
    ]


def test_csv_keeps_values_exact_and_formulas_as_text():
    columns = [Column("=name"), Column("n", "float")]
    formulas = ["=1+1", "+4930123", "-2+3", "@SUM(A1)", " =x", "\tx", "＝x"]
    rows = [*([text, "-1.50E-3"] for text in formulas), ['é,"\n', None], ["-5", "=x"]]
    data = encode_csv_chunk(Result(columns, rows), has_header=True)
    assert data.startswith(b"\xef\xbb\xbf")
    assert list(csv.reader(io.StringIO(data.decode("utf-8-sig")))) == [
        ["'=name", "n"],
        *([f"'{text}", "-0.00150"] for text in formulas),
        *(['é,"\n', ""], ["-5", "'=x"]),
    ]
    assert encode_csv_chunk(Result(columns, [["a", "1"]]), has_header=False) == b"a,1\r\n"


def test_csv_has_no_formula_where_a_semicolon_separates_cells():
    texts = ["a;=1+1", "a\n@SUM(1)", "a;-2+cmd|x", "a; -5", "a\n- late (twice)"]
    data = encode_csv_chunk(build_column_result("text", texts), has_header=False).decode()
    assert [cell for (cell,) in csv.reader(io.StringIO(data))] == [
        *("a;'=1+1", "a\n'@SUM(1)", "a;'-2+cmd|x", *texts[3:])
    ]


def test_markdown_decodes_numeric_character_references():
    report = Report([Prose("net&#95;sum &#42;2 &#92; &#8226; &#8238; &#49; \\&#42; `&#42;`")])
    assert render_markdown(report) == r"net_sum \*2 \\ • &#8238; &#49; \&#42; `&#42;`"

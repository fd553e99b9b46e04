"""Known failure modes of markdown converters on agent output."""

import pytest

from threadcite.report.blocks import (
    Code,
    Heading,
    Item,
    Note,
    Paragraph,
    Quote,
    Rule,
    Span,
    Table,
    join_spans,
    make_spans,
)
from threadcite.report.markdown import parse_markdown
from threadcite.report.model import format_citation
from threadcite.report.text import render_plain_text

URL = "https://bi.example.org/r"


def parse_spans(markdown):
    (block,) = parse_markdown(markdown)
    return list(block.spans)


def get_cell_texts(table):
    return [[join_spans(cell) for cell in row] for row in (table.header, *table.rows)]


def make_paragraph(text):
    return Paragraph(make_spans(text))


UNCHANGED = {
    "asterisk": [
        "A pallet is 6*8*5 boxes, or rows*cols*2, or (a+b)*(c+d)*(e)",
        "a * b * c and 3 *4* 5",
        "2**8**2, x**2 + y**2 and a ** b ** c",
        "SELECT *, COUNT(*), t.*, u.* and COUNT(*) again",
        "Cards ****4410, **** **** 9001, **12 and **34",
        "***-**-6789, ***-**-4321, 4111-**-**-1234, a***@e.org and b***@e.org",
        "*.csv, *.json, logs/**/a/**/b, */5 * * * * and /* a comment */",
        "Price* and cost* at p<0.05*, p<0.01** and p<0.001***",
        "f(*args, **kwargs) or g(**a, **b)",
        "SKU_*_2024, sales_* and *_id",
        "单价*数量*折扣",
        "*****",
        "ACCT-**34 and ACCT-**78",
        "cost *rate and SELECT o.*, c.* FROM o",
    ],
    "underscore": [
        "__init__ calls __main__",
        "_id, _rev and from_",
        "_id and class_",
        "_etl_run beside closed_at_",
        "_PARTITIONTIME or X_",
        "_tmp_ and a_b_c",
        "_v2 key_",
        "顧客_注文_明細",
        "Drop _old or 2023_ tables",
        "Compare _ts with the raw_ copy",
        "_id maps to user_",
        "Revenue by _region_ fell",
        "_unknown_",
        "Join on _tenant_ where _region_ = 5",
        "Both _before and after_ are structs",
        "The tag _Unknown_ and the _score_ field",
        "Skip tables that contain _scratch_, and the _temp_ ones",
        "The column _rescued has data but from_ has none",
        "Use the column _all_ or the flag _anomaly_ here",
        "It groups the rest as __other__ there",
    ],
    "backslash": [
        r"\\nas\q4$\_old\[draft]",
        r"D:\exports\*.csv and D:\Shared Files\_new",
        r"^\d+\.\d{2}$, \(\d+\), example\.org and [A-Z]+\-[0-9]+",
        r"Split at \. or [a\-z]",
        r"LIKE 'a\_b%' for SALES\_svc",
    ],
    "tilde": ["~3 to ~9 days (~40%), in ~/a and ~/b", "5~10 or 20~30"],
    "dollar": ["From $9 to $12, or US$ 3 and $$"],
    "angle brackets": ["MAP<STRING, ARRAY<INT>> when a<b and c>d", "<script>x()</script> <none>"],
    "comparison": ["> 100 orders", ">= 5 days", ">$5 a unit", "> -2%", "< 3"],
    "ampersand": ['Q&A for "B&B"; isn\'t &notes; or a&b=c'],
    "mention": ["<!here> <@U1> <#C1|x> @channel <at>Kim</at>"],
    "emoji": ["At 09:15:30, ratio 1:100:2, :smile:"],
    "no list": ["2024. A record year", "007. Agent", "42.", "-5% on the year", "+ 3 stores"],
    "sum": ["Opening 900\n+ $400 upsell\n- $150 churn\n= $1,150", "- Churn: 15\n+ New: 40"],
    "no heading": ["#1 product", "# of orders: 12"],
    "no link": ["grid[i](x), m[0][1], [1], [x] and [^0-9]+"],
    "line break": ["Open: 4\nShut: 2"],
}


@pytest.mark.parametrize("text", [text for texts in UNCHANGED.values() for text in texts])
def test_data_that_looks_like_markup_is_unchanged(text):
    assert parse_markdown(text) == [make_paragraph(text)]


@pytest.mark.parametrize(
    ("markdown", "expected", "expected_bold"),
    [
        ("利益は**「過去最高」**です", "利益は「過去最高」です", "「過去最高」"),
        ("**毛利率：**上升", "毛利率：上升", "毛利率："),
        ("매출이 **8%**가 늘었다", "매출이 8%가 늘었다", "8%"),
        ("Q3**增长**了", "Q3增长了", "增长"),
        ("**Sum: **5", "Sum: 5", "Sum: "),
        ("**bold **text", "bold text", "bold "),
        ("** Title **", "Title", "Title"),
        ("**Sum:**5", "Sum:5", "Sum:"),
        ("**2 ** 3 = 8**", "2 ** 3 = 8", "2 ** 3 = 8"),
        ("**2*3*4** jars", "2*3*4 jars", "2*3*4"),
        ("**COUNT(*)**", "COUNT(*)", "COUNT(*)"),
        ("**Card ****4410**", "Card ****4410", "Card ****4410"),
        ("**5%***", "5%*", "5%"),
        ("**__init__**", "__init__", "__init__"),
        ("**$5**/**$6**", "$5/$6", "$5$6"),
        ("in **/data/out**", "in /data/out", "/data/out"),
        ("前月比** 8% **の増加", "前月比 8% の増加", " 8% "),
        ("Top**5**门店", "Top5门店", "5"),
        ("__caveat:__ late", "caveat: late", "caveat:"),
        ("__two words__", "two words", "two words"),
    ],
)
def test_bold(markdown, expected, expected_bold):
    assert join_spans(parse_spans(markdown)) == expected
    assert join_spans([span for span in parse_spans(markdown) if span.is_bold]) == expected_bold


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("Up 4% {} here", "compared with last spring"),
        ("Up 4% {} here", "as of June 30"),
        ("Up 4% {} here", "Q2 only"),
        ("Up 4% {} here", "net of tax, rounded."),
        ("The column is {} final", "not"),
        ("Sales were {} higher", "significantly"),
        ("Up 4% {}.", "year-over-year"),
        ("Shown {} here", "before and after tax"),
        ("{}", "Source: dim_store"),
        ("{}", "figures are still provisional"),
    ],
)
def test_underscores_around_a_phrase_are_italics(line, phrase):
    spans = parse_spans(line.format(f"_{phrase}_"))
    assert join_spans(spans) == line.format(phrase)
    assert [span.text for span in spans if span.is_italic] == [phrase]


@pytest.mark.parametrize(
    "markdown", ["这是*「重点」*内容，与***最高***值", "*Not final,\nmay change*"]
)
def test_italics_beside_cjk_quotes_and_around_several_lines(markdown):
    assert join_spans(parse_spans(markdown)) == markdown.replace("*", "")


@pytest.mark.parametrize("lead", ["Bridge:", "1. Bridge", "- Bridge to 2025"])
def test_an_indented_sum_keeps_its_signs(lead):
    (block,) = parse_markdown(f"{lead}\n   + 400 new\n   - 150 lost")
    assert join_spans(block.spans).endswith("\n+ 400 new\n- 150 lost")


def test_a_stray_asterisk_does_not_pair_across_italics():
    assert (
        join_spans(parse_spans("rate *days is *roughly* the fee*"))
        == "rate *days is roughly the fee*"
    )


def test_comparison_is_a_quote_only_if_the_next_line_is_quoted():
    assert parse_markdown("> 4 shops closed\n> in May") == [
        Quote(make_spans("4 shops closed\nin May"))
    ]
    assert parse_markdown("> 4 days: 9\n> 8 days: 2") == [
        make_paragraph("> 4 days: 9\n> 8 days: 2")
    ]


@pytest.mark.parametrize("title", ["2. Costs", "概況", "\u3000概況", "**Costs**"])
def test_a_heading_needs_no_space(title):
    (heading,) = parse_markdown(f"###{title}")
    assert (heading.level, join_spans(heading.spans)) == (3, title.strip("\u3000*"))


def test_adjacent_urls_are_separate_links():
    assert [span.url for span in parse_spans(f"{URL}/1,{URL}/2")] == [f"{URL}/1", None, f"{URL}/2"]


def test_italic_strikethrough_and_code_styles():
    assert parse_spans("*a* ***b*** ~~c~~ `*d*` _quite so_")[::2] == [
        Span("a", is_italic=True),
        Span("b", is_bold=True, is_italic=True),
        Span("c", is_strikethrough=True),
        Span("*d*", is_code=True),
        Span("quite so", is_italic=True),
    ]


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        (r"5 \* 3, net\_sales, \$4, \*not italic\*", "5 * 3, net_sales, $4, *not italic*"),
        ("&lt;5 &amp; &#8364;3 &amp;lt;", "<5 & €3 &lt;"),
        ("a<br>b<BR />c</br>d\\\ne<br/>\nf", "a\nb\nc\nd\ne\nf"),
        ("    indented\n\tprose", "indented\nprose"),
        ("\ufeff1\x002\ud8003\u202e4\r\n5", "1\ufffd2\ufffd3\ufffd4\n5"),
        ("See [the board]() and jobs[i]()", "See the board and jobs[i]()"),
        ("[plan](files/q3.pdf)", "plan (files/q3.pdf)"),
        ("[run](javascript:go(1))", "run (javascript:go(1))"),
        ("![map](data:image/png;base64,AA)", "map (data:image/png;base64,AA)"),
        (f"[long]({URL}{'x' * 2000})", f"long ({URL}{'x' * 2000})"),
    ],
)
def test_escapes_entities_and_invalid_links_become_plain_text(markdown, expected):
    assert parse_markdown(markdown) == [make_paragraph(expected)]


@pytest.mark.parametrize(
    ("markdown", "label", "url"),
    [
        (f"[plan]({URL}/My Plan (v2).pdf)", "plan", f"{URL}/My%20Plan%20(v2).pdf"),
        (f'[plan](<{URL}/a) b> "Title")', "plan", f"{URL}/a)%20b"),
        (f"[both]({URL}?f=a|b&amp;g=5%)", "both", f"{URL}?f=a%7Cb&g=5%25"),
        (f"[log]({URL}?a=(b:(c:(d:!(1)))))", "log", f"{URL}?a=(b:(c:(d:!(1))))"),
        (f"({URL}?a=(b:(c:1)))", f"{URL}?a=(b:(c:1))", f"{URL}?a=(b:(c:1))"),
        (f"<{URL}|the board>", "the board", URL),
        (f"<{URL}/Q3 plan|plan>", "plan", f"{URL}/Q3%20plan"),
        (f"[480]({URL}) orders", "480", URL),
        (f"[]({URL})", URL, URL),
        (f"![trend]({URL}.png)", "trend", f"{URL}.png"),
        (f"[![badge]({URL}.png)]({URL})", "badge", URL),
        (f"(see {URL}/a_(b)).", f"{URL}/a_(b)", f"{URL}/a_(b)"),
        (f"**{URL}/a_b_c**,", f"{URL}/a_b_c", f"{URL}/a_b_c"),
        (f"詳細は{URL}をご覧ください。", URL, URL),
        (f"{URL}/東京。", f"{URL}/東京", f"{URL}/%E6%9D%B1%E4%BA%AC"),
        ("Try www.example.org.", "www.example.org", "https://www.example.org"),
        ("Ask bi@example.org.", "bi@example.org", "mailto:bi@example.org"),
        (f"See [1].\n[1]: <{URL} s> (Title)", "[1]", f"{URL}%20s"),
        (f"The [board][B].\n\n[b]: {URL}", "board", URL),
    ],
)
def test_links(markdown, label, url):
    assert [(span.text, span.url) for span in parse_spans(markdown) if span.url] == [(label, url)]


@pytest.mark.parametrize("form", [r"\[[1]({})\]", "[[1]({})]", "[[1]]({})", "[1]({})"])
def test_a_citation_has_one_pair_of_brackets(form):
    assert parse_spans(form.format(URL)) == [Span("[1]", url=URL)]
    assert parse_spans(f"Up!{form.format('source:1')}") == [Span("Up!"), Span("[1]", source=1)]


def test_footnotes_and_unused_definitions_are_shown():
    text, first, second, unused = parse_markdown(
        f"Up[^a][^2]\n[^a]: Net.\n[^2]: Gross.\n\n[x]: {URL}"
    )
    assert text == make_paragraph("Up[a][2]")
    assert isinstance(first, Note)
    assert render_plain_text([first, second, unused]) == f"[a] Net.\n\n[2] Gross.\n\n[x]: {URL}"


def test_headings_keep_their_markup_and_their_signs():
    assert parse_markdown(
        f"### **Top** `sku` {format_citation(2)} ###\n## Order #\nTitle\n==="
    ) == [
        Heading(
            (
                *(Span("Top", is_bold=True), Span(" "), Span("sku", is_code=True), Span(" ")),
                Span("[2]", source=2),
            ),
            3,
        ),
        Heading(make_spans("Order #"), 2),
        Heading(make_spans("Title"), 1),
    ]


def test_dashes_under_a_line_are_a_rule():
    assert parse_markdown("Sum: 5\n---\nNext") == [
        make_paragraph("Sum: 5"),
        Rule(),
        make_paragraph("Next"),
    ]


def test_list_numbers_and_depths_are_as_written():
    *items, after = parse_markdown("Ranks:\n4. a\n4. b\n10. c\n  - d\n     - e\n2. f\nDone")[1:]
    assert [(item.number, item.depth) for item in items] == [
        *[(4, 0), (4, 0), (10, 0)],
        *[(None, 1), (None, 2), (2, 0)],
    ]
    assert after == make_paragraph("Done")


@pytest.mark.parametrize("text", ["> 5%", "> target", "< 3", "- 2", "+ 3", "2024. Up", "# of x"])
def test_an_item_keeps_its_first_sign(text):
    assert parse_markdown(f"- {text}") == [Item(make_spans(text))]


@pytest.mark.parametrize(
    "markdown", [">" * 300 + " end", "".join(f"{'  ' * n}- x\n" for n in range(150)) + "  end"]
)
def test_deep_nesting_loses_nothing(markdown):
    output = render_plain_text(parse_markdown(markdown))
    assert output.endswith("end")
    assert output.count("x") == markdown.count("x")


@pytest.mark.parametrize(
    ("markdown", "blocks"),
    [
        ("```sql\nSELECT **a**\n  FROM t", [Code("SELECT **a**\n  FROM t", "sql")]),
        ("```md\n```sql\nx\n```\n```\nz", [Code("```sql\nx\n```", "md"), make_paragraph("z")]),
        ("```sql\na\n```sql\nb\n```", [Code("a", "sql"), Code("b", "sql")]),
        ("Run: ```sql\na```\nz", [make_paragraph("Run:"), Code("a", "sql"), make_paragraph("z")]),
        ("```sql SELECT a\nFROM t\n```", [Code("SELECT a\nFROM t")]),
        ("```SELECT a\nFROM t\n```", [Code("SELECT a\nFROM t")]),
        ("- a\n  ```\nb\n  ```\n- c", [Item(make_spans("a")), Code("b"), Item(make_spans("c"))]),
        ("    SELECT *a*,\n      b\nz", [Code("SELECT *a*,\n  b"), make_paragraph("z")]),
        ("3. ```\n   b\n   ```", [make_paragraph("3."), Code("b")]),
        ("> a\n> ```\n> b\n> ```\nc", [Quote(make_spans("a")), Code("b"), make_paragraph("c")]),
    ],
)
def test_fences(markdown, blocks):
    assert parse_markdown(markdown) == blocks


def test_empty_elements_produce_no_blocks():
    assert parse_markdown("##\n\n~~~\n \n~~~\n\n>\n\n-\n\n<br>\n\n| |\n|-|") == []


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        ("| **x** | 1 |", ["x", "1"]),
        ("| | 1 |", ["", "1"]),
        ("| x |", ["x", ""]),
        ("| x | 1 | 2 |", ["x", "1", "2"]),
        ("| - | - |", ["-", "-"]),
        ("| `p || q` | 1 |", ["p || q", "1"]),
        ("| p || q | 1 |", ["p || q", "1"]),
        (r"| p\|q | 1 |", ["p|q", "1"]),
        ("| it`s | o`k |", ["it`s", "o`k"]),
        (f"| [x]({URL}?a|b) | <{URL}|y> |", ["x", "y"]),
        ("| x<br/>y | one\ntwo |", ["x\ny", "one\ntwo"]),
        ("| <ul><li>p</li> <li>q</li></ul> | <li> |", ["• p\n• q", "<li>"]),
        ("| 00417 | 18014398509481985.10 |", ["00417", "18014398509481985.10"]),
    ],
)
def test_table_cells(row, cells):
    (table,) = parse_markdown(f"| a | b |\n|:--|--:|\n{row}")
    assert get_cell_texts(table)[1:] == [cells]
    assert len(table.header) == len(table.is_numeric) == len(cells)


def test_tables_need_no_blank_lines_and_keep_their_order():
    blocks = parse_markdown("One:\na | b\n-|-\n1 | 2\nTwo:\n| c |\n|---|\n| 3 |\nEither x | y.")
    assert [get_cell_texts(b) if isinstance(b, Table) else join_spans(b.spans) for b in blocks] == [
        *("One:", [["a", "b"], ["1", "2"]]),
        *("Two:", [["c"], ["3"]], "Either x | y."),
    ]


@pytest.mark.parametrize(("opening", "margin"), [("- x", "  "), ("> x", "> "), ("x", "    ")])
def test_tables_inside_other_blocks(opening, margin):
    _, table = parse_markdown(f"\n{margin}".join([opening, "| a | b |", "|---|---|", "| 1 | 2 |"]))
    assert get_cell_texts(table) == [["a", "b"], ["1", "2"]]


@pytest.mark.parametrize(
    "markdown",
    [
        "| a | b |\n\n|---|---|\n\n| 1 | |\n\n| 3 | 4 |",
        "| a | b | |---|---| | 1 | | | 3 | 4 |",
        "+---+---+\n|  a|  b|\n+---+---+\n|  1|   |\n|  3|  4|\n+---+---+",
    ],
)
def test_a_table_may_be_double_spaced_on_one_line_or_framed(markdown):
    assert list(map(get_cell_texts, parse_markdown(markdown))) == [
        [["a", "b"], ["1", ""], ["3", "4"]]
    ]


def test_right_aligned_column_is_numeric():
    (table,) = parse_markdown("| a | b |\n|:-:|--:|\n| 5 days | 7 days |")
    assert table.is_numeric == (False, True)


def test_text_on_the_line_of_the_header_does_not_shift_the_columns():
    text, table = parse_markdown("Totals: | a | b |\n|---|---|\n| 1 | 2 |")
    assert (text, get_cell_texts(table)) == (make_paragraph("Totals:"), [["a", "b"], ["1", "2"]])


@pytest.mark.parametrize("marker", ["###", "-", ">", "1."])
def test_a_heading_item_or_quote_with_a_pipe_is_no_row(marker):
    table, after = parse_markdown(f"| a | b |\n|-|-|\n| 1 | 2 |\n{marker} Web | Shop")
    assert (len(table.rows), join_spans(after.spans)) == (1, "Web | Shop")


def test_a_blank_line_ends_a_table_only_before_another():
    tables = parse_markdown("| a | b |\n|-|-|\n\n| 1 | 2 |\n\n| c | d |\n|-|-|")
    assert list(map(get_cell_texts, tables)) == [[["a", "b"], ["1", "2"]], [["c", "d"]]]


def test_columns_of_numbers_are_numeric():
    (table,) = parse_markdown(
        "|a|b|c|d|\n|-|-|-|-|\n|x|$1,200|2026-01-02|-3%|\n|5|n/a|2026-01-03|**+1.5%**|"
    )
    assert table.is_numeric == (False, True, False, True)


def test_padding_of_short_rows_is_bounded():
    markdown = "|a" * 500 + "|\n|-|-|\n" + "|b|\n" * 500
    blocks = parse_markdown(markdown)
    assert list(map(type, blocks)) == [Code]
    assert render_plain_text(blocks).count("b") == 500


@pytest.mark.parametrize(
    "text",
    [
        *("qty *price* 2", "Use qty *price* 1.2 + fees", "qty *price* 2 gives the total"),
        *("total = qty *price* rate", "unit_price *qty* tax_rate", "(a + b) *c* (d + e)"),
        *("5 **2** 3", "2.5 **n** 0.5", "x **2** y", "5 *-2* 3", "12 *$4.50* 3"),
        *(
            "*sales*.csv",
            "*sales*_eu",
            "*2025*/*2026*.csv",
            "*2025*/part.csv",
            "J**n**",
            "41**22**",
        ),
        *("מ**ה כ**ן", "מחיר*כמות*2", "ערך x**2 ו y**2"),
        *("~~~ approx", "~~~5%", "~~~ approx\n~~~ 40 units", "Sum\n~~~\n5 units", "``` approx"),
        *("x[i](a/b.csv)", "m[i][j](./a)", "load()[0](s3:key)", "rows[a + b]()"),
    ],
)
def test_operators_globs_masks_and_subscripts_are_unchanged(text):
    assert parse_markdown(text) == [make_paragraph(text)]


@pytest.mark.parametrize(
    ("markdown", "expected_text", "expected_emphasis"),
    [
        ("*2025*/*2026*", "2025/2026", ["2025", "2026"]),
        ("*Q1*-*Q3*, *a*/*b*/*c*", "Q1-Q3, a/b/c", ["Q1", "Q3", "a", "b", "c"]),
        ("**3**x, Q**3**", "3x, Q3", ["3", "3"]),
        ("FY**2025** and **5**k", "FY2025 and 5k", ["2025", "5"]),
        ("**R**2 + X**2**", "R**2 + X**2", ["R**2 + X**2"]),
        ("עלו ב**צפון** וירדו ב**דרום**.", "עלו בצפון וירדו בדרום.", ["צפון", "דרום"]),
        ("וב**תל אביב** ל**-5%** ה*חדש*", "ובתל אביב ל-5% החדש", ["תל אביב", "-5%", "חדש"]),
        ("و**الشمال** بـ**12%** وال**جنوب**", "والشمال بـ12% والجنوب", ["الشمال", "12%", "جنوب"]),
        ("**3**x growth, x**2", "3x growth, x**2", ["3"]),
        ("See *Table* 2.", "See Table 2.", ["Table"]),
        ("the *top* 5 stores", "the top 5 stores", ["top"]),
        ("Sales *fell* 12% to *only* 40.", "Sales fell 12% to only 40.", ["fell", "only"]),
        ("In 2025 **120** stores", "In 2025 120 stores", ["120"]),
    ],
)
def test_emphasis_beside_separators_prefixes_and_numbers(
    markdown, expected_text, expected_emphasis
):
    parsed = parse_spans(markdown)
    assert join_spans(parsed) == expected_text
    assert [span.text for span in parsed if span.is_bold or span.is_italic] == expected_emphasis


def test_a_tilde_fence_needs_a_closing_marker_or_code():
    assert parse_markdown("~~~ approx\n\n~~~sql\nx\n~~~\n~~~sql\nSELECT 1") == [
        *(make_paragraph("~~~ approx"), Code("x", "sql"), Code("SELECT 1", "sql"))
    ]


@pytest.mark.parametrize("space", ["\xa0", "\u202f", "\u2003", "\u3000", "\u200b", "&nbsp;"])
@pytest.mark.parametrize("separator", ["\n", "\n\n", " "])
def test_any_space_may_pad_a_delimiter_row(space, separator):
    delimiter = "| --- | ---: |".replace(" ", space)
    (table,) = parse_markdown(separator.join(["| a | b |", delimiter, "| 1 | 2 |"]))
    assert get_cell_texts(table) == [["a", "b"], ["1", "2"]]


@pytest.mark.parametrize("delimiter", ["|−−−|−−−|", "|───|───|", "|---\xa0+\xa0---|"])
def test_delimiter_row_accepts_other_dashes_and_plus_signs(delimiter):
    (table,) = parse_markdown(f"| a | b |\n{delimiter}\n| − | − |\n| `é|-|x` | 2 |")
    assert get_cell_texts(table) == [["a", "b"], ["−", "−"], ["é|-|x", "2"]]

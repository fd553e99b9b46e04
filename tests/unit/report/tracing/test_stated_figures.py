import pytest

from tests.unit.report.tracing.helpers import build_result, list_traced_cells
from threadcite.report.model import Column, Result

REGIONS = build_result(
    "region revenue share growth_pct stores lead_id",
    "North;1500000;0.333;-4.2;3;7741",
    "South Coast;1234.5;0.1249;6.8;12;7742",
    "West;2024;0.5421;6.8;16;7743",
    "East;-88210.75;;0.4;480;7744",
)


@pytest.mark.parametrize(
    ("sentence", "cells"),
    [
        ("The best region made $1.5M", ["North 1500000"]),
        ("North made 1.5 million, or 33.3%", ["North 1500000", "North 0.333"]),
        ("Der Umsatz der South Coast betrug 1.234,50 €", ["South Coast 1234.5"]),
        ("Northの売上は150万円でした", ["North 1500000"]),
        ("The Coast holds 12.5%", ["South Coast 0.1249"]),
        ("North fell 4.2%", ["North -4.2"]),
        ("East ended at −$88.2K", ["East -88210.75"]),
        ("North was flat but West grew 6.8%", ["West 6.8"]),
        ("Unlike North, we saw 6.8% in West", ["West 6.8"]),
        ("West leads at 6.8%, followed by the Coast", ["West 6.8"]),
        ("North slipped in the spring by nearly 4.2%", ["North -4.2"]),
        ("North saw a 4.2% YoY reduction", ["North -4.2"]),
        ("The Coast fell to $1,234.50", ["South Coast 1234.5"]),
        ("East runs 480 stores", ["East 480"]),
        ("North has 3 stores", ["North 3"]),
        ("North and West hold 33.3% and 54.2% respectively", ["North 0.333", "West 0.5421"]),
    ],
)
def test_stated_figure_is_traced_to_its_cell(sentence, cells):
    assert list_traced_cells(f"{sentence} [1].", REGIONS) == cells


@pytest.mark.parametrize(
    "sentence",
    [
        *("North grew 4.2%", "West fell 6.8%", "West changed by -6.8%", "East made $88.2K"),
        *("North made $1.6M", "North made $2M", "The Coast holds 12.4%", "East lost $88,210.70"),
        *(
            "North is in the top 3 stores",
            "North has 3 problems",
            "North is 3rd",
            "In Q3 North won",
        ),
        *("West opened stores on March 16", "In 2024 West led", "Lead 7741 did well"),
        *("West made $1.5M", "North holds 54.2% and West 33.3%", "One region grew 6.8%"),
        *("North made over $1.5M", "North made $1.5M-$1.9M", "North made 1.2-1.5M"),
        *("West has 16%", "West grew by $6.8", "East shipped SKU-480", "East's revenue was 480"),
        *("North made 1,500 dollars", "North and West hold 54.2% and 33.3% respectively"),
        *("West slipped 6.8%", "West was reduced in May by about 6.8%", "West下降了6.8%"),
        *("West saw a 6.8% annual decline", "West changed by \u20116.8%", "West moved —6.8%"),
        *("North made ($1,500,000)", "North made $(1,500,000)", "North made 1,500,000-"),
        *("The Coast made $1,234.50 MILLION", "The Coast made 1,234.50 lakhs"),
        *("North rose by $1.5M", "North is $1.5M higher", "North didn't make $1.5M"),
        *("North made between $1.5M and $2M", "North made between $1M and $1.5M"),
        *("East has 480 staff", "East closed store 480", "North holds 0.333%"),
        *("North ~~made $1.5M~~", "East's stores were 3, and its revenue 480"),
    ],
)
def test_similar_figure_is_not_traced(sentence):
    assert list_traced_cells(f"{sentence} [1].", REGIONS) == []


STATES = build_result(
    "state revenue_usd orders churn_rate",
    *("Virginia;1500000;4120;0.118", "North Dakota;820400;2210;0.04", "South Carolina;96300;318;0"),
)
MONTHS = build_result(
    "month region sales",
    *("2025-03-01;EMEA;41050", "2025-04-01;EMEA;97725", "2025-04-01;APAC;12880"),
)
QUARTERS = build_result("quarter sales", "Q1 2025;41050", "Q2 2025;97725")
NUMBERED = build_result("month branch_id sales", "3;12;41050", "4;14;97725")
METRICS = build_result("metric value", "Revenue;41050", "Cost;97725")
CITIES = build_result("地域 売上", "東京;1500000", "大阪;720000")


@pytest.mark.parametrize(
    ("result", "sentence", "matching", "mismatching"),
    [
        (STATES, "{} made $1.5M", "Virginia", "Texas"),
        (STATES, "{} made $1.5M", "Virginia", "West Virginia"),
        (STATES, "{} made $96,300", "South Carolina", "North Carolina"),
        (STATES, "North Dakota was flat, while {} made $1.5M", "Virginia", "Texas"),
        (STATES, "The {} state made $1.5M", "top", "coastal"),
        (STATES, "{} Virginia, revenue was $1.5M", "In", "Excluding"),
        (STATES, "Virginia made {}1.5M", "$", "€"),
        (STATES, "Virginia's {} $1.5M", "sales were", "profit was"),
        (STATES, "Virginia's {} was $1.5M", "revenue", "revenue target"),
        (STATES, "Virginia had 4,120 {}", "purchases", "returns"),
        (STATES, "Virginia's {} is 11.8%", "attrition", "retention"),
        (MONTHS, "EMEA sold $97,725 in {}", "April", "May"),
        (MONTHS, "EMEA sold $97,725 in April {}", "2025", "2024"),
        (MONTHS, "EMEA sold $97,725 in {}", "Q2", "Q3"),
        (MONTHS, "EMEA sold $97,725 on April {}", "1", "9"),
        (MONTHS, "{} sold $12,880 in April", "APAC", "LATAM"),
        (MONTHS, "EMEA {} $97,725", "peaked at", "sold"),
        (MONTHS, "EMEA's sales {} April were $97,725", "in", "from March to"),
        (QUARTERS, "{} sales were $97,725", "Q2", "Q4"),
        (QUARTERS, "Q2 {} sales were $97,725", "FY25", "FY24"),
        (NUMBERED, "Branch {} sold $97,725", "14", "99"),
        (NUMBERED, "{} sales were $97,725", "April", "March"),
        (METRICS, "The {} was $41,050", "revenue", "profit"),
        (CITIES, "{}の売上は150万円でした", "東京", "名古屋"),
    ],
)
def test_figure_with_another_subject_is_not_traced(result, sentence, matching, mismatching):
    assert len(list_traced_cells(f"{sentence.format(matching)} [1].", result)) == 1
    assert list_traced_cells(f"{sentence.format(mismatching)} [1].", result) == []


def test_unlabelled_rows_match_any_subject():
    total = build_result("revenue", "1500000")
    assert len(list_traced_cells("Texas made $1.5M in 2023 [1].", total)) == 1


def test_month_name_selects_its_row():
    rows = [["2025-03-01", "410.5"], ["2025-04-01", "977.25"]]
    months = Result([Column("month"), Column("total", "decimal")], rows)
    assert list_traced_cells("April came to $977.25 [1].", months) == ["2025-04-01 977.25"]
    assert list_traced_cells("March came to $977.25 [1].", months) == []


def test_short_number_among_many_cells_is_not_traced():
    rows = [["x", str(n * 110_000 + 3)] for n in range(90)]
    many = Result([Column("name"), Column("total", "integer")], rows)
    assert list_traced_cells("About $2.2M [1].", many) == []
    assert list_traced_cells("Exactly $2,200,003 [1].", many) == ["x 2200003"]


@pytest.mark.parametrize("subject", ["It made", "Revenue reached", "Revenue averaged"])
def test_figure_that_names_none_of_several_rows_is_not_traced(subject):
    assert list_traced_cells(f"{subject} $1.5M [1].", STATES) == []


def test_similar_labels_are_distinguished():
    result = build_result("contract share_pct", "Full-time;61.4", "Part-time;27.9", "Casual;10.7")
    assert list_traced_cells("Of all staff, 27.9% worked part-time.", result) == ["Part-time 27.9"]
    assert list_traced_cells("Of all staff, 61.4% worked part-time.", result) == []


def test_exchanged_values_are_not_traced_among_many_rows():
    others = (f"branch{n};{9000 + n}" for n in range(12))
    result = build_result("region revenue", "North;3017", "South;4017", *others)
    assert list_traced_cells("North made $4,017 and South made $3,017.", result) == []
    assert len(list_traced_cells("North made $3,017 and South made $4,017.", result)) == 2


def test_table_cell_is_identified_by_its_row_label_and_header():
    table = "| State | Orders |\n|---|--:|\n| Virginia | 4,120 |\n| South Carolina | 2,210 |"
    assert list_traced_cells(table, STATES) == ["Virginia 4120"]


def test_label_of_a_list_item_applies_to_its_later_sentences():
    item = "- **North Dakota:** a quiet month. It took 2,210 orders."
    assert list_traced_cells(item, STATES) == ["North Dakota 2210"]


def test_baseline_belongs_to_another_period():
    cells = list_traced_cells("In Q2, sales rose from $41,050 to $97,725.", QUARTERS)
    assert cells == ["Q1 2025 41050", "Q2 2025 97725"]


def test_rounded_figures_of_a_series_are_traced():
    cells = list_traced_cells("Sales rose from $41K to $98K.", QUARTERS)
    assert cells == ["Q1 2025 41050", "Q2 2025 97725"]


def test_leading_no_negates_nothing():
    assert list_traced_cells("No, Virginia made $1.5M.", STATES) == ["Virginia 1500000"]


@pytest.mark.parametrize(
    ("sentence", "cell"),
    [
        ("Der Umsatz in Lyon betrug 1.284.300,75 €.", "Lyon 1284300.75"),
        ("Lyon erzielte 1,28 Mio. Euro.", "Lyon 1284300.75"),
        ("Der Umsatz in Porto betrug 48.250 €.", "Porto 48250"),
        ("Lyon a réalisé 1\u202f284\u202f300,75 € de ventes.", "Lyon 1284300.75"),
        ("La part de Lyon est de 71,4 %.", "Lyon 0.714"),
        ("Lyon vendió 1,3 millones.", "Lyon 1284300.75"),
        ("Las ventas de Porto fueron de 48.250 €.", "Porto 48250"),
        ("As vendas do Porto foram de R$ 48,25 mil.", "Porto 48250"),
        ("札幌の売上は1億2,500万円でした。", "札幌 125000000"),
        ("札幌のシェアは25.9％です。", "札幌 0.259"),
    ],
)
def test_localized_number_format_is_traced(sentence, cell):
    rows = ("Lyon;1284300.75;0.714", "Porto;48250;0.027", "札幌;125000000;0.259")
    assert list_traced_cells(sentence, build_result("city sales share", *rows)) == [cell]


@pytest.mark.parametrize(
    ("sentence", "cells"),
    [
        (
            "Oslo had 9,120 visits, or 41.0%, and Turku the fewest, at 1,204.",
            ["9120", "0.41", "1204"],
        ),
        ("Rates range from 5.9% to 41.0%.", ["0.059", "0.41"]),
        ("Turku stood at 0.059.", ["0.059"]),
        ("Bergen (27.3%) - 4,455 visits", ["0.273", "4455"]),
    ],
)
def test_figure_is_traced_to_its_nearest_name_or_its_extreme(sentence, cells):
    rows = ("Oslo;9120;0.41", "Bergen;4455;0.273", "Turku;1204;0.059")
    traced = list_traced_cells(sentence, build_result("city visits bounce_rate", *rows))
    assert [cell.split()[1] for cell in traced] == cells

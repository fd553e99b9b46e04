from dataclasses import replace

import pytest

from tests.unit.report.tracing.helpers import (
    build_result,
    describe_cells,
    list_statuses,
    trace_text,
)

REGIONS = build_result(
    "region revenue orders",
    *("North;48000;320", "South;16000;250", "East;27500;410", "West;8500;135"),
)
MONTHS = build_result("month profit churn_rate", "2026-03;30000;0.062", "2026-04;20000;0.047")
COLUMN_SUM = "48,000 + 16,000 + 27,500 + 8,500"


@pytest.mark.parametrize(
    ("result", "sentence", "formula"),
    [
        (REGIONS, "North made $32,000 more than South.", "48,000 − 16,000"),
        (REGIONS, "North and East together made $75,500.", "48,000 + 27,500"),
        (REGIONS, "North, South and East made $91,500.", "48,000 + 16,000 + 27,500"),
        (REGIONS, "Total revenue was $100,000.", COLUMN_SUM),
        (REGIONS, "Average revenue was $25,000.", f"({COLUMN_SUM}) / 4"),
        (REGIONS, "North and East averaged $37,750 in revenue.", "(48,000 + 27,500) / 2"),
        (REGIONS, "North made 3 times the revenue of South.", "48,000 / 16,000"),
        (REGIONS, "North's revenue per order was $150.", "48,000 / 320"),
        (REGIONS, "East brought 27.5% of revenue.", f"27,500 / ({COLUMN_SUM})"),
        (REGIONS, "East's revenue was 71.9% higher than South's.", "(27,500 − 16,000) / 16,000"),
        (MONTHS, "Profit fell 33.3% in April.", "(30,000 − 20,000) / 30,000"),
        (MONTHS, "Profit changed by −33.3% in April.", "(20,000 − 30,000) / 30,000"),
        (MONTHS, "Profit fell by $10,000.", "30,000 − 20,000"),
        (MONTHS, "Churn fell by 1.5 percentage points.", "6.2% − 4.7%"),
        (MONTHS, "The churn rate averaged 5.45%.", "(6.2% + 4.7%) / 2"),
    ],
)
def test_derived_figure_has_its_formula(result, sentence, formula):
    (figure,) = trace_text(sentence, result)
    assert (figure.status, figure.formula) == ("derived", formula)


@pytest.mark.parametrize(
    ("result", "sentence"),
    [
        (MONTHS, "Profit rose 50% in April."),
        (MONTHS, "Profit rose by $10,000."),
        (MONTHS, "Profit fell 35.0% in April."),
        (MONTHS, "Revenue fell by $10,000."),
        (REGIONS, "West made $100,000."),
        (REGIONS, "West brought 27.5% of revenue."),
        (REGIONS, "Texas brought 27.5% of revenue."),
    ],
)
def test_calculation_with_another_direction_or_subject_is_not_traced(result, sentence):
    (figure,) = trace_text(sentence, result)
    assert not figure.is_traced


def test_stated_figures_are_the_operands_of_a_change():
    text = "Profit went from $30,000 in March to $20,000 in April, down by $10,000 (33%)."
    figures = trace_text(text, MONTHS)
    assert [figure.status for figure in figures] == ["matched", "matched", "derived", "derived"]
    assert describe_cells(figures[-1], MONTHS) == ["2026-03 30000", "2026-04 20000"]


def test_change_is_from_the_previous_period_if_none_is_named():
    years = build_result("year revenue", "2023;16000", "2024;20000", "2025;30000")
    (figure,) = trace_text("Revenue grew 50% in 2025.", years)
    assert figure.formula == "(30,000 − 20,000) / 20,000"


def test_share_lists_its_numerator_first():
    (figure,) = trace_text("East brought 27.5% of revenue.", REGIONS)
    assert [cell.row for cell in figure.cells] == [2, 0, 1, 3]


def test_formula_keeps_cents_and_hides_binary_rounding():
    result = build_result("region revenue", "North;4100.50", "South;2000.2999999999997")
    (figure,) = trace_text("North made $2,100.20 more than South.", result)
    assert figure.formula == "4,100.50 − 2,000.3"


def test_long_sum_is_abbreviated():
    result = build_result("product revenue", *(f"p{n};{1000 + n}" for n in range(40)))
    (figure,) = trace_text("Total revenue was $40,780.", result)
    assert (figure.formula, len(figure.cells)) == ("1,000 + 1,001 + … 38 more", 40)


@pytest.mark.parametrize(
    ("sentence", "status"),
    [
        ("Total revenue was $100,000.", "derived"),
        ("Average revenue was $25,000.", "derived"),
        ("East brought 27.5% of revenue.", "derived"),
        ("North's revenue was $59,300.", "mismatch"),
    ],
)
@pytest.mark.parametrize(
    ("complete", "total", "is_complete"),
    [
        *((True, None, True), (None, 4, True)),
        *((False, None, False), (None, None, False), (None, 9, False), (True, 9, False)),
    ],
)
def test_only_a_complete_result_proves_an_aggregate_or_mismatch(
    sentence, status, complete, total, is_complete
):
    result = replace(REGIONS, complete=complete, total=total)
    assert list_statuses(sentence, result) == [status if is_complete else "unverified"]


def test_truncated_result_proves_its_own_cells():
    text = "North made $48,000. North made $32,000 more than South."
    assert list_statuses(text, replace(REGIONS, complete=False)) == ["matched", "derived"]

import pytest

from tests.unit.report.tracing.helpers import (
    build_result,
    describe_cells,
    list_statuses,
    trace_text,
)

ROWS = ("North;412900.50;1830", "South;268100.00;1204", "West;97450.25;655")
REGIONS = build_result("region revenue orders", *ROWS)


@pytest.mark.parametrize("figure_text", ["999,999", "$999,999", "$1.0M", "455,000"])
@pytest.mark.parametrize("header", ["region revenue", "region total", "region revenue orders"])
def test_other_value_for_a_named_row_is_a_mismatch(header, figure_text):
    result = build_result(header, *ROWS)
    (figure,) = trace_text(f"North made {figure_text}.", result)
    assert (figure.status, describe_cells(figure, result)) == ("mismatch", ["North 412900.50"])


@pytest.mark.parametrize(
    ("sentence", "cell"),
    [
        ("South had 1,420 orders.", "South 1204"),
        ("North's revenue was $268,100.", "North 412900.50"),
        ("West's revenue was $974,502.", "West 97450.25"),
        ("| Region | Revenue |\n|-|-|\n| West | $79,450.25 |", "West 97450.25"),
    ],
)
def test_mismatch_has_the_cell_that_the_text_names(sentence, cell):
    (figure,) = trace_text(sentence, REGIONS)
    assert (figure.status, describe_cells(figure, REGIONS)) == ("mismatch", [cell])


@pytest.mark.parametrize(
    "sentence",
    [
        "Central made $350,000.",
        "North's profit was $350,000.",
        "North's revenue target is $450,000.",
        "North could make $450,000.",
        "North grew by $350,000.",
        "North's revenue was $412K.",
        "North's revenue per visitor was $12.",
        "North's margin was 41%.",
        "North has 250,000 customers.",
        "North's expenses were $300,000.",
        "North's online revenue was $350,000.",
        "North America revenue was $900,000.",
        "North's revenue through March was $350,000.",
        "North's revenue was €380,000 at today's exchange rate.",
        "**Forecast**\n\n- North revenue: $430,000",
        "West shipped its orders in 480 minutes.",
    ],
)
def test_uncertain_difference_is_unverified(sentence):
    (figure,) = trace_text(sentence, REGIONS)
    assert (figure.status, list(figure.cells)) == ("unverified", [])


def test_only_the_misquoted_figure_is_a_mismatch():
    text = "North made $412,900.50 and South made $286,100."
    assert list_statuses(text, REGIONS) == ["matched", "mismatch"]

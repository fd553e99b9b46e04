"""A cell's sort value depends on its column, even when its parse is cached."""

from decimal import Decimal

from threadcite_adapters.chats.slack.sort_values import parse_sort_values


def test_the_same_cell_has_different_values_in_different_columns():
    assert parse_sort_values(["1.250", "0.5"]) == [Decimal("1.25"), Decimal("0.5")]
    assert parse_sort_values(["1.250", "0,5"]) == [Decimal(1250), Decimal("0.5")]
    assert parse_sort_values(["1.250", "980"]) is None

"""Converts vendor JSON to exact cells, and Vega-Lite specs to charts."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from threadcite.report.model import Cell, Chart, Column, Result
lazy from threadcite_adapters.renderers.charts.numbers import quote_inexact_labels


def to_cell(value: Any) -> Cell:
    return value if value is None or isinstance(value, str) else _dump_exact_json(value)


def _dump_exact_json(value: Any) -> str:
    """Like `json.dumps`, which would round a long fraction."""
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(
                f"{_dump_exact_json(key)}: {_dump_exact_json(item)}" for key, item in value.items()
            )
            + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(map(_dump_exact_json, value)) + "]"
    if value is None or isinstance(value, str | bool):
        return json.dumps(value, ensure_ascii=False)
    return str(value)


def build_result(
    records: Sequence[Mapping[str, Any]], declared_columns: Sequence[Column] = ()
) -> Result:
    """The declared columns, then any other that a record has."""
    columns = {column.name: column for column in declared_columns}
    for record in records:
        if not record.keys() <= columns.keys():
            columns |= {name: Column(name) for name in record if name not in columns}
    rows = [[to_cell(record.get(name)) for name in columns] for record in records]
    return Result(list(columns.values()), rows)


def build_chart(spec: dict[str, Any], title: str = "", result: Result | None = None) -> Chart:
    """The spec's title overrides `title`, and `result` overrides the spec's inline data."""
    spec_title = spec.get("title")
    spec_title = spec_title.get("text") if isinstance(spec_title, dict) else spec_title
    spec_title = " ".join(map(str, spec_title)) if isinstance(spec_title, list) else spec_title
    # A float is exact enough for the other numbers, which only position marks.
    float_spec = json.loads(json.dumps(quote_inexact_labels(spec), default=float))
    return Chart(
        str(spec_title or title or "Chart"),
        spec=float_spec or None,
        result=result or extract_inline_data(spec),
    )


def extract_inline_data(spec: dict[str, Any]) -> Result | None:
    """The inline data of `spec`, or None if it is not tabular."""
    match spec:
        case {"data": {"values": points}}:
            pass
        case {"data": {"name": str(name)}, "datasets": dict(datasets)}:
            points = datasets.get(name)
        case _:
            return None
    if not isinstance(points, list) or not all(isinstance(point, dict) for point in points):
        return None
    names = dict.fromkeys(name for point in points for name in point)
    table = build_result(points, [_infer_column(name, points) for name in names])
    return replace(table, total=len(points), complete=True) if names else None


def _infer_column(name: str, points: list[dict[str, Any]]) -> Column:
    types = {type(point[name]) for point in points if point.get(name) is not None}
    if types == {int}:
        return Column(name, "integer")
    is_numeric = types and all(
        value_type is int or issubclass(value_type, float | Decimal) for value_type in types
    )
    return Column(name, "float" if is_numeric else "text")

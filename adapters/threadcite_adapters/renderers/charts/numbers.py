"""Numbers that JavaScript would round, where they serve as labels."""

import copy
import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from threadcite_adapters.renderers.charts.specs import Spec, walk_objects

_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d{1,3})?")
_LITERAL_KEYS = ("equal", "oneOf", "sort", "domain", "datum")
_EXPRESSION_KEYS = ("filter", "test", "calculate", "expr", "labelExpr")
_MAX_SORTED_LABELS = 200  # Vega-Lite compiles a `sort` array to one nested expression.


def quote_inexact_labels(spec: Spec) -> Spec:
    """A copy of `spec` with each such label as a string. Measures stay numbers."""
    spec = copy.deepcopy(spec)
    fields = _find_label_fields(spec)
    columns: dict[str, list[Any]] = {}
    for rows, parse in _find_tables(spec):
        for field in fields:
            column = _quote_column([row for row in rows if field in row], field, parse)
            columns.setdefault(field, []).extend(column)
    for key, node in walk_objects(spec):
        for name in node.keys() & _LITERAL_KEYS:
            node[name] = _quote_literal(node[name])
        if key == "encoding":
            for channel in node.values():
                if isinstance(channel, dict) and "field" in channel:
                    _sort_numerically(channel, columns.get(_get_field_name(channel), []))
    return spec


def has_inexact_expression(spec: Spec) -> bool:
    """Whether an expression has a constant that would also equal its neighbouring integers."""
    return any(
        "." not in number and _is_inexact(number)
        for _, node in walk_objects(spec)
        for name in _EXPRESSION_KEYS
        if isinstance(node.get(name), str)
        for number in re.findall(r"(?<![\w.'\"])\d[\d.]*", node[name])
    )


def has_rounded_label(spec: Spec, labels: Iterable[str]) -> bool:
    """Whether a label shows a number of `spec` as a double, as a transform or format can cause."""
    exact = set(map(Decimal, _NUMBER.findall(json.dumps(spec))))
    rounded = {_round_to_double(number) for number in exact} - exact
    return any(
        Decimal(number) in rounded
        for label in labels
        for number in _NUMBER.findall(label.replace(",", "").replace("−", "-"))
        if len(number) > 15
    )


def _round_to_double(number: Decimal) -> Decimal:
    return Decimal(repr(float(number)))


def _parse_number(value: Any) -> Decimal | None:
    return Decimal(str(value)) if _NUMBER.fullmatch(str(value)) else None


def _is_inexact(value: Any) -> bool:
    number = _parse_number(value)
    return number is not None and _round_to_double(number) != number


def _quote_literal(value: Any) -> Any:
    if isinstance(value, list):
        return [_quote_literal(item) for item in value]
    return str(value) if _is_inexact(value) else value


def _get_field_name(definition: Spec) -> str:
    return str(definition["field"]).replace("\\", "")


def _find_label_fields(spec: Spec) -> set[str]:
    labels: set[str] = set()
    measures: set[str] = set()
    for key, node in walk_objects(spec):
        labels.update(node.get("groupby", ()))
        labels.update(str(node[name]) for name in ("pivot", "lookup", "key") if name in node)
        if "field" not in node or key in ("tooltip", "sort"):
            continue
        is_counted = node.get("aggregate", node.get("op")) in ("count", "distinct", "valid")
        is_measure = node.get("type") in ("quantitative", "temporal") or any(
            node.get(name) for name in ("aggregate", "op", "bin", "timeUnit")
        )
        (measures if is_measure and not is_counted else labels).add(_get_field_name(node))
    return labels - measures


def _find_tables(spec: Spec) -> Iterator[tuple[list[Spec], Spec]]:
    """The rows of each inline or named data set, with its `format.parse`."""
    datasets = dict(spec.get("datasets", {}))
    for key, node in walk_objects(spec):
        if key == "data":
            rows = node.get("values", datasets.get(node.get("name")))
            parse = dict(node.get("format") or {}).get("parse")
            if isinstance(rows, list):
                records = [row for row in rows if isinstance(row, dict)]
                yield records, parse if isinstance(parse, dict) else {}


def _quote_column(rows: list[Spec], field: str, parse: Spec) -> list[Any]:
    """The values of `field` after quoting, or none if the column needs no quoting."""
    is_parsed = parse.get(field) == "number"
    numeric = [row for row in rows if is_parsed or not isinstance(row[field], str)]
    if not any(_is_inexact(row[field]) for row in numeric):
        return []
    if is_parsed:
        del parse[field]
    for row in numeric:
        if (number := _parse_number(row[field])) is not None:
            row[field] = str(row[field]) if _is_inexact(number) else float(number)
    return [row[field] for row in rows]


def _sort_numerically(channel: Spec, column: list[Any]) -> None:
    """Vega would sort the quoted numbers as text."""
    order = channel.get("sort", "ascending")
    numbers = {value: number for value in column if (number := _parse_number(value)) is not None}
    if order in ("ascending", "descending") and 0 < len(numbers) <= _MAX_SORTED_LABELS:
        channel["sort"] = sorted(numbers, key=numbers.__getitem__, reverse=order == "descending")

"""Validation and encoding of a spec, before it reaches the chart process."""

import json
from typing import Any

from threadcite_adapters.renderers.charts.limits import MAX_ROWS, MAX_SPEC_BYTES, ChartRefusedError
from threadcite_adapters.renderers.charts.numbers import quote_inexact_labels

_DEFAULT_SIZE = frozendict({"width": 560, "height": 300})
_COMPOSITION_KEYS = {"facet", "row", "column", "repeat", "concat", "hconcat", "vconcat"}


def encode_request(spec: dict[str, Any]) -> bytes:
    spec = {key: value for key, value in spec.items() if key not in ("$schema", "usermeta")}
    if _count_rows(spec, "") > MAX_ROWS:
        raise ChartRefusedError(f"the inline data exceeds {MAX_ROWS} rows")
    if _COMPOSITION_KEYS.isdisjoint([*spec, *spec.get("encoding", ())]):
        for side, size in _DEFAULT_SIZE.items():
            if spec.get(side, "container") == "container":
                spec[side] = size
    request = json.dumps(quote_inexact_labels(spec), default=float).encode() + b"\n"
    if len(request) > MAX_SPEC_BYTES:
        raise ChartRefusedError(f"the spec exceeds {MAX_SPEC_BYTES} bytes")
    return request


def _count_rows(node: Any, name: str) -> int:
    """Counts inline data rows. Outside them, anything that could fetch or link is refused."""
    if name in ("url", "href"):
        raise ChartRefusedError(f"the spec has a {name!r} key")
    if isinstance(node, list):
        return sum(_count_rows(child, name) for child in node)
    if isinstance(node, str):
        if "url(" in node.lower() or (name in ("mark", "type") and node == "image"):
            raise ChartRefusedError("the spec has an image mark or a url() value")
        return 0
    if not isinstance(node, dict):
        return 0
    row_count = 0
    for key, child in node.items():
        if name == "datasets" or (name, key) == ("data", "values"):
            row_count += child.count("\n") if isinstance(child, str) else len(child)
        else:
            row_count += _count_rows(child, key)
    return row_count

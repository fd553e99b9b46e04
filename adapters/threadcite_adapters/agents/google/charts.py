"""Parses Vega-Lite charts from chart messages, analyses and answer text."""

import base64
import html
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from threadcite.report.model import Chart, Part, Prose, Source
from threadcite_adapters.agents.common import values
from threadcite_adapters.agents.google import wire
from threadcite_adapters.http.client import parse_exact_json

_FENCED_JSON = re.compile(r"^```(?:json|vega-?lite)\n(\{.*?)(?:^```$|\Z)", re.MULTILINE | re.DOTALL)
# Only entities that escaping produces: `html.unescape` alone would also change `x&copy=1`.
_ENTITY = re.compile(r"&(amp|lt|gt|quot|apos|#[0-9]{1,7}|#x[0-9a-fA-F]{1,6});")
_VIEW_KEYS = {"mark", "layer", "hconcat", "vconcat", "concat", "facet", "repeat"}


def build_chart(
    spec: dict[str, Any], source: Source | None = None, png: bytes | None = None
) -> Chart:
    chart = (
        values.build_chart(spec, source.title, source.result)
        if source
        else values.build_chart(spec)
    )
    return replace(chart, png=png, source=source.number if source else None)


def unescape_strings(value: Any) -> Any:
    """Google HTML-escapes the strings of a `vegaConfig` once or twice, but not those of rows."""
    match value:
        case str():
            return _unescape_text(_unescape_text(value))
        case list():
            return list(map(unescape_strings, value))
        case dict():
            return {unescape_strings(key): unescape_strings(item) for key, item in value.items()}
    return value


def _unescape_text(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def decode_png(image: wire.Blob) -> bytes | None:
    with suppress(ValueError):
        if image.mime_type == "image/png":
            return base64.b64decode(image.data) or None
    return None


def parse_spec(text: str) -> dict[str, Any] | None:
    with suppress(ValueError):
        spec = parse_exact_json(text)
        if (
            isinstance(spec, dict)
            and spec.keys() & _VIEW_KEYS
            and spec.keys() & {"data", "datasets"}
        ):
            return spec
    return None


def split_prose_and_charts(markdown: str) -> Iterator[Part]:
    """An answer can contain a chart spec as fenced JSON."""
    start = 0
    for fence in _FENCED_JSON.finditer(markdown):
        if (spec := parse_spec(fence[1])) and values.extract_inline_data(spec):
            if before := markdown[start : fence.start()].strip():
                yield Prose(before)
            yield build_chart(spec)
            start = fence.end()
    if markdown[start:].strip():
        yield Prose(markdown[start:])

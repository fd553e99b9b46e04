"""The JSON form of a report, which `ask --format json` prints and `verify` reads."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from threadcite.report.model import Column, Report, Result, Source
from threadcite.report.text import render_markdown
from threadcite.report.trace import Trace, shift_offsets
from threadcite.report.tracing.model import TracedFigure

_WHITESPACE = re.compile(r"\s*")


class InvalidReportError(Exception):
    """Its message names the line and the cause."""


class SourceDocument(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    number: int
    title: str | None = None
    columns: list[str] = []
    rows: list[list[str | bool | None]] = []
    total_rows: int | None = None
    complete: bool | None = True  # `ask` writes null if it is unknown.

    @model_validator(mode="after")
    def check_columns(self) -> Self:
        if self.rows and not self.columns:
            raise ValueError("rows need columns")
        for index, row in enumerate(self.rows):
            if len(row) > len(self.columns):
                raise ValueError(f"row {index} has more cells than there are columns")
        return self

    def to_source(self) -> Source:
        rows = [[json.dumps(c) if isinstance(c, bool) else c for c in row] for row in self.rows]
        result = Result([Column(n) for n in self.columns], rows, self.total_rows, self.complete)
        return Source(self.number, self.title or "", result=result if self.columns else None)


class ReportDocument(BaseModel):
    markdown: str
    sources: list[SourceDocument]
    other_sources: list[SourceDocument] = []

    @model_validator(mode="after")
    def check_numbers(self) -> Self:
        numbers = [source.number for source in (*self.sources, *self.other_sources)]
        if len(set(numbers)) < len(numbers):
            raise ValueError("two sources have the same number")
        return self


def parse_reports(text: str) -> Iterator[ReportDocument]:
    """`text` is a series of JSON objects, each on one line or on several."""
    # Floats stay text, so that no digit is lost.
    decoder, position, line = json.JSONDecoder(parse_float=str), 0, 1
    while (start := position + len(_WHITESPACE.match(text, position)[0])) < len(text):  # type: ignore[index]
        line += text.count("\n", position, start)
        try:
            document, position = decoder.raw_decode(text, start)
            if isinstance(document, list):
                raise InvalidReportError(f"line {line}: use one object on each line, not an array")
            yield ReportDocument.model_validate(document)
        except json.JSONDecodeError as error:
            raise InvalidReportError(f"line {error.lineno}: not JSON: {error.msg}") from None
        except ValidationError as error:
            first = error.errors()[0]
            path = ".".join(map(str, first["loc"])) or "report"
            reason = "must be an object" if first["type"] == "model_type" else first["msg"]
            raise InvalidReportError(f"line {line}: {path}: {reason}") from None
        except ValueError, RecursionError:
            raise InvalidReportError(f"line {line}: a value is too long or too deep") from None
        line += text.count("\n", start, position)


def serialize_report(report: Report, trace: Trace) -> dict[str, Any]:
    values = {
        "markdown": render_markdown(report),
        "sources": [_serialize_source(source) for source in report.sources],
        "suggestions": list(report.suggestions),
        "figures": serialize_figures(shift_offsets(report, trace)),
    }
    others = [_serialize_source(source) for source in trace.other_sources.values()]
    return values | {"other_sources": others} if others else values


def serialize_figures(figures: Iterable[TracedFigure]) -> list[dict[str, Any]]:
    return [
        {"start": f.start, "end": f.end, "text": f.text, "status": f.status}
        | {"cells": [cell._asdict() for cell in f.cells]}
        | ({"formula": f.formula} if f.formula else {})
        for f in figures
    ]


def _serialize_source(source: Source) -> dict[str, Any]:
    values: dict[str, Any] = {"number": source.number, "title": source.title}
    values |= {"sql": source.sql, "excerpt": source.excerpt, "url": source.url}
    if result := source.result:
        values |= {"columns": [column.name for column in result.columns], "rows": result.rows}
        values |= {"total_rows": result.total}
    values = {name: value for name, value in values.items() if value is not None}
    return values | {"complete": result.complete} if result else values

"""Converts a run's final response to a report, for every transport."""

from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from threadcite.report.model import Chart, DataTable, Opaque, Part, Prose, Report, Source
from threadcite_adapters.agents.common import values
from threadcite_adapters.agents.common.titles import mark_verified
from threadcite_adapters.agents.cortex import clarifications, messages, results
from threadcite_adapters.agents.cortex.citations import DocumentCitations
from threadcite_adapters.agents.cortex.client import quote_segment
from threadcite_adapters.agents.cortex.tools import CortexToolCall, ToolCallTracker
from threadcite_adapters.agents.cortex.wire import (
    Json,
    parse_content_items,
    parse_embedded_json,
    to_list,
    to_object,
    to_text,
)


class CortexAnswer:
    def __init__(self, response: Json) -> None:
        self._response = response
        calls = ToolCallTracker()
        self._items = [
            (kind, body, calls.apply_item(kind, body))
            for kind, body in parse_content_items(response.get("content"))
        ]
        calls.close_calls()
        self._calls = calls.by_id
        self.calls = list(calls.by_id.values())
        self.queries = [call for call in self.calls if call.is_query]
        self._source_numbers = {call.id: number for number, call in enumerate(self.queries, 1)}

    @property
    def pause_warnings(self) -> list[str]:
        """One warning per call that awaits a permission decision or a client-side result."""
        return [call.pause_warning for call in self.calls if call.pause_warning]

    @property
    def clarifications(self) -> list[Json]:
        """The identifiers of each call that the asker's next message answers."""
        return [
            {"tool_use_id": call.id, "type": call.type, "name": call.name}
            for call in self.calls
            if call.needs_reply
        ]

    @property
    def size(self) -> int:
        """Character count of the text blocks and chart specs, which determines parsing cost."""
        texts = (body.get(key) for _, body, _ in self._items for key in ("text", "chart_spec"))
        return sum(len(to_text(text)) for text in texts)

    def build_report(self, snowsight_url: str | None = None, handle: Opaque = None) -> Report:
        documents = DocumentCitations(first_number=len(self.queries) + 1)
        parts: list[Part] = []
        questions = [item for call in self.calls if call.needs_reply for item in call.questions]
        suggestions = clarifications.list_suggestions(questions)
        suggestions += [text for call in self.calls for text in call.suggestions]
        warnings = _extract_texts(self._response.get("warnings"), "message")
        if (status := to_text(self._response.get("status"))) not in ("", "completed"):
            warnings.append(messages.UNKNOWN_STATUS.format(status=status))
        for kind, body, call in self._items:
            if kind == "text":
                if (markdown := documents.insert_citations(body)).strip():
                    parts.append(Prose(markdown))
            elif kind == "suggested_queries":
                suggestions += _extract_texts(body.get("suggested_queries"), "query")
            elif kind == "map":
                warnings.append(messages.NO_MAP)
            elif kind == "asset":
                name = PurePosixPath(to_text(body.get("path"))).name
                warnings.append(
                    messages.NO_FILE.format(name=name or to_text(body.get("description")))
                )
            elif kind == "table" and call:
                table = self._build_table(body, call)
                parts += [table] if table else []
                warnings += [] if table else [messages.NO_TABLE]
            elif kind == "chart":
                chart = self._build_chart(body)
                parts += [chart] if chart else []
                warnings += [] if chart else [messages.NO_CHART]
        sources = [_build_source(n, call, snowsight_url) for n, call in enumerate(self.queries, 1)]
        return Report(
            parts + clarifications.render_questions(questions),
            sources + documents.sources,
            _deduplicate_texts(suggestions),
            _deduplicate_texts(warnings + self.pause_warnings),
            handle,
        )

    def _build_table(self, body: Json, call: CortexToolCall) -> DataTable | None:
        result = results.parse_result_set(body.get("result_set")) or call.result
        title = to_text(body.get("title"))
        return DataTable(title, result, self._source_numbers.get(call.id)) if result else None

    def _build_chart(self, body: Json) -> Chart | None:
        call = self._calls.get(to_text(body.get("tool_use_id"))) or CortexToolCall("")
        call = self._calls.get(call.charted_call_id, call)
        chart = values.build_chart(
            parse_embedded_json(body.get("chart_spec")), call.title, call.result
        )
        source = self._source_numbers.get(call.id)
        return replace(chart, source=source) if chart.spec or chart.result else None


def _build_source(number: int, call: CortexToolCall, snowsight_url: str | None) -> Source:
    url = None
    if snowsight_url and call.query_id:
        url = f"{snowsight_url}/#/compute/history/queries/{quote_segment(call.query_id)}/detail"
    # Another tool's SQL may target a different database or write, so it is never rerun.
    rerunnable_sql = call.sql if "sql" in call.type else ""
    return Source(
        number,
        mark_verified(call.title) if call.is_verified else call.title or f"Query {number}",
        sql=call.sql or None,
        result=call.result,
        url=url,
        handle={"query": call.query_id, "sql": rerunnable_sql}
        if call.query_id or rerunnable_sql
        else None,
    )


def _extract_texts(items: Any, key: str) -> list[str]:
    """Each item is a string, or an object with one under `key`."""
    return [to_text(to_object(item).get(key, item)) for item in to_list(items)]


def _deduplicate_texts(texts: list[str]) -> list[str]:
    return list(dict.fromkeys(text.strip() for text in texts if text.strip()))

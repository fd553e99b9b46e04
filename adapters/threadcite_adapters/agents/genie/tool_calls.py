"""Pairs tool calls with their outputs, and converts them to progress steps."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from zlib import crc32

from threadcite.protocols.agent import Step
from threadcite_adapters.agents.genie import rows
from threadcite_adapters.agents.genie.wire import Item

SQL_TOOL = "execute_sql"
CHART_TOOL = "generate_visualization"
MAX_REASONING_LENGTH = 200

_BOILERPLATE = re.compile(r"\w+ (the )?(checklist|final response)( items?)?\W*|thinking\W*", re.I)


@dataclass(slots=True)
class GenieToolCall:
    id: str
    tool: str
    title: str
    sql: str | None = None
    query_id: str = ""  # For a chart: the id of the query call that it plots.
    attachment_id: str = ""  # For a chart: the id of its image.
    output: str | None = None  # None if the call has no completed output.
    statement_id: str = ""
    has_failed: bool = False  # Inferred from `output`, so `query-result` can overrule it.


def _is_failure(output: str) -> bool:
    """A failed query also has status "completed", with a message such as "No results" under its
    title. A query that succeeded has a table there, even with no rows."""
    body = output.partition("\n")[2]
    return bool(body.strip()) and not any(line.startswith("|") for line in output.split("\n"))


def _parse_call(item: Item) -> GenieToolCall | None:
    if item.type != "function_call" or item.name not in (SQL_TOOL, CHART_TOOL):
        return None
    try:
        arguments = {
            key: str(value or "").strip() for key, value in json.loads(item.arguments).items()
        }
    except ValueError, AttributeError:  # Arguments can be incomplete JSON while in progress.
        arguments = {}
    call_id, title = item.call_id or item.id, " ".join(arguments.get("title", "").split())
    if item.name == SQL_TOOL:
        return GenieToolCall(call_id, SQL_TOOL, title or "Query", sql=arguments.get("sql") or None)
    query_id = arguments.get("query_attachment_id", "")
    return GenieToolCall(
        call_id, CHART_TOOL, title or "Chart", query_id=query_id, attachment_id=call_id
    )


def collect_calls(items: Iterable[Item]) -> dict[str, GenieToolCall]:
    items = list(items)
    calls = {call.id: call for call in map(_parse_call, items) if call}
    for item in items:
        call = calls.get(item.call_id)
        if call and item.type == "function_call_output" and item.status == "completed":
            call.output = str(item.output)
            call.has_failed = _is_failure(call.output)
            call.statement_id = item.metadata.statement_id if item.metadata else ""
            if item.metadata and (viz := item.metadata.viz):
                call.attachment_id = viz.attachment_id or call.attachment_id
                call.query_id = viz.query_attachment_id or call.query_id
    return calls


class StepTracker:
    """Converts items, which may repeat, to the steps that changed."""

    def __init__(self) -> None:
        self._emitted: dict[str, Step] = {}
        self._finished_ids: set[str] = set()

    def observe_items(self, items: Iterable[Item]) -> list[Step]:
        return self._record_changes(filter(None, map(self._build_step, items)))

    def finalize_steps(self, row_counts: dict[str, int | None]) -> list[Step]:
        """Mark the queries in `row_counts` as done, and calls without an output as failed."""
        return self._record_changes(
            replace(
                step,
                state="done",
                row_count=step.row_count if row_counts[step.id] is None else row_counts[step.id],
            )
            if step.id in row_counts
            else replace(step, state="failed" if step.state == "running" else step.state)
            for step in list(self._emitted.values())
        )

    def _record_changes(self, steps: Iterable[Step]) -> list[Step]:
        changed = []
        for step in steps:
            if self._emitted.get(step.id) != step:
                self._emitted[step.id] = step
                changed.append(step)
        return changed

    def _build_step(self, item: Item) -> Step | None:
        if item.type == "reasoning":
            reasoning = " ".join(item.text.split()).rstrip(":")
            if not reasoning or _BOILERPLATE.fullmatch(reasoning) or item.status == "in_progress":
                return None
            if len(reasoning) > MAX_REASONING_LENGTH:  # At a space, so that no number is split.
                reasoning = reasoning[:MAX_REASONING_LENGTH].rsplit(" ", 1)[0] + "…"
            # Ids are not always unique.
            return Step(
                f"{item.id}:{crc32(reasoning.encode(errors='replace')):x}", reasoning, "done"
            )
        if (item.call_id or item.id) in self._finished_ids:
            return None
        if call := _parse_call(item):
            return Step(call.id, call.title, sql=call.sql)
        step = self._emitted.get(item.call_id)
        if not step or item.type != "function_call_output" or item.status == "in_progress":
            return None
        self._finished_ids.add(step.id)
        if item.status != "completed" or (step.sql and _is_failure(str(item.output))):
            return replace(step, state="failed")
        table = rows.parse_markdown_table(str(item.output))
        return replace(step, state="done", row_count=table.total if table else None)

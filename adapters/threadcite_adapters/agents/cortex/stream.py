"""Parses a run's server-sent events into steps and a final response."""

import re

from threadcite.protocols.agent import Step
from threadcite_adapters.agents.cortex.errors import classify_failure
from threadcite_adapters.agents.cortex.run import CortexRun
from threadcite_adapters.agents.cortex.tools import ToolCallTracker
from threadcite_adapters.agents.cortex.wire import (
    Json,
    parse_content_items,
    parse_embedded_json,
    to_list,
    to_object,
    to_text,
)

STATUS_STEP = "status"
_STATUS_CODE = re.compile(r"\w+_\w+", re.ASCII)
_CONTENT_TYPES = ("tool_use", "tool_result", "table", "chart", "map", "asset", "suggested_queries")
_PARSED_EVENTS = {"metadata", "error", "response", "response.status", "response.warning"} | {
    f"response.{kind}" for kind in _CONTENT_TYPES
}


class StreamParser:
    """Reads text only from the final response, so a truncated stream yields no answer."""

    def __init__(self, run: CortexRun) -> None:
        self._run = run
        self._calls = ToolCallTracker()
        self._items: list[Json] = []
        self._warnings: list[Json] = []
        self._final: Json | None = None

    @property
    def has_response(self) -> bool:
        return self._final is not None

    def handle_event(self, event: str, data: str) -> Step | None:
        if event not in _PARSED_EVENTS:
            return None  # Mostly deltas, which are not worth parsing.
        body, kind = parse_embedded_json(data), event.removeprefix("response.")
        if event == "error":
            raise classify_failure(body)
        if event in ("metadata", "response"):
            self._run.update_ids(to_object(body.get("metadata", body)))
            if event == "response" and body:
                self._final = body
        elif kind == "status":
            message = to_text(body.get("message"))
            is_code = message == body.get("status") or _STATUS_CODE.fullmatch(message)
            return Step(STATUS_STEP, message) if message and not is_code else None
        elif kind == "warning":
            self._warnings.append(body)
        else:
            self._items.append({"type": kind, kind: body})
            call = self._calls.apply_item(kind, body)
            return call.to_step() if call else None
        return None

    def close_calls(self) -> list[Step]:
        """The last steps of the calls that an `error` event interrupted."""
        return [call.to_step() for call in self._calls.close_calls()]

    def build_response(self) -> Json | None:
        """The final response, merged with items that only events carried. None if not received."""
        final = self._final
        if final is None:
            calls = self._calls.by_id.values()
            if not any(
                call.needs_reply or (call.needs_permission and call.pause_warning) for call in calls
            ):
                return None
            final = {"content": []}  # Nothing follows a request for permission or a reply.
        if not isinstance(final.get("content"), list):
            return final
        present = {kind for kind, _ in parse_content_items(final["content"])}
        missing = [item for item in self._items if item["type"] not in present]
        warnings = to_list(final.get("warnings")) + self._warnings
        return {**final, "content": final["content"] + missing, "warnings": warnings}

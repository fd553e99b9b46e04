"""Replays published captures of real Genie replies, in small chunks, through the Genie adapter.

Run it from the repository's root. Other checks can import `load_reports`.
"""

import asyncio
import json
import random
import re
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from aiohttp import web
from structlog.testing import capture_logs

from threadcite.protocols.agent import AgentError, AgentErrorKind, Checkpoint, Finished, Step
from threadcite.report.markdown import parse_markdown
from threadcite.report.model import Chart, DataTable, Prose, Report
from threadcite_adapters.agents import genie
from threadcite_adapters.sdk.settings import Secrets

CAPTURES = Path("../shared/captures/genie")
JANUARY_CAPTURES = Path("../shared/captures/2027-01/genie")
LINKED_CITATION = re.compile(r"\\\[\[\d+\]\((\S+?)\)\\\]")
SOURCE_CITATION = re.compile(r"\[(\d+)\]\(source:\1\)")


class Capture:
    """A stream or a page of items, and the routes of a workspace that would have sent it."""

    def __init__(self, path, turn_index=0, result=None):
        self._turn_index = turn_index
        self.name, self.stream, self.page = path.stem, None, None
        if path.suffix == ".sse":
            self.stream = path.read_bytes()
            last = json.loads(self.stream.rpartition(b"\ndata:")[2])
            self.items = last["response"]["output"]
        else:
            self.page = json.loads(path.read_bytes())
            self.items = self.page["data"]
        self.result = result or json.loads((CAPTURES / "query_result_2026-10.json").read_bytes())
        self._random = random.Random(0)

    def index_items(self, item_type):
        return {item["call_id"]: item for item in self.items if item["type"] == item_type}

    @property
    def parts(self):
        (answer,) = (item for item in self.items if item.get("role") == "assistant")
        return answer["content"]

    async def _stream_chunks(self, request, content, content_type):
        reply = web.StreamResponse(headers={"Content-Type": content_type})
        await reply.prepare(request)
        while content:
            size = self._random.randint(1, 23)
            await reply.write(content[:size])
            await asyncio.sleep(0)
            content = content[size:]
        return reply

    async def handle_responses(self, request):
        if self.stream:
            return await self._stream_chunks(request, self.stream, "text/event-stream")
        # A page of items is read on resume, so the stream sends the run's id and then ends.
        question = [item for item in self.items if item.get("role") == "user"][self._turn_index]
        response = {"id": question["id"].removesuffix("_input"), "conversation_id": "c"}
        created = json.dumps({"type": "response.created", "response": response})
        return web.Response(text=f"data:{created}\n\n", content_type="text/event-stream")

    async def list_items(self, request):
        items = self.items[::-1] if request.query.get("order") == "desc" else self.items
        ids = [item["id"] for item in items]
        items = (
            items[ids.index(request.query["after"]) + 1 :] if "after" in request.query else items
        )
        data = items[:3]
        page = {**self.page, "data": data, "has_more": len(items) > 3}
        page |= {"first_id": data[0]["id"], "last_id": data[-1]["id"]}
        return await self._stream_chunks(request, json.dumps(page).encode(), "application/json")

    async def handle_query_result(self, request):
        """Only one query's result was captured. The others have expired."""
        output = self.index_items("function_call_output")[request.match_info["call"]]
        statement = output.get("metadata", {}).get("statement_id")
        is_captured = statement == self.result["statement_response"]["statement_id"]
        return web.json_response(self.result if is_captured else {"statement_response": {}})

    async def replay_events(self):
        """The adapter's events, the last of which may be an `AgentError`."""
        agent, space = "/api/2.0/genie/agents/{agent}", "/api/2.0/genie/spaces/{agent}"
        attachment = space + "/conversations/{chat}/messages/{message}/attachments/{call}"
        app = web.Application()
        app.router.add_post(agent + "/responses", self.handle_responses)
        app.router.add_get(agent + "/conversations/{chat}/items", self.list_items)
        app.router.add_get(attachment + "/query-result", self.handle_query_result)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        host = f"http://127.0.0.1:{runner.addresses[0][1]}"
        settings = genie.Settings(kind="genie", host=host, id="0" * 32, allow=["everyone"])
        events = []
        try:
            async with genie.open_adapter(
                settings, Secrets({"DATABRICKS_TOKEN": "replay"})
            ) as adapter:
                async for event in adapter.start_run("A question", None, adapter.service_identity):
                    events.append(event)
                if self.page:
                    run = [event.run for event in events if isinstance(event, Checkpoint)][-1]
                    async for event in adapter.resume_run(run, adapter.service_identity):
                        events.append(event)
        except AgentError as error:
            events.append(error)
        finally:
            await runner.cleanup()
        return events


def replay_captures():
    paths = sorted([*CAPTURES.glob("stream_*.sse"), *CAPTURES.glob("items_*.json")])
    with capture_logs():  # No chart was captured, and each miss is logged.
        return [(capture, asyncio.run(capture.replay_events())) for capture in map(Capture, paths)]


def load_reports() -> dict[str, Report]:
    """The report of each capture that has one, by the file's stem. Runs its own event loop."""
    final_events = {capture.name: events[-1] for capture, events in replay_captures()}
    return {name: last.report for name, last in final_events.items() if isinstance(last, Finished)}


def parse_table(output):
    lines = [line[2:-2].split(" | ") for line in output.split("\n") if line.startswith("|")]
    return lines[0], lines[2:]


def to_table(result):
    return [column.name for column in result.columns], [list(row) for row in result.rows]


def check_report(capture, events):
    """Assert the order of parts, and that each linked citation resolves to its SQL and rows."""
    assert isinstance(events[-1], Finished), events[-1]
    report = events[-1].report
    calls, outputs = (
        capture.index_items("function_call"),
        capture.index_items("function_call_output"),
    )
    sources = {source.number: source for source in report.sources}

    def check_source(number, call_id):
        arguments, source = json.loads(calls[call_id]["arguments"]), sources[number]
        assert (source.title, source.sql) == (arguments["title"], arguments["sql"].strip())
        assert to_table(source.result) == parse_table(outputs[call_id]["output"])
        assert source.result.complete
        assert source.url.endswith(f"gra_focus={call_id}")

    citation_count = 0
    for captured_part, part in zip(capture.parts, report.parts, strict=True):
        metadata = captured_part.get("metadata", {})
        if "viz" in metadata:
            arguments = json.loads(calls[metadata["viz"]["attachment_id"]]["arguments"])
            assert isinstance(part, Chart)
            assert (part.title, part.result) == (arguments["title"], sources[part.source].result)
            check_source(part.source, arguments["query_attachment_id"])
        elif metadata:
            assert isinstance(part, DataTable)
            assert to_table(part.result) == parse_table(captured_part["text"])
            assert captured_part["text"].startswith(f"**{part.title}**")
            assert sources[part.source].sql == metadata["sql"].strip()
        else:
            assert isinstance(part, Prose)
            assert SOURCE_CITATION.sub("§", part.markdown) == LINKED_CITATION.sub(
                "§", captured_part["text"]
            )
            numbers = [int(number) for number in SOURCE_CITATION.findall(part.markdown)]
            assert [span.source for span in list_spans(part) if span.source] == numbers
            for number, url in zip(
                numbers, LINKED_CITATION.findall(captured_part["text"]), strict=True
            ):
                check_source(number, parse_qs(urlsplit(url).query)["gra_focus"][0])
                citation_count += 1

    queries = [key for key, call in calls.items() if call["name"] == "execute_sql"]
    steps = {event.id: event for event in events if isinstance(event, Step)}
    for key in queries:
        rows = len(parse_table(outputs[key]["output"])[1]) if key in outputs else None
        assert steps[key].sql
        assert (steps[key].state, steps[key].row_count) == (
            "failed" if rows is None else "done",
            rows,
        )
    assert list(sources) == list(range(1, len(outputs.keys() & queries) + 1))
    assert not any(re.search("checklist|final response", step.title) for step in steps.values())
    return citation_count, len(sources)


def list_spans(prose):
    return [
        span for block in parse_markdown(prose.markdown) for span in getattr(block, "spans", ())
    ]


def summarize_part(part):
    """The type of `part`, and the numbers of the sources that it cites."""
    if not isinstance(part, Prose):
        return type(part).__name__, [part.source]
    assert not re.search(r":cite|gra_focus|`\[\d", part.markdown), part.markdown
    return "Prose", [span.source for span in list_spans(part) if span.source]


def replay_january(name, *, parts, sources, queries, **options):
    """Replay a capture and compare it with the expected values. Returns its report.

    `sources` holds (title, stored rows, total rows), and `queries` the (state, rows) of each step.
    """
    with capture_logs():
        events = asyncio.run(Capture(JANUARY_CAPTURES / name, **options).replay_events())
    assert isinstance(events[-1], Finished), (name, events[-1])
    report = events[-1].report
    steps = {event.id: event for event in events if isinstance(event, Step) and event.sql}
    actual = (
        [summarize_part(part) for part in report.parts],
        [(each.title, len(each.result.rows), each.result.total) for each in report.sources],
        [(step.state, step.row_count) for step in steps.values()],
    )
    assert actual == (parts, sources, queries), (name, actual)
    assert [source.number for source in report.sources] == list(range(1, len(sources) + 1))
    return report


def check_citation_forms():
    report = replay_january(
        "stream_2026-10_citation_in_code_span.sse",
        parts=[("Prose", [1]), ("DataTable", [1])],
        sources=[("NW-2863 delivery time by ship month, Sep vs Oct 2026", 2, 2)],
        queries=[("done", 2)],
    )
    assert "5.8 days ([1](source:1))." in report.parts[0].markdown
    report = replay_january(
        "stream_2026-10_cite_directive.sse",
        parts=[("Prose", [1])],
        sources=[("NW-7351 September vs October 2026 complaint comparison", 2, 2)],
        queries=[("done", 2)],
    )
    assert report.parts[0].markdown.endswith("doubled. [1](source:1)")


def check_failed_query():
    report = replay_january(
        "stream_2026-10_failed_query.sse",
        parts=[("Prose", [1, 2, 2])],
        sources=[("Qualifying refunds NW-8045 Oct 2026", 6, 6), ("Policy check by policy", 2, 2)],
        queries=[("failed", None), ("done", 6), ("done", 2)],
    )
    refunds, policies = (source.result.rows for source in report.sources)
    assert [row[3] for row in refunds].count(None) == 4
    assert [row[2] for row in policies] == ["2026-10-14", None]


def check_null_cell():
    """The NULL is a ROLLUP total in a STRING column, so only `query-result` can identify it.
    That reply was not captured: this one has the preview's rows in the statement API's format."""
    rows = [
        ["Late refund v1", "1", "20.00"],
        [None, "3", "60.00"],
        ["Late refund v2", "2", "40.00"],
    ]
    types = {"policy_name": "STRING", "refunded_shipments": "LONG", "refund_total": "DECIMAL"}
    columns = [{"name": name, "type_name": type_name} for name, type_name in types.items()]
    statement = {
        "statement_id": "01f1d50c-f13a-1c6a-a063-19f61a2502a9",
        "status": {"state": "SUCCEEDED"},
        "manifest": {"schema": {"columns": columns}, "total_row_count": 3},
        "result": {"data_array": rows},
    }
    for result, expected in (({"statement_response": statement}, None), (None, "")):
        report = replay_january(
            "stream_2026-10_null_cell.sse",
            parts=[("Prose", [1]), ("DataTable", [1])],
            sources=[("Late-delivery refunds NW-5472 Oct 2026", 3, 3)],
            queries=[("done", 3)],
            result=result,
        )
        for table in (report.parts[1].result, report.sources[0].result):
            assert table.rows[1] == [expected, "3", "60.00"], table.rows


def check_truncated_output():
    report = replay_january(
        "stream_2026-10_truncated_output.sse",
        parts=[("Prose", []), ("DataTable", [2]), ("Prose", [1])],
        sources=[
            ("Duplicate shipment_ids in Sep-Oct 2026 for NW-9154", 100, 1000),
            ("Monthly shipment volume (distinct vs raw) for NW-9154", 2, 2),
        ],
        queries=[("done", 1000), ("done", 2)],
    )
    assert [source.result.complete for source in report.sources] == [False, True]


def check_multi_turn():
    turns = [
        ("Top Destinations by Bookings in 2025", 20),
        ("Top Destinations with Cancellation Rates in 2025", 20),
        ("Top Destinations with Cancellation Rates Above 20% in 2025", 31),
    ]
    for turn_index, (title, row_count) in enumerate(turns):
        replay_january(
            "items_2026-10_multi_turn.json",
            parts=[("Prose", [1]), ("Chart", [1]), ("Prose", [])],
            sources=[(title, row_count, row_count)],
            queries=[("done", row_count)],
            turn_index=turn_index,
        )


def check_january_captures():
    if not JANUARY_CAPTURES.is_dir():
        print(f"No Genie captures at {JANUARY_CAPTURES}: skipped.")
        return
    check_citation_forms()
    check_failed_query()
    check_null_cell()
    check_truncated_output()
    check_multi_turn()
    print(f"{JANUARY_CAPTURES} replayed: order, sources, NULLs, row and query counts are right.")


def main():
    if not CAPTURES.is_dir():
        print(f"No Genie captures at {CAPTURES}: skipped.")
        return
    check_january_captures()
    replays_by_name = {capture.name: (capture, events) for capture, events in replay_captures()}

    failure = replays_by_name.pop("items_2026-10_failed")[1][-1]
    assert isinstance(failure, AgentError), failure
    assert failure.kind is AgentErrorKind.FATAL
    assert "An internal error occurred" in failure.text
    assert "SELECT" in failure.text

    counts = {name: check_report(*replay) for name, replay in replays_by_name.items()}
    assert counts == {  # Linked citations, and sources.
        "items_2026-10_bare_citation": (0, 1),
        "items_2026-10_charts": (2, 2),
        "items_2026-10_no_sql": (0, 0),
        "stream_2026-08_multi_query": (3, 5),
        "stream_2026-08_single_query": (1, 1),
    }, counts

    bare = replays_by_name["items_2026-10_bare_citation"][1][-1].report
    last = list_spans(bare.parts[0])[-1]
    assert (last.text[-4:], last.source, last.url) == (" [1]", None, None)
    assert to_table(bare.sources[0].result) == (["total_bookings"], [["9678"]])
    print(f"{len(counts) + 1} Genie captures replayed: every part, citation and row is right.")


if __name__ == "__main__":
    main()

"""Replays published Conversational Analytics streams through the adapter, in small chunks."""

import asyncio
import json
import sys
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from threadcite.protocols.agent import AgentEvent, Finished, Step
from threadcite.report.model import Chart, Part, Prose, Report
from threadcite_adapters.agents import google
from threadcite_adapters.sdk.settings import Secrets

SHARED = Path("../shared")
CAPTURES = SHARED / "captures/google"
PARENT = "projects/example-project/locations/global"
CAPTURES_2026 = SHARED / "captures/2027-01/google"


@dataclass(frozen=True)
class Expected:
    order: list[str]  # A text's first two words, or a table or chart and its source number.
    sources: list[tuple[str, int | None]]  # Title and row count.
    step_row_counts: list[int]  # One for each query that ran.
    last_row: list[str]  # Of source 1.
    citation_count: int
    null_count: int = 0


VERIFIED = "Verified query: Which species of tree is most prevalent?"
ARBUTUS = ["Arbutus 'Marina' :: Hybrid Strawberry Tree", "5585"]
EXPECTED = {
    "trees_2026-07_verified_query": Expected(
        ["Based on", "table 1", "### Key"], [(VERIFIED, 10)], [10], ARBUTUS, 1
    ),
    "trees_2026-07_chart_repeated_query": Expected(
        ["Based on", "chart 1", "### Key"], [(VERIFIED, 10)], [10], ARBUTUS, 1
    ),
    "trees_2026-08_turn1_chart_repeated_query": Expected(
        ["To find", "chart 1", "### Key"], [(VERIFIED, 10)], [10], ARBUTUS, 1
    ),
    "trees_2026-08_turn2_table_between_texts": Expected(
        ["### Caretaker", "table 1", "### Key"],
        [("caretaker for top species", 23)],
        [23],
        ["Tree(s) ::", "Port", "1"],
        0,
    ),
    "trees_2026-08_turn3_unreported_query": Expected(
        ["Here is", "table 1", "### Key"],
        [("average dbh top species by caretaker", 20), ("Query 2", None)],
        [20, 2],
        ["Tree(s) ::", "Dept of Real Estate", "3", "2"],
        0,
    ),
    "trees_2026-08_cited_example_not_run": Expected(
        ["The average", "table 1", "### DBH"],
        [
            ("dbh average top species caretaker", 2),
            ("Example query: Which species of tree is most prevalent?", None),
        ],
        [2],
        [
            "Platanus x hispanica :: Sycamore: London Plane",
            "Private",
            "12.056940874036009",
            "8511",
            "7780",
        ],
        1,
    ),
}


async def replay_capture(capture: bytes, chunk_size: int) -> list[AgentEvent]:
    async def create_conversation(request: web.Request) -> web.Response:
        name = f"{PARENT}/conversations/{request.query['conversationId']}"
        return web.json_response({"name": name})

    async def stream_capture(request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        for start in range(0, len(capture), chunk_size):
            await response.write(capture[start : start + chunk_size])
            await asyncio.sleep(0)
        return response

    app = web.Application()
    app.router.add_post(f"/v1/{PARENT}/conversations", create_conversation)
    app.router.add_post(f"/v1/{PARENT}:chat", stream_capture)
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        host = f"http://127.0.0.1:{runner.addresses[0][1]}"
        name = f"{PARENT}/dataAgents/replay"
        settings = google.Settings(kind="google", id=name, host=host, allow=["everyone"])
        secrets = Secrets({"GOOGLE_OAUTH_ACCESS_TOKEN": "replay"})
        async with google.open_adapter(settings, secrets) as agent:
            events = [
                event async for event in agent.start_run("Replay", None, agent.service_identity)
            ]
    finally:
        await runner.cleanup()
    return events


def get_report(events: list[AgentEvent]) -> Report:
    assert isinstance(events[-1], Finished)
    return events[-1].report


def describe_part(part: Part) -> str:
    if isinstance(part, Prose):
        return " ".join(part.markdown.split()[:2])
    return f"{'chart' if isinstance(part, Chart) else 'table'} {part.source}"


def compare_with_expected(expected: Expected, events: list[AgentEvent]) -> list[str]:
    report = get_report(events)
    steps = [event for event in events if isinstance(event, Step)]
    final_steps = {step.id: step for step in steps}.values()
    query_steps = [step for step in final_steps if step.sql]
    rows = [row for source in report.sources if source.result for row in source.result.rows]
    prose = "".join(part.markdown for part in report.parts if isinstance(part, Prose))
    query_count = len(expected.step_row_counts)
    pairs = {
        "order": (expected.order, list(map(describe_part, report.parts))),
        "sources": (
            expected.sources,
            [(each.title, each.result and len(each.result.rows)) for each in report.sources],
        ),
        "step row counts": (expected.step_row_counts, [step.row_count for step in query_steps]),
        "query count": (query_count, len({step.sql for step in steps if step.sql})),
        "SQL": (
            [step.sql for step in query_steps],
            [source.sql for source in report.sources[:query_count]],
        ),
        "step states": ({"done"}, {step.state for step in final_steps}),
        "last row": (expected.last_row, list(rows[-1])),
        "NULL count": (expected.null_count, sum(cell is None for row in rows for cell in row)),
        "citation count": (expected.citation_count, prose.count("](source:")),
        "warnings": ([], list(report.warnings)),
    }
    for chart in (part for part in report.parts if isinstance(part, Chart)):
        labels = [point["species"] for point in chart.spec["data"]["values"]]
        pairs["chart labels"] = ([row[0] for row in rows], labels)
    return [
        f"{name}: expected {value!r}, got {actual!r}"
        for name, (value, actual) in pairs.items()
        if value != actual
    ]


def compare_with_capture(capture: bytes, report: Report) -> list[str]:
    """Return the fields of `report` that differ from `capture`, parsed independently."""
    messages = [element["systemMessage"] for element in json.loads(capture)]

    def list_sent_values(kind: str, key: str) -> list:
        return [message[kind][key] for message in messages if key in message.get(kind, {})]

    rows = [
        [[row[field["name"]] for field in result["schema"]["fields"]] for row in result["data"]]
        for result in list_sent_values("data", "result")
    ]
    charts = [part for part in report.parts if isinstance(part, Chart)]
    links = [source.url or "" for source in report.sources]
    pairs = {
        "answer": (
            ["".join(parts) for parts in list_sent_values("text", "parts")],
            [part.markdown for part in report.parts if isinstance(part, Prose)],
        ),
        "SQL": (
            list_sent_values("data", "generatedSql"),
            [source.sql for source in report.sources],
        ),
        "rows": (rows, [source.result and source.result.rows for source in report.sources]),
        "chart spec": (
            [result["vegaConfig"] for result in list_sent_values("chart", "result")],
            [json.loads(json.dumps(chart.spec)) for chart in charts],
        ),
        "chart rows": (rows, [chart.result and chart.result.rows for chart in charts]),
        "job link": (
            [job["jobId"] for job in list_sent_values("data", "bigQueryJob")],
            [link.rpartition(":")[2].partition("&")[0] for link in links],
        ),
    }
    mismatches = [name for name, (value, actual) in pairs.items() if not value or value != actual]
    return mismatches + (["warnings"] if report.warnings else [])


def main() -> int:
    if not SHARED.is_dir():
        print(f"{SHARED} is absent, so the Google capture was not checked.")
        return 0
    paths = sorted(CAPTURES.glob("*.stream.json"))
    has_failed = not paths
    if has_failed:
        print(f"{CAPTURES} holds no stream.")
    for path in paths:
        capture = path.read_bytes()
        for chunk_size in (1, 7, 4096):
            mismatches = compare_with_capture(
                capture, get_report(asyncio.run(replay_capture(capture, chunk_size)))
            )
            verdict = (
                f"MISMATCH {', '.join(mismatches)}"
                if mismatches
                else "answer, SQL, rows and chart match"
            )
            print(f"{path.name} in chunks of {chunk_size}: {verdict}")
            has_failed = has_failed or bool(mismatches)
    for name, expected in EXPECTED.items():
        capture = (CAPTURES_2026 / f"{name}.stream.json").read_bytes()
        for chunk_size in (7, 4096):
            mismatches = compare_with_expected(
                expected, asyncio.run(replay_capture(capture, chunk_size))
            )
            verdict = (
                f"MISMATCH {'; '.join(mismatches)}"
                if mismatches
                else "order, sources and counts match"
            )
            print(f"{name} in chunks of {chunk_size}: {verdict}")
            has_failed = has_failed or bool(mismatches)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())

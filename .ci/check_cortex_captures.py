"""Replays published fragments of real Cortex Agent streams through the adapter.

Run it from the repository's root.
"""

import asyncio
import json
from pathlib import Path

from aiohttp import web

from threadcite.agent import Step
from threadcite.report.model import DataTable, Prose
from threadcite_adapters.agents import cortex
from threadcite_adapters.settings import Secrets

SHARED = Path("../shared")
CAPTURES = SHARED / "captures/cortex"


def frame(event, data):
    return f"event: {event}\ndata: {json.dumps(data)}\n\n".encode()


async def replay(stream):
    """The steps and the report that a stream gives, when it arrives seven bytes at a time."""

    async def create_thread(request):
        return web.json_response({"thread_id": 1})

    async def run(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for start in range(0, len(stream), 7):
            await response.write(stream[start : start + 7])
            await asyncio.sleep(0)
        return response

    app = web.Application()
    app.router.add_post("/api/v2/cortex/threads", create_thread)
    app.router.add_post("/api/v2/databases/D/schemas/S/agents/A:run", run)
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        host = f"http://127.0.0.1:{runner.addresses[0][1]}"
        settings = cortex.Settings(kind="cortex", host=host, id="D.S.A", allow=["everyone"])
        async with cortex.connect(settings, Secrets({"SNOWFLAKE_PAT": "unused"})) as agent:
            events = [event async for event in agent.ask("A question", None, agent.service)]
    finally:
        await runner.cleanup()
    return [event for event in events if isinstance(event, Step)], events[-1]


def check_excerpt():
    stream = (CAPTURES / "lcr_stream_excerpt.sse").read_bytes()
    sent = [json.loads(line[6:]) for line in stream.split(b"\n") if line.startswith(b"data: ")]
    (sent_table,) = (data for data in sent if "result_set" in data)
    steps, finished = asyncio.run(replay(stream))

    prose, table = finished.report.parts
    assert prose == Prose(sent[-1]["content"][0]["text"])
    assert isinstance(table, DataTable) and table.title == sent_table["title"]
    result_set = sent_table["result_set"]
    names = [column["name"] for column in result_set["resultSetMetaData"]["rowType"]]
    assert [column.name for column in table.result.columns] == names
    assert (table.result.rows, table.result.complete) == (result_set["data"], None)
    assert [source.result for source in finished.report.sources] == [table.result]

    statuses = [data["message"] for data in sent if "message" in data and "tool_type" not in data]
    shown = [step.title for step in steps if step.id == "status" and step.state == "running"]
    assert shown == list(dict.fromkeys(statuses)) != []
    (tool_id,) = {data["tool_use_id"] for data in sent if "tool_use_id" in data}
    assert [step.state for step in steps if step.id == tool_id] == ["running", "done"]


def check_pause():
    lines = (CAPTURES / "permission_pause.jsonl").read_text("utf-8").splitlines()
    events = [json.loads(line) for line in lines]
    _, finished = asyncio.run(replay(b"".join(frame(**event) for event in events)))
    (warning,) = finished.report.warnings
    assert "permission" in warning and events[0]["data"]["name"] in warning
    assert finished.conversation == {"thread": 1, "parent": 0}


def check_annotation():
    """The fragment has no text, so it is set against one with a sentence ending at its index."""
    event = json.loads((CAPTURES / "annotation_event.json").read_bytes())
    annotation = event["annotation"]
    sentence = ("word " * annotation["index"])[: annotation["index"] - 1] + "."
    block = {"type": "text", "text": f"{sentence} Another.", "annotations": [annotation]}
    stream = frame("response.text.annotation", event) + frame("response", {"content": [block]})
    _, finished = asyncio.run(replay(stream))
    assert finished.report.parts == [Prose(f"{sentence} [1](source:1) Another.")]
    (source,) = finished.report.sources
    expected = (annotation["doc_title"], annotation["text"], None)
    assert (source.title, source.excerpt, source.url) == expected


if __name__ == "__main__":
    if SHARED.is_dir():
        check_excerpt()
        check_pause()
        check_annotation()
        print("Cortex: 3 fragments parse into what they hold.")
    else:
        print(f"Cortex: {SHARED} is absent, so no fragments were checked.")

"""The simulator rejects the requests that Snowflake rejects."""

import json

import aiohttp
import pytest

from tests.simulators.cortex import auth

RUN = "/api/v2/databases/ANALYTICS/schemas/AGENTS/agents/SALES:run"
THREADS = "/api/v2/cortex/threads"
TOKEN_TYPE = "X-Snowflake-Authorization-Token-Type"
QUESTION = {"role": "user", "content": [{"type": "text", "text": "Sales?"}]}


@pytest.fixture
async def post(simulator):
    auth_headers = {"Authorization": f"Bearer {auth.PAT}", TOKEN_TYPE: "PROGRAMMATIC_ACCESS_TOKEN"}
    async with aiohttp.ClientSession(simulator.url, headers=auth_headers) as session:

        async def post_json(path, body, **options):
            async with session.post(path, json=body, **options) as reply:
                return reply.status, await reply.json()

        yield post_json


@pytest.fixture
async def body(post):
    _, thread = await post(THREADS, {})
    return {"thread_id": thread["thread_id"], "parent_message_id": 0, "messages": [QUESTION]}


async def test_bad_run_requests(simulator, post, body):
    body |= {"stream": False}
    _, answer = await post(RUN, body)
    ids = answer["metadata"]
    assert ids["user_message_id"] > ids["assistant_message_id"] > 2**32
    _, other = await post(THREADS, {})
    for invalid_body in (
        body | {"thread_id": 0},
        {key: body[key] for key in ("thread_id", "messages")},
        body | {"parent_message_id": ids["user_message_id"]},
        body | {"parent_message_id": ids["assistant_message_id"], "thread_id": other["thread_id"]},
        body | {"messages": [QUESTION, QUESTION]},
        {"messages": [QUESTION], "background": True},
        body | {"tool_choice": {"type": "none"}},
        body | {"instructions": {}},
    ):
        status, error = await post(RUN, invalid_body)
        assert (status, error["code"]) == (400, "399504")
    cancel_path = f"/api/v2/cortex/agent/runs/{ids['run_id']}/cancel"
    assert (await post(cancel_path, None))[0] == 200
    simulator.expire_events()
    assert (await post(cancel_path, None))[0] == 409
    assert (await post(THREADS, {"origin_application": "x" * 17}))[0] == 400
    assert (await post(THREADS, {}, headers={TOKEN_TYPE: "OAUTH"}))[0] == 401
    assert len(simulator.runs) == 1


async def test_a_statement_runs_again_unless_it_is_marked_as_a_retry(simulator, post, body):
    async def submit_statement(body, **params):
        values = ("ANALYTICS.AGENTS.SALES", json.dumps(body))
        statement = {
            "statement": "SELECT SNOWFLAKE.CORTEX.DATA_AGENT_RUN(?, ?)",
            "bindings": {str(n): {"type": "TEXT", "value": v} for n, v in enumerate(values, 1)},
        }
        params["requestId"] = "7f3c2f0e-5d0b-4c57-9c53-0a4d2f6f1b11"
        status, result = await post("/api/v2/statements", statement, params=params)
        assert status == 200
        return json.loads(result["data"][0][0])

    assert (
        await submit_statement(body)
        == await submit_statement(body, retry="true")
        != await submit_statement(body)
    )
    assert (await submit_statement(body | {"stream": True}))["code"] == "399504"
    assert len(simulator.runs) == 2

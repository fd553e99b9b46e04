"""The SQL, verified flag and label of each tool call."""

import json

import pytest

from tests.simulators.cortex import CortexScript
from threadcite_adapters.agents.cortex.answer import CortexAnswer
from threadcite_adapters.agents.cortex.run import CortexRun
from threadcite_adapters.agents.cortex.stream import StreamParser

LOGICAL_SQL, EXECUTED_SQL = "SELECT a FROM __t", "SELECT a FROM db.s.t"


def build_use(tool_input=None, **fields):
    use = {"tool_use_id": "t", "type": "system_execute_sql", "input": tool_input or {}, **fields}
    return {"type": "tool_use", "tool_use": use}


def build_result(output, status="success"):
    result = {"tool_use_id": "t", "status": status, "content": [{"type": "json", "json": output}]}
    return {"type": "tool_result", "tool_result": result}


USE = build_use({"sql": LOGICAL_SQL})
TABLE = {"type": "table", "table": {"tool_use_id": "t", "query_id": "q"}}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ([USE, TABLE, build_result({"sql": EXECUTED_SQL})], {EXECUTED_SQL}),
        ([USE, build_result({"sql": EXECUTED_SQL}, "error")], {EXECUTED_SQL}),
        ([USE, build_result({"error": "Invalid SQL"}, "error")], set()),
        ([USE, build_result({"query_id": "q"}, "error")], {LOGICAL_SQL}),
        ([USE], {LOGICAL_SQL}),
        ([build_use({"sql": LOGICAL_SQL}, permission={"options": ["Deny"]})], set()),
        ([build_use({"sql": LOGICAL_SQL}, client_side_execute=True)], set()),
    ],
)
def test_a_call_reports_at_most_one_statement(content, expected):
    transcript = StreamParser(CortexRun("Q", 1, 0))
    steps = [
        transcript.handle_event(f"response.{item['type']}", json.dumps(item[item["type"]]))
        for item in content
    ]
    assert (steps[0].title, steps[0].sql) == ("Running a query", None)
    steps += [call.to_step() for call in CortexAnswer({"content": content}).calls]
    assert {step.sql for step in steps if step.sql} == expected


@pytest.mark.parametrize(
    ("transport", "ending"),
    [
        ("rest", {"failure": "Failed"}),
        ("rest", {"is_timed_out": True}),
        ("sql", {"is_timed_out": True}),
    ],
)
async def test_a_query_that_gets_no_result_reports_its_input(harness, ending):
    turn = await harness.ask_question(
        "Sales?", CortexScript("", (), unfinished_sql=LOGICAL_SQL, **ending)
    )
    assert [(step.state, step.sql) for step in turn.steps if step.sql] == [("failed", LOGICAL_SQL)]


@pytest.mark.parametrize(
    ("in_input", "in_result", "expected"),
    [
        (True, None, "Verified query"),
        (None, True, "Verified query"),
        (None, "true", "Verified query"),
        (True, False, "Query 1"),
        ("false", None, "Query 1"),
        (None, None, "Query 1"),
    ],
)
def test_the_verified_flag_of_the_result_overrides_the_input(in_input, in_result, expected):
    content = [
        build_use({"sql": LOGICAL_SQL, "verified_query_used": in_input}),
        build_result({"sql": EXECUTED_SQL, "verified_query_used": in_result}),
    ]
    assert CortexAnswer({"content": content}).build_report().sources[0].title == expected


@pytest.mark.parametrize(
    ("tool_type", "name", "expected"),
    [
        ("server_skill", "server_skill", "Reading instructions"),
        ("system_execute_sql", "system_execute_sql", "Running a query"),
        ("web_search", "web_search", "Searching the web"),
        ("system_code_execution", "system_code_execution", "Using code execution"),
        ("cortex_search", "Review_Search", "Searching Review_Search"),
        ("server_mcp", "create_ticket", "Using create_ticket"),
    ],
)
def test_a_built_in_tool_has_a_readable_label(tool_type, name, expected):
    (call,) = CortexAnswer({"content": [build_use(type=tool_type, name=name)]}).calls
    assert call.to_step().title == expected


@pytest.mark.parametrize(
    ("status", "message", "expected"),
    [
        ("sandbox_ready", "sandbox_ready", None),
        ("planning", "planning", None),
        ("executing_tools", "reading_skills", None),
        ("planning", "Planning", "Planning"),
    ],
)
def test_a_status_code_is_not_shown(status, message, expected):
    data = json.dumps({"status": status, "message": message})
    step = StreamParser(CortexRun("Q", 1, 0)).handle_event("response.status", data)
    assert (step and step.title) == expected


def test_a_file_that_only_an_event_names_gets_a_warning():
    transcript = StreamParser(CortexRun("Q", 1, 0))
    transcript.handle_event("response.asset", json.dumps({"path": "@stage/deck.pptx"}))
    transcript.handle_event("response", json.dumps({"content": []}))
    (warning,) = CortexAnswer(transcript.build_response()).build_report().warnings
    assert "“deck.pptx”" in warning

import asyncio
import json

import pytest
from aiohttp import web

from tests.simulators.model import ErrorReply, ModelReply, ModelSimulator, build_sql_reply
from tests.unit.agents.local.support import Conversation, get_prose, get_rows, open_agent
from threadcite.protocols.agent import AgentError, AgentErrorKind, Checkpoint, Step
from threadcite.report.model import DataTable, Prose, Result, Source
from threadcite.report.trace import trace_report
from threadcite_adapters.agents.local import messages
from threadcite_adapters.agents.local.citations import parse_report_parts
from threadcite_adapters.agents.local.history import MAX_CHARACTERS, MAX_TURNS
from threadcite_adapters.sdk.settings import SettingsError

TOTAL = "SELECT sum(amount) AS total FROM orders"
KEY = {"MODEL_API_KEY": "sk-private"}


@pytest.fixture
async def model():
    async with ModelSimulator(key="sk-private") as simulator:
        yield simulator
    assert simulator.violations == []


@pytest.fixture
async def thread(model, shop):
    async with open_agent(KEY, data=shop, max_steps=3, **model.get_settings()) as agent:
        yield Conversation(agent)


async def expect_error(thread, question="Total?"):
    with pytest.raises(AgentError) as raised:
        await thread.ask_question(question)
    return raised.value


async def test_a_failed_query_is_repaired_and_only_the_one_that_ran_is_a_source(model, thread):
    model.script = [
        build_sql_reply("SELECT sum(amont) FROM orders", text="I will add up the orders."),
        build_sql_reply(TOTAL, title="Total sales"),
        lambda _: ModelReply(
            f"It is {model.list_tool_results()[-1]['rows'][0][0]} [q1], not 9 [q2].\n[table q1]"
        ),
    ]
    report = await thread.ask_question("What is the total?")
    [source] = report.sources
    assert "amont" in model.list_tool_results()[0]["error"]
    assert (source.number, source.title, source.sql) == (1, "Total sales", TOTAL)
    assert report.parts == [
        Prose("It is 1201.00 [1](source:1), not 9.\n"),
        DataTable("Total sales", source.result, 1),
    ]
    assert report.warnings == [messages.INVALID_CITATION]
    final = {event.id: event for event in thread.events if isinstance(event, Step)}.values()
    assert [(s.state, s.row_count) for s in final if s.sql] == [("failed", None), ("done", 1)]
    assert all(step.state != "running" for step in final)
    pages = thread.agent.fetch_full_result(source.handle, thread.agent.service_identity)
    assert [page.result.rows async for page in pages] == [[("1201.00",)]]


async def test_the_prompt_includes_the_schema_and_the_context(model):
    model.script = [ModelReply("<think>Hm.</think>Ask me about sales.")]
    async with open_agent(KEY, **model.get_settings()) as agent:
        report = await Conversation(agent).ask_question("Hello")
    system, user = model.requests[0]["messages"]
    for expected in [
        "stores(store_id INTEGER, store VARCHAR, region VARCHAR)",
        "Use 2025 unless",
        "Sales, revenue, turnover: The sum of",
        "returns(order_id, line) = order_lines(order_id, line)",
        "-- What were sales on @day?\nSELECT",
    ]:
        assert expected in system["content"]
    assert user == {"role": "user", "content": "Hello"}
    assert get_prose(report) == f"Ask me about sales.\n\n*{messages.SYNTHETIC}*"
    assert report.warnings == [messages.NO_QUERY]


async def test_invalid_calls_and_rejected_sql_are_reported_to_the_model(model, thread):
    calls = [("run_sql", "{not json"), ("shell", '{"sql": "SELECT 1"}')]
    model.script = [
        ModelReply(calls=calls),
        build_sql_reply("DELETE FROM orders"),
        ModelReply("I could not."),
    ]
    report = await thread.ask_question("Delete it all")
    errors = [outcome["error"] for outcome in model.list_tool_results()]
    assert ["JSON object" in error for error in errors] == [True, True, False]
    assert errors[2] == messages.ONE_SELECT
    assert not report.sources


@pytest.mark.parametrize(
    "last", [ModelReply("Three [q3]."), build_sql_reply("SELECT 5", text="Next I will")]
)
async def test_the_step_limit_is_enforced(model, thread, last):
    model.script = [
        build_sql_reply("SELECT 1", "SELECT 2"),
        build_sql_reply("SELECT 3", "SELECT 4"),
        last,
    ]
    report = await thread.ask_question("Count")
    assert [request["tool_choice"] for request in model.requests] == ["auto", "auto", "none"]
    assert [source.sql for source in report.sources] == ["SELECT 1", "SELECT 2", "SELECT 3"]
    assert report.warnings == [messages.STEP_LIMIT.format(3)]
    assert get_prose(report) == (messages.NO_REPORT if last.calls else "Three [3](source:3).")
    assert len(report.parts) == (4 if last.calls else 1)


@pytest.mark.parametrize(
    "call",
    [
        '<tool_call>\n{"name": "run_sql", "arguments": {"sql": "SELECT 5"}}\n</tool_call>',
        'Next:\n```json\n{"name": "run_sql", "parameters": {"sql": "SELECT 5"}}\n```',
    ],
)
async def test_an_unparsed_tool_call_is_not_used_as_the_report(model, thread, call):
    model.script = [build_sql_reply(TOTAL), ModelReply(call)]
    report = await thread.ask_question("Total?")
    assert (get_prose(report), get_rows(report)) == (messages.NO_REPORT, [("1201.00",)])


async def test_a_truncated_tool_call_can_be_repeated(model, thread):
    cut = ModelReply("", [("run_sql", '{"title": "Tot')], finish="length")
    model.script = [cut, build_sql_reply(TOTAL), ModelReply("It is 1,201 [q1].")]
    report = await thread.ask_question("Total?")
    assert (get_prose(report), report.warnings) == ("It is 1,201 [1](source:1).", [])


async def test_a_wrong_figure_is_not_traced_despite_its_citation(model, thread):
    report_text = "The total is 1,210.00 [q1]. The total is 1,201.00 [q1]."
    model.script = [build_sql_reply(f"{TOTAL} WHERE year(day) = 2025"), ModelReply(report_text)]
    report = await thread.ask_question("Is the total over 500?")
    figures = trace_report(report).figures
    assert [(f.text, f.is_traced) for f in figures] == [("1,210.00", False), ("1,201.00", True)]


async def test_a_truncated_preview_sets_more_rows(model, thread):
    model.script = [
        build_sql_reply("FROM range(51)", "FROM range(50)"),
        ModelReply("So [q1]", finish="length"),
    ]
    report = await thread.ask_question("Count")
    assert [(len(o["rows"]), o["more_rows"]) for o in model.list_tool_results()] == [
        (50, True),
        (50, False),
    ]
    assert len(get_rows(report)) == 51
    assert report.warnings == [messages.REPLY_TRUNCATED]


async def test_a_follow_up_sees_earlier_turns_after_a_restart_but_cannot_cite_them(
    model, thread, shop
):
    model.script = [
        build_sql_reply(TOTAL),
        ModelReply("It is 1201.00 [q1]."),
        ModelReply("As before [q1]."),
    ]
    await thread.ask_question("What is the total?")
    async with open_agent(KEY, data=shop, **model.get_settings()) as restarted:
        report = await Conversation(restarted, thread.conversation).ask_question("Again?")
    system, *turns = [message["content"] for message in model.requests[-1]["messages"]]
    assert turns == ["What is the total?", "It is 1201.00.", "Again?"]
    assert TOTAL in system
    assert get_prose(report) == "As before."


async def test_the_history_is_bounded(model, thread):
    for number in range(MAX_TURNS + 2):
        model.script = [ModelReply("word " * 5000)]
        await thread.ask_question(f"Question {number}")
    assert model.requests[-1]["messages"][1]["content"] == "Question 1"
    assert len(json.dumps(thread.conversation)) < MAX_TURNS * (MAX_CHARACTERS + 200)


@pytest.mark.parametrize(
    ("report_text", "expected", "has_invalid_citation"),
    [
        ("A [q1, q2][Q1].", "A [1](source:1) [2](source:2)[1](source:1).", False),
        ("A [2], B [7].", "A [2](source:2), B [7].", False),
        ("The first is tags[1], then m[0][2] and f(x)[1]. The list is [5].", None, False),
        ("A [q1, q7].", "A [1](source:1).", True),
        ("A [7](source:7) and [412 units](source:7).", "A and 412 units.", True),
        ("In [2025], `x[q7]` and [q7](https://example.com).", None, False),
        ("```\n[table q1]\n```", None, False),
        ("A\n[table q7]\nB", "A\n\nB", True),
    ],
)
def test_citations_name_only_queries_that_ran(report_text, expected, has_invalid_citation):
    sources = [Source(number, "Query", result=Result([], [])) for number in (1, 2)]
    assert parse_report_parts(report_text, sources) == (
        [Prose(expected or report_text)],
        has_invalid_citation,
    )


@pytest.mark.parametrize(
    ("reply", "kind", "text"),
    [
        (ErrorReply(503, ""), AgentErrorKind.BUSY, "couldn't reach"),
        (ErrorReply(500, ""), AgentErrorKind.TRY_LATER, "couldn't reach"),
        (ErrorReply(503, "Loading model", 503), AgentErrorKind.BUSY, "Loading model"),
        (ErrorReply(500, "Tools need --jinja", 500), AgentErrorKind.TRY_LATER, "--jinja"),
        (
            ErrorReply(400, "over the available context size", 400),
            AgentErrorKind.FATAL,
            "raise the context",
        ),
        (
            ModelReply('<tool_call>\n{"name": "run_sql", "argu'),
            AgentErrorKind.FATAL,
            "wrote no answer",
        ),
        (ErrorReply(429, code="insufficient_quota"), AgentErrorKind.FATAL, "out of credit"),
        (
            ErrorReply(400, "This model does not support tools"),
            AgentErrorKind.FATAL,
            "support tools",
        ),
        (ErrorReply(400, code="context_length_exceeded"), AgentErrorKind.FATAL, "don't fit"),
        (lambda _: web.Response(text="<html>"), AgentErrorKind.TRY_LATER, "couldn't read"),
        (lambda _: web.json_response({"choices": []}), AgentErrorKind.TRY_LATER, "couldn't read"),
        (ModelReply(""), AgentErrorKind.FATAL, "wrote no answer"),
    ],
)
async def test_model_failures_are_classified(model, thread, reply, kind, text):
    model.script = [reply]
    error = await expect_error(thread)
    assert error.kind is kind
    assert text in error.text


async def test_a_run_is_repeatable_only_until_the_model_has_processed_it(model, thread):
    def resume_run():
        *_, last = (event for event in thread.events if isinstance(event, Checkpoint))
        return thread.agent.resume_run(last.run, thread.agent.service_identity)

    busy = ErrorReply(429, headers={"Retry-After": "7"})
    model.script = [busy, build_sql_reply(TOTAL), busy]
    refused = await expect_error(thread)
    assert (refused.kind, refused.retry_after) == (AgentErrorKind.BUSY, 7)
    with pytest.raises(AgentError) as midway:
        async for event in resume_run():
            thread.events.append(event)
    assert (midway.value.kind, midway.value.retry_after) == (AgentErrorKind.TRY_LATER, 7)
    with pytest.raises(AgentError) as lost:
        await anext(resume_run())
    assert lost.value.kind is AgentErrorKind.NO_TRACE
    assert len(model.requests) == 3


async def test_context_overflow_raises_conversation_gone(model, thread):
    model.script = [
        ModelReply("Hello."),
        ErrorReply(400, "the request exceeds the available context size"),
    ]
    await thread.ask_question("Hello")
    assert (await expect_error(thread)).kind is AgentErrorKind.CONVERSATION_GONE


async def test_an_unresponsive_model_times_out(model, shop):
    model.script = [ModelReply("Late.", release_event=asyncio.Event())]
    async with open_agent(KEY, data=shop, idle_seconds=0.05, **model.get_settings()) as agent:
        assert (await expect_error(Conversation(agent))).kind is AgentErrorKind.TRY_LATER


@pytest.mark.parametrize("key", ["Bearer sk-private", "sk-privé"])
async def test_a_malformed_key_is_rejected_at_startup(model, shop, key):
    with pytest.raises(SettingsError, match="MODEL_API_KEY must hold the token alone"):
        async with open_agent({"MODEL_API_KEY": key}, data=shop, **model.get_settings()):
            pass


async def test_a_wrong_key_is_reported_without_being_shown(model, shop):
    async with open_agent(
        {"MODEL_API_KEY": "sk-wrong"}, data=shop, **model.get_settings()
    ) as agent:
        error = await expect_error(Conversation(agent))
        check_results = [check_result async for check_result in agent.run_checks()]
    assert error.kind is AgentErrorKind.NOT_ALLOWED
    assert [check_result.is_ok for check_result in check_results] == [True, False]
    assert "sk-wrong" not in f"{error.text} {error.detail} {check_results}"


@pytest.mark.parametrize(
    ("name", "reply", "ok", "text"),
    [
        (ModelSimulator.name, build_sql_reply("SELECT 1"), True, "calls tools"),
        (ModelSimulator.name, ModelReply("It gives 1."), False, "called no tool"),
        ("other", None, False, "wasn't found"),
    ],
)
async def test_the_model_check_requires_a_tool_call(model, shop, name, reply, ok, text):
    model.script = [reply]
    async with open_agent(KEY, data=shop, **{**model.get_settings(), "model": name}) as agent:
        _, check_result = [check_result async for check_result in agent.run_checks()]
    assert (check_result.is_ok, text in check_result.text) == (ok, True)
    assert "orders" not in json.dumps(model.requests)


async def test_a_named_key_must_be_set(model):
    with pytest.raises(SettingsError, match="Set OTHER_KEY"):
        async with open_agent(KEY, api_key_env="OTHER_KEY", **model.get_settings()):
            pass

import asyncio

import pytest

from threadcite.protocols.agent import AgentErrorKind, Checkpoint, Step
from threadcite_adapters.agents.genie import runs


def get_answer_text(events):
    return events[-1].report.parts[0].markdown.partition(" [")[0]


async def drop_response(bench, conversation, text, **script):
    """The last checkpoint of a question that Genie accepted, but whose response was dropped."""
    bench.simulator.fault = lambda call: "drop" if call == "ask" else None
    *_, checkpoint, error = await bench.ask_question(text, conversation, **script)
    bench.simulator.fault = lambda call: None
    assert error.kind is AgentErrorKind.TRY_LATER
    return checkpoint


@pytest.fixture
async def conversation(harness):
    return (await harness.ask_question("First."))[-1].conversation


@pytest.mark.parametrize("routes", [set(), {"items"}])
@pytest.mark.parametrize("earlier", ["answered", "failed", "cancelled"])
async def test_unsent_question_does_not_match_an_earlier_identical_turn(
    harness, simulator, conversation, earlier, routes
):
    simulator.missing_routes = routes
    if earlier == "cancelled":
        accepted = (await harness.ask_question("", conversation, 2, release_event=asyncio.Event()))[
            1
        ]
        conversation = await harness.agent.cancel_run(accepted.run, harness.agent.service_identity)
    else:
        failure = "It broke" if earlier == "failed" else None
        conversation = (await harness.ask_question("Old.", conversation, failure=failure))[
            1
        ].conversation
    (unsent,) = await harness.ask_question("", conversation, 1)
    assert (await harness.resume_run(unsent))[-1].kind is AgentErrorKind.NO_TRACE
    assert (
        get_answer_text(
            await harness.resume_run(await drop_response(harness, conversation, "New."))
        )
        == "New."
    )


async def test_unsent_question_does_not_match_an_earlier_unconfirmed_turn(
    harness, simulator, conversation
):
    abandoned = await drop_response(harness, conversation, "Old.")
    await simulator.wait_until(lambda: simulator.runs[1].ended_at)
    simulator.fault = lambda call: 500 if call == "ask" else None
    *_, unsent, _ = await harness.ask_question("New.", abandoned.conversation)
    simulator.fault = lambda call: None
    assert (await harness.resume_run(unsent))[-1].kind is AgentErrorKind.NO_TRACE


@pytest.mark.parametrize("status", [429, 500])
async def test_repeated_rejection_raises_busy(harness, simulator, conversation, status):
    simulator.fault = lambda call: 429 if call == "ask" else None
    first, _ = await harness.ask_question("", conversation)
    simulator.fault = lambda call: 429 if call == "ask" else status if status == 500 else None
    _, error = await harness.ask_question("", first.conversation)
    assert error.kind is AgentErrorKind.BUSY


async def test_running_turn_makes_the_next_question_raise_busy(harness, simulator, conversation):
    unconfirmed = await drop_response(harness, conversation, "", release_event=asyncio.Event())
    for known in (conversation, unconfirmed.conversation):
        _, error = await harness.ask_question("", known)
        assert error.kind is AgentErrorKind.BUSY
    assert len(simulator.runs) == 2


async def test_resume_waits_for_an_in_flight_question(
    harness, simulator, conversation, monkeypatch
):
    monkeypatch.setattr(runs, "RUN_CREATION_TIMEOUT_SECONDS", 60)
    (first,) = await harness.ask_question("", conversation, 1)
    resumed = asyncio.create_task(harness.resume_run(first))
    await simulator.wait_until(lambda: simulator.calls["items"] >= 2)
    await harness.ask_question("Late.", conversation)
    assert get_answer_text(await resumed) == "Late."


async def test_run_with_a_dropped_response_can_be_cancelled(harness, simulator, conversation):
    unconfirmed = await drop_response(harness, conversation, "", release_event=asyncio.Event())
    conversation = await harness.agent.cancel_run(unconfirmed.run, harness.agent.service_identity)
    assert simulator.runs[1].state == "cancelled"
    (unsent,) = await harness.ask_question("", conversation, 1)
    assert (await harness.resume_run(unsent))[-1].kind is AgentErrorKind.NO_TRACE


@pytest.mark.parametrize("dialect", ["october", "documented"])
async def test_resume_extracts_a_middle_turn_across_pages(
    harness, simulator, conversation, dialect
):
    simulator.dialect = dialect
    thoughts = tuple(f"Idea {number}" for number in range(130))
    middle = await harness.ask_question("Middle.", conversation, reasoning_texts=thoughts)
    await harness.ask_question(
        "Last.", middle[-1].conversation, reasoning_texts=thoughts, failure="It broke"
    )
    resumed = await harness.resume_run(middle[1])
    assert resumed[-1].report.parts == middle[-1].report.parts
    assert resumed[-1].report.sources == middle[-1].report.sources
    assert [step.title for step in resumed[:130]] == list(thoughts)
    assert simulator.calls["items"] == 3


async def test_polling_repeats_no_step(harness, simulator):
    hold = asyncio.Event()
    accepted = (await harness.ask_question(max_events=2, release_event=hold))[1]
    resumed = asyncio.create_task(harness.resume_run(accepted))
    await simulator.wait_until(lambda: simulator.calls["items"] >= 4)
    hold.set()
    steps = [event for event in await resumed if isinstance(event, Step)]
    assert [(step.state, step.row_count) for step in steps] == [("running", None), ("done", 2)]


async def test_external_cancellation_is_reported_on_stream_and_resume(harness, simulator):
    asked = asyncio.create_task(harness.ask_question(release_event=asyncio.Event()))
    await simulator.wait_until(lambda: simulator.runs)
    simulator.conversations[simulator.runs[0].conversation].latest.cancel_run()
    events = await asked
    for error in (events[-1], (await harness.resume_run(events[1]))[-1]):
        assert (error.kind, "cancelled" in error.text) == (AgentErrorKind.FATAL, True)


async def test_without_an_items_route_the_answer_comes_from_the_message(harness, simulator):
    simulator.missing_routes = {"items"}
    events = await harness.ask_question()
    assert (await harness.resume_run(events[1]))[-1] == events[-1]
    failed = await harness.ask_question(failure="It broke")
    assert "It broke" in (await harness.resume_run(failed[1]))[-1].text
    simulator.has_answer_in_messages = False
    assert (await harness.resume_run(events[1]))[-1].kind is AgentErrorKind.NO_TRACE


async def test_deleted_conversation_is_distinguished_from_deleted_agent(harness, simulator):
    events = await harness.ask_question()
    assert isinstance(events[1], Checkpoint)

    async def collect_error_kinds():
        asked = await harness.ask_question("", events[-1].conversation)
        return {asked[-1].kind, (await harness.resume_run(events[1]))[-1].kind}

    simulator.delete_conversations()
    assert await collect_error_kinds() == {AgentErrorKind.CONVERSATION_GONE}
    assert (
        await harness.agent.cancel_run(events[1].run, harness.agent.service_identity)
        == events[1].conversation
    )
    simulator.spaces.clear()
    assert await collect_error_kinds() == {AgentErrorKind.FATAL}


async def test_conversation_of_another_identity_raises_conversation_gone(
    harness, simulator, conversation
):
    await harness.open_adapter({"DATABRICKS_TOKEN": simulator.issuer.issue_token("someone else")})
    assert (await harness.ask_question("", conversation))[
        -1
    ].kind is AgentErrorKind.CONVERSATION_GONE

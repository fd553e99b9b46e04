"""Threads with many turns, and threads whose agent is gone."""

import asyncio
from collections import Counter

import pytest
from sqlalchemy import event
from sqlalchemy.engine import Engine

from tests.simulators.chat import ThreadAddress
from tests.support.auth_steps import wait_until_idle
from tests.support.chat_steps import ask_question, wait_for_button
from tests.support.fault_injection import (
    wait_until_turns_done,
)

pytestmark = pytest.mark.usefixtures("without_progress")

COPIED_COLUMNS = """
    secret, chat, thread, user_key, phase, outcome, stop_requested, run_started, epoch,
    resets_conversation, vendor_conversation_deleted, lease_until, crash_count, created_at,
    request, state
"""
COPY_TURN = f"""
    INSERT INTO turns (key, kind, {COPIED_COLUMNS})
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 450)
    SELECT 'copy ' || n, :kind, {COPIED_COLUMNS} FROM turns, numbers
"""


@pytest.fixture
def statements():
    """Every SQL statement that this process runs."""
    executed = []

    def record_statement(connection, cursor, statement, *_):
        executed.append(statement)

    event.listen(Engine, "before_cursor_execute", record_statement)
    yield executed
    event.remove(Engine, "before_cursor_execute", record_statement)


@pytest.mark.parametrize("kind", ["feedback", "message"])
async def test_conversation_continues_after_hundreds_of_other_turns(
    deployment, each_database, kind
):
    chat, agent = await deployment.add_chat("slack"), await deployment.add_agent()
    await deployment.start_bot()
    asker = chat.create_user()
    answer = await ask_question(chat, asker, chat.create_channel(), "Sales?")
    await wait_until_turns_done(deployment)
    await deployment.execute_sql(COPY_TURN, kind=kind)
    await ask_question(chat, asker, answer.address, "By month?")
    assert agent.runs[-1].prior_questions == ["Sales?"]


async def test_waiting_turns_do_not_poll_the_database(deployment, statements):
    chat, agent = await deployment.add_chat("slack"), await deployment.add_agent()
    await deployment.start_bot()
    answer = await ask_question(chat, chat.create_user(), chat.create_channel(), "Sales?")
    await wait_until_turns_done(deployment)
    voters = [chat.create_user() for _ in range(60)]
    statements.clear()
    await asyncio.gather(*(chat.click_button(voter, answer, "👍") for voter in voters))
    await agent.wait_until(lambda: len(agent.feedback) == len(voters))
    assert sum("UNION ALL" in statement for statement in statements) <= len(voters) + 5


async def test_questions_of_one_thread_keep_their_order_across_replicas(deployment):
    chat, agent = await deployment.add_chat("slack"), await deployment.add_agent()
    await asyncio.gather(deployment.spawn_replica(), deployment.spawn_replica())
    asker, questions = chat.create_user(), [f"Question {index}?" for index in range(8)]
    thread = (await chat.send_message(asker, chat.create_channel(), questions[0])).address
    for question in questions[1:]:
        await chat.send_message(asker, thread, question)
    await chat.wait_for_message(thread, f"Answer to: {questions[-1]}")
    assert agent.runs[-1].prior_questions == questions[:-1]


@pytest.mark.parametrize("change", ["removed", "disallowed"])
async def test_another_agent_answers_only_after_a_notice_and_a_choice(deployment, chat, change):
    channel, asker = chat.create_channel(), chat.create_user()
    await deployment.add_agent(default_in=[channel.channel])
    other = await deployment.add_agent("cortex", "finance")
    await deployment.start_bot()
    answer = await ask_question(chat, asker, channel, "Sales?")
    await wait_until_turns_done(deployment)
    if change == "removed":
        del deployment.settings["agents"]["sales"]
    else:
        deployment.settings["agents"]["sales"]["allow"] = ["C0ELSEWHERE"]
    await deployment.restart_bot()

    await chat.send_message(asker, answer.address, "By month?")
    await wait_until_idle(deployment)
    assert other.runs == []
    picker = await wait_for_button(chat, answer.address, "finance")
    assert "no longer available" in picker.text
    await chat.click_button(asker, picker, "finance")
    await chat.wait_for_message(answer.address, "Answer to: By month?")
    await ask_question(chat, asker, answer.address, "By week?")
    assert other.runs[-1].prior_questions == ["By month?"]


@pytest.mark.parametrize("root", ["question", "answer"])
async def test_thread_in_a_personal_teams_chat_continues_its_root(deployment, root):
    chat, agent = await deployment.add_chat("teams"), await deployment.add_agent()
    await deployment.start_bot()
    asker = chat.create_user()
    main_chat = chat.enable_chat_threads(asker)
    question = await chat.send_message(asker, main_chat, "Sales?")
    answer = await chat.wait_for_message(main_chat, "Answer to: Sales?")
    await chat.send_message(asker, main_chat, "new")
    await ask_question(chat, asker, main_chat, "Costs?")
    thread = ThreadAddress(main_chat.channel, {"question": question, "answer": answer}[root].id)
    await ask_question(chat, asker, thread, "By month?")
    assert agent.runs[-1].prior_questions == ["Sales?"]


async def test_burst_of_votes_shares_its_statements(deployment, statements):
    """Each statement is a round trip on the connection that every other turn waits for."""
    chat = await deployment.add_chat("slack")
    await deployment.add_agent()
    await deployment.start_bot()
    answer = await ask_question(chat, chat.create_user(), chat.create_channel(), "Sales?")
    await wait_until_turns_done(deployment)
    voters = [chat.create_user() for _ in range(100)]
    statements.clear()
    await asyncio.gather(*(chat.click_button(voter, answer, "👍") for voter in voters))
    statement_count = len(statements)
    assert statement_count < len(voters), Counter(text[:30] for text in statements).most_common(5)


async def test_choice_replaces_a_removed_agent_for_later_direct_messages(deployment):
    chat = await deployment.add_chat("slack")
    await deployment.add_agent()
    agent = await deployment.add_agent("cortex", "finance")
    await deployment.start_bot()
    asker = chat.create_user()
    direct_chat = chat.get_private_chat(asker)
    await chat.send_message(asker, direct_chat, "use sales")
    await wait_until_idle(deployment)
    del deployment.settings["agents"]["sales"]
    await deployment.restart_bot()
    sent_message = await chat.send_message(asker, direct_chat, "Costs?")
    await chat.click_button(
        asker, await wait_for_button(chat, sent_message.address, "finance"), "finance"
    )
    await chat.wait_for_message(sent_message.address, "Answer to: Costs?")
    await chat.send_message(asker, direct_chat, "Margin?")
    await wait_until_idle(deployment)
    assert [run.question for run in agent.runs] == ["Costs?", "Margin?"]

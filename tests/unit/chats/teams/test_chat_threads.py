from dataclasses import replace

import pytest

from tests.simulators.chat import ThreadAddress
from threadcite.protocols.chat import Dialog, View
from threadcite.report.blocks import Button, Buttons, Paragraph, make_spans

BUTTONS = [Buttons([Button("Open", "a", opens="dialog")])]
ANSWER = View([Paragraph(make_spans("Answer")), *BUTTONS])


@pytest.fixture
def user(teams):
    return teams.create_user()


@pytest.fixture
def main_chat(teams, user):
    return teams.enable_chat_threads(user)


async def test_each_thread_has_one_address_and_receives_its_replies(
    teams, chat, receive_message, user, main_chat
):
    roots = [await receive_message(main_chat, user) for _ in range(2)]
    threads = [ThreadAddress(main_chat.channel, root.id) for root in roots]
    first, follow_up, other = [await receive_message(threads[index], user) for index in (0, 0, 1)]
    assert first.address == follow_up.address != other.address
    assert (first.address.thread, first.address.private) == (roots[0].id, True)
    assert (await chat.get_profile(first.user, first.address)).is_member
    posted = await chat.post_message(first.address, ANSWER, "m")
    await chat.edit_message(posted.address, posted.id, View([Paragraph(make_spans("Edited"))]))
    await chat.post_ephemeral(other.address, other.user, ANSWER)
    await chat.post_message(replace(first.address, thread=""), ANSWER, "n")
    assert [(rendered.address, rendered.text) for rendered in teams.bot_messages] == [
        (threads[0], "Edited"),
        (threads[1], "Answer"),
        (main_chat, "Answer"),
    ]


async def test_open_private_chat_returns_the_main_chat(chat, receive_message, user, main_chat):
    message = await receive_message(main_chat, user)
    assert message.address == await chat.open_private_chat(message.user, message.address)


@pytest.mark.parametrize("is_threaded", [True, False])
async def test_a_click_has_the_address_of_its_message(
    teams, chat, inbox, receive_message, user, main_chat, is_threaded
):
    root = await receive_message(main_chat, user)
    message = (
        await receive_message(ThreadAddress(main_chat.channel, root.id), user)
        if is_threaded
        else root
    )
    await chat.post_message(message.address, ANSWER, "m")
    inbox.replies = [Dialog("Source", BUTTONS)]
    await teams.click_button(
        user, await teams.click_button(user, teams.bot_messages[0], "Open"), "Open"
    )
    assert [click.address for click in inbox.clicks] == [message.address] * 2


async def test_a_chat_id_is_a_personal_chat(teams, chat, main_chat):
    assert (await chat.resolve_channel(teams.conversations[main_chat.channel].chat_id)).private

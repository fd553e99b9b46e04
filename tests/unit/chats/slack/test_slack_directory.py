import asyncio
import time
from types import SimpleNamespace

import pytest

from tests.simulators.slack.workspace import TEAM
from tests.support.chat_harness import open_chat_harness
from threadcite.protocols.chat import ChatError, ChatUser
from threadcite.report.blocks import Button, Buttons
from threadcite_adapters.chats import cache, slack

BUTTONS = Buttons([Button("Press", "act")])


async def get_audience(harness, address):
    return (await harness.chat.get_channel_info(address)).audience


@pytest.mark.parametrize("transport", ["http", "socket"])
@pytest.mark.parametrize("signal", ["channel_shared", "message", "bot_message", "click"])
async def test_an_event_or_click_overrides_the_cached_channel(harness, signal):
    message, rendered = await harness.post_reply(BUTTONS)
    assert await get_audience(harness, message.address) == "internal"
    if signal != "channel_shared":
        harness.simulator.events.discard("channel_shared")  # As in an app that does not subscribe.
    await harness.simulator.share_channel(harness.channel)
    if signal == "click":
        await harness.simulator.click_button(
            harness.simulator.create_user(membership="outsider"), rendered, "Press"
        )
    elif signal != "channel_shared":
        author = harness.simulator.create_user(
            membership="bot" if signal == "bot_message" else "member"
        )
        await harness.simulator.send_message(author, harness.channel, "Hello", mention=False)
    assert await get_audience(harness, message.address) == "external"
    assert (
        harness.simulator.calls["conversations.info"],
        harness.simulator.unacknowledged_count,
    ) == (
        1,
        0,
    )


async def test_a_burst_shares_one_channel_lookup_that_expires_in_10_seconds(harness, monkeypatch):
    addresses = [(await harness.receive_message())[1].address for _ in range(5)]
    assert set(await asyncio.gather(*(get_audience(harness, p) for p in addresses))) == {"internal"}
    assert harness.simulator.calls["conversations.info"] == 1
    harness.simulator.channels[harness.channel.channel].is_shared = True
    monkeypatch.setattr(cache, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 10))
    assert await get_audience(harness, addresses[0]) == "external"


async def test_user_groups_resolve_with_an_organisation_token(simulator):
    simulator.enterprise, simulator.is_org_install = "E0HOME0000", True
    async with open_chat_harness(slack, simulator) as harness:
        colleague = simulator.create_user(membership="colleague")
        group = simulator.create_group(harness.user, colleague)
        message, rendered = await harness.post_reply(BUTTONS)
        await simulator.click_button(harness.user, rendered, "Press")
        _, from_colleague = await harness.receive_message(user=colleague)
        without_workspace = ChatUser(harness.user, route={"team": TEAM})  # An older stored route.
        clicker = harness.inbox.clicks[0].user
        for user in (message.user, from_colleague.user, clicker, without_workspace):
            assert await harness.chat.filter_groups(user, message.address, [group]) == {group}


@pytest.mark.parametrize("cause", ["free_plan", "missing_scope"])
async def test_a_user_group_is_empty_if_listing_is_forbidden(harness, cause):
    _, message = await harness.receive_message()
    if cause == "free_plan":
        harness.simulator.has_paid_plan = False
    else:
        harness.simulator.scopes.remove("usergroups:read")
    group = harness.simulator.create_group(harness.user)
    assert await harness.chat.filter_groups(message.user, message.address, [group]) == set()


@pytest.mark.parametrize("code", ["token_expired", "service_unavailable"])
async def test_a_failed_group_lookup_is_not_cached_as_empty(harness, code):
    _, message = await harness.receive_message()
    group = harness.simulator.create_group(harness.user)
    harness.simulator.errors["usergroups.users.list"] = [code]
    with pytest.raises(ChatError, match=code):
        await harness.chat.filter_groups(message.user, message.address, [group])
    assert await harness.chat.filter_groups(message.user, message.address, [group]) == {group}

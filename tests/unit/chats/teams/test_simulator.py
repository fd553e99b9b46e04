"""The simulator rejects what Teams rejects, which the other tests rely on."""

import asyncio

import aiohttp
import pytest

from tests.simulators.teams import cards

LABEL = {"type": "https://schema.org/Message"}
TEXT = {"type": "message", "text": "Hello"}


def make_card_activity(*body, **properties):
    content = {"type": "AdaptiveCard", "version": "1.5", "body": list(body)}
    return {
        "type": "message",
        "attachments": [{"contentType": cards.CARD_CONTENT_TYPE, "content": content}],
        **properties,
    }


@pytest.fixture
async def send_activity(teams):
    identity, channel = teams.identity, teams.create_group_chat().channel
    form = {
        "grant_type": "client_credentials",
        "client_id": identity.app_id,
        "client_secret": identity.password,
        "scope": "https://api.botframework.com/.default",
    }
    async with aiohttp.ClientSession() as http:
        async with http.post(teams.get_settings()["token_url"], data=form) as response:
            token = (await response.json())["access_token"]

        async def send_activity(activity, method="POST", path="", token=token):
            url = (
                f"{teams.get_settings()['service_url']}/v3/conversations/{channel}/activities{path}"
            )
            headers = {
                "Authorization": f"Bearer {token}",
                "Content-Type": "application/json; charset=UTF-8",
            }
            async with http.request(method, url, json=activity, headers=headers) as response:
                return response.status

        yield send_activity


async def test_invalid_activities_are_rejected(teams, send_activity):
    invalid = [
        make_card_activity({"type": "RichTextBlock", "inlines": ["a"], "wrapp": True}),
        make_card_activity({"type": "CodeBlock", "codeSnippet": "SELECT 1"}),
        make_card_activity({"type": "TextBlock", "text": "2*3*4", "wrap": True}),
        *(
            make_card_activity({"type": "RichTextBlock", "inlines": [text]})
            for text in ("2*3*4", "__init__", "a\n- 5", "1. a", "[a](b)", r"a\*")
        ),
        make_card_activity({"type": "TableRow", "cells": []}),
        make_card_activity(entities=[LABEL, LABEL]),
        make_card_activity(entities=[{**LABEL, "citation": [{}] * 21}]),
        make_card_activity(suggestedActions={"actions": []}),
    ]
    assert [await send_activity(activity) for activity in invalid] == [400] * len(invalid)
    assert len(teams.violations) == len(invalid)
    teams.violations.clear()


async def test_status_codes_match_the_bot_connector(teams, send_activity):
    assert await send_activity(TEXT, token="other") == 401
    assert await send_activity(make_card_activity(text="Hello")) == 202
    assert (
        await send_activity(make_card_activity(text="Hello"), "PUT", f"/{teams.bot_messages[0].id}")
        == 400
    )
    assert await send_activity(TEXT, "PUT", "/1") == 404
    assert await send_activity({**TEXT, "text": "📈" * 25_001}) == 413
    teams.write_seconds = 0.2
    assert sorted(await asyncio.gather(send_activity(TEXT), send_activity(TEXT))) == [201, 412]


async def test_without_consent_only_mentions_arrive(teams, chat, inbox):
    teams.has_rsc_consent = False
    user, channel = teams.create_user(), teams.create_channel()
    assert not (await teams.send_message(user, channel, "Lunch?", mention=False)).acknowledged
    await teams.send_message(user, channel, "Sales?")
    assert [message.text for message in inbox.messages] == ["Sales?"]


async def test_deliveries_are_round_robin_and_continue_after_an_unreachable_replica(teams, chat):
    async with type(teams)() as stopped_server:
        teams.bot_urls.append(stopped_server.url)
    sent_message = [
        await teams.send_message(teams.create_user(), teams.create_channel(), "Sales?")
        for _ in range(3)
    ]
    assert [message.acknowledged for message in sent_message] == [True, False, True]


async def test_an_acknowledgement_timeout_causes_a_redelivery(teams, chat, inbox):
    keys, second = [], asyncio.Event()

    async def receive_message(message):
        keys.append(message.key)
        if len(keys) == 1:
            await second.wait()
        second.set()

    await teams.open_chat(teams.create_user())  # The signing keys are now known.
    inbox.receive_message, teams.message_timeout = receive_message, 0.5
    assert (
        await teams.send_message(teams.create_user(), teams.create_channel(), "Sales?")
    ).acknowledged
    assert keys == [keys[0]] * 2

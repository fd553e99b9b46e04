"""The health endpoint reflects whether Slack accepts the bot token."""

import asyncio
import json

import pytest

from threadcite_adapters.chats.slack import api


async def wait_for_health(deployment, expected_status):
    async with asyncio.timeout(10):
        while True:
            status, _, body = await deployment.fetch_url(f"{deployment.url}/healthz")
            if status == expected_status:
                return json.loads(body)


@pytest.mark.parametrize("kind", ["slack", "slack-socket"])
async def test_health_is_503_while_the_bot_token_is_expired(deployment, kind, monkeypatch):
    monkeypatch.setattr(api, "TOKEN_PROBE_SECONDS", 0.05)
    slack = await deployment.add_chat(kind)
    await deployment.add_agent()
    await deployment.start_bot()
    assert await wait_for_health(deployment, 200) == {"database": True, "slack": True}

    slack.token_error = "token_expired"
    await slack.send_message(slack.create_user(), slack.create_channel(), "Sales?")
    assert await wait_for_health(deployment, 503) == {"database": True, "slack": False}

    slack.token_error = None
    assert await wait_for_health(deployment, 200) == {"database": True, "slack": True}

"""The simulator rejects what Slack rejects, which the other Slack tests rely on."""

import aiohttp
import pytest

from tests.simulators.slack import rules
from tests.simulators.slack.workspace import BOT_TOKEN, BOT_USER

NO_UNFURL_BODY = {"text": "x", "unfurl_links": False, "unfurl_media": False}
CELL = {"type": "raw_text", "text": "x"}
TABLE = {"type": "table", "rows": [[CELL]]}


def make_rich_text(text):
    section = {"type": "rich_text_section", "elements": [{"type": "text", "text": text}]}
    return {"type": "rich_text", "elements": [section]}


@pytest.fixture
async def call(simulator):
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {BOT_TOKEN}"}) as session:

        async def call_method(method, **body):
            async with session.post(f"{simulator.url}/api/{method}", json=body) as response:
                return await response.json()

        yield call_method


@pytest.mark.parametrize(
    "blocks",
    [
        [{"type": "divider"}] * 51,
        [{"type": "chart"}],
        [{"type": "divider", "colour": "red"}],
        [{"type": "divider", "block_id": "a"}] * 2,
        [{"type": "header", "text": {"type": "plain_text", "text": "📈" * 76}}],
        [make_rich_text("")],
        [make_rich_text("x" * 11_001)],
        [TABLE, TABLE],
        [{"type": "table", "rows": [[CELL]] * 101}],
        [{"type": "table", "rows": [[CELL] * 21]}],
        [{"type": "table", "rows": [[{"type": "raw_text", "text": "x" * 10_001}]]}],
        [{"type": "data_table", "caption": "c", "rows": [[make_rich_text("x")], [CELL]]}],
        [{"type": "data_table", "caption": "c", "rows": [[CELL]] * 2, "column_settings": [{}]}],
        [{"type": "image", "alt_text": "a", "slack_file": {"id": "F1"}}],
    ],
)
async def test_invalid_blocks_are_rejected(simulator, call, blocks):
    response = await call(
        "chat.postMessage",
        channel=simulator.create_channel().channel,
        blocks=blocks,
        **NO_UNFURL_BODY,
    )
    assert response["error"] in ("invalid_blocks", "msg_blocks_too_long")
    assert simulator.violations and not simulator.bot_messages


def test_a_modal_rejects_a_table():
    view = {"type": "modal", "title": {"type": "plain_text", "text": "t"}}
    assert rules.find_modal_error({**view, "blocks": [make_rich_text("x")]}) is None
    assert rules.find_modal_error({**view, "blocks": [TABLE]})


async def test_unsafe_calls_that_slack_accepts_are_recorded_as_violations(simulator, call):
    channel, user_id = simulator.create_channel().channel, simulator.create_user()
    posted = await call("chat.postMessage", channel=channel, text="<!channel>")
    await call(
        "chat.postEphemeral", channel=channel, user=user_id, thread_ts=posted["ts"], text="x"
    )
    assert len(simulator.violations) == 3
    assert len(simulator.bot_messages) == 1


async def test_unauthorized_and_invalid_calls_are_rejected(simulator, call):
    address = simulator.create_channel()
    sent = await simulator.send_message(simulator.create_user(), address, "Why?")
    assert not sent.acknowledged
    bot_post = await call("chat.postMessage", channel=address.channel, **NO_UNFURL_BODY)

    async def get_error_code(method, **body):
        return (await call(method, channel=address.channel, **body))["error"]

    assert await get_error_code("chat.update", ts=sent.id, text="x") == "cant_update_message"
    assert (
        await get_error_code("chat.update", ts=bot_post["ts"], text="売" * 1500) == "msg_too_long"
    )
    assert (
        await get_error_code("chat.update", ts=bot_post["ts"], **NO_UNFURL_BODY)
        == "invalid_arguments"
    )
    assert await get_error_code("chat.shout") == "unknown_method"
    simulator.remove_member(BOT_USER, address)
    assert await get_error_code("chat.postMessage", **NO_UNFURL_BODY) == "not_in_channel"
    simulator.scopes.remove("chat:write")
    assert await get_error_code("chat.postMessage", **NO_UNFURL_BODY) == "missing_scope"

import pytest
from structlog.testing import capture_logs

from tests.support.chat_harness import make_text_view, open_chat_harness
from threadcite.protocols.chat import ChatError
from threadcite_adapters.chats import slack
from threadcite_adapters.chats.slack import api


@pytest.mark.parametrize("transport", ["http", "socket"])
@pytest.mark.parametrize(
    "code", ["token_expired", "token_revoked", "invalid_auth", "account_inactive", "not_authed"]
)
async def test_a_rejected_token_disconnects_until_a_call_succeeds(harness, code):
    _, message = await harness.receive_message()
    harness.simulator.token_error = code
    with capture_logs() as events:
        for _ in range(2):
            with pytest.raises(ChatError):
                await harness.chat.get_channel_info(message.address)
    assert not harness.chat.is_connected
    assert [(e["event"], e["detail"]) for e in events] == [("slack token rejected", code)]
    harness.simulator.token_error = None
    await harness.chat.post_message(message.address, make_text_view("One"), "mark")
    assert harness.chat.is_connected


async def test_a_missing_scope_does_not_disconnect(harness):
    _, message = await harness.receive_message()
    harness.simulator.scopes.remove("channels:read")
    with pytest.raises(ChatError, match="missing_scope"):
        await harness.chat.get_channel_info(message.address)
    assert harness.chat.is_connected


async def test_a_rejected_token_recovers_without_traffic(simulator, monkeypatch):
    monkeypatch.setattr(api, "TOKEN_PROBE_SECONDS", 0.01)
    async with open_chat_harness(slack, simulator) as harness:
        _, message = await harness.receive_message()
        simulator.token_error = "invalid_auth"
        with pytest.raises(ChatError):
            await harness.chat.get_channel_info(message.address)
        await simulator.wait_until(lambda: simulator.calls["auth.test"] > 1, 2)
        assert not harness.chat.is_connected
        with capture_logs() as events:
            simulator.token_error = None
            # No request follows the successful probe, so the log entry has to wake `wait_until`.
            monkeypatch.setattr(api, "log", NotifyingLog(api.log, simulator))
            await simulator.wait_until(lambda: harness.chat.is_connected, 2)
    assert [event["event"] for event in events] == ["slack token accepted"]


class NotifyingLog:
    def __init__(self, log, simulator):
        self._log, self._simulator = log, simulator

    def info(self, *arguments, **fields):
        self._log.info(*arguments, **fields)
        self._simulator.notify_waiters()

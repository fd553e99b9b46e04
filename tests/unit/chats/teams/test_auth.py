import time

import jwt
import pytest
from pydantic import ValidationError

from tests.simulators.teams.identity import get_private_key
from threadcite_adapters.chats.teams import Settings, auth, open_adapter
from threadcite_adapters.sdk.settings import Secrets, SettingsError


@pytest.fixture
def wire(teams, chat):
    return teams.compose_message(teams.create_user(), teams.create_channel(), "Sales?").payload


async def get_delivery_status(teams, wire, token=None):
    return (await teams.deliver_activity(wire, authorization=token and f"Bearer {token}"))[0]


async def test_only_a_token_for_this_bot_and_service_is_accepted(teams, wire, inbox):
    sign, url, now = teams.identity.sign_token, wire["serviceUrl"], int(time.time())
    claims = jwt.decode(sign(url), options={"verify_signature": False})
    tokens = {
        "garbage": "a.b.c",
        "not ascii": "é.é.é",
        "unsigned": jwt.encode(claims, None, "none", {"kid": "key-0"}),
        "shared secret": jwt.encode(
            claims, jwt.Key.load("s" * 32, "HS256"), "HS256", {"kid": "key-0"}
        ),
        "another key": sign(url, key=get_private_key(1)),
        "unknown key": sign(url, kid="other"),
        "issuer": sign(url, iss="https://example.com"),
        "audience": sign(url, aud="another-app"),
        "expired": sign(url, exp=now - 400),
        "early": sign(url, nbf=now + 400),
        "no expiry": sign(url, exp=None),
        "another service": sign(f"{teams.url}/other/"),
        "no service": sign(None),
    }
    for name, token in tokens.items():
        assert await get_delivery_status(teams, wire, token) == 401, name
    assert (await teams.deliver_activity(wire, authorization=""))[0] == 401
    assert await get_delivery_status(teams, {**wire, "channelId": "webchat"}) == 401
    assert await get_delivery_status(teams, {**wire, "serviceUrl": None}, sign(url)) == 401
    assert inbox.messages == []
    assert await get_delivery_status(teams, wire, sign(url, exp=now - 200)) == 200  # Clocks differ.
    assert len(inbox.messages) == 1


async def test_a_trailing_slash_and_a_sub_channel_are_accepted(teams, wire):
    url, sign = wire["serviceUrl"].rstrip("/"), teams.identity.sign_token
    assert await get_delivery_status(teams, {**wire, "serviceUrl": url}, sign(f"{url}/")) == 200
    assert await get_delivery_status(teams, {**wire, "serviceUrl": f"{url}/"}, sign(url)) == 200
    assert await get_delivery_status(teams, {**wire, "channelId": "msteams:COPILOT"}) == 200
    for channel_id in ("msteamsx", "webchat:msteams", None, ["msteams"]):
        assert await get_delivery_status(teams, {**wire, "channelId": channel_id}) == 401


async def test_a_signed_service_url_must_still_be_https(teams, wire, inbox):
    assert (
        await get_delivery_status(teams, {**wire, "serviceUrl": teams.url.replace("http", "ftp")})
        == 401
    )
    with pytest.raises(auth.VerificationError):
        url = "http://example.com/"
        auth.check_origin({"channelId": "msteams", "serviceUrl": url}, url)
    assert inbox.messages == []


async def test_a_key_must_be_endorsed_for_teams(teams, wire):
    assert await get_delivery_status(teams, wire) == 200
    teams.identity.endorsements = ["webchat"]
    teams.identity.rotate_key()
    assert await get_delivery_status(teams, wire) == 401


async def test_keys_are_cached_and_follow_a_rotation(teams, wire):
    old = teams.identity.sign_token(wire["serviceUrl"])
    assert [await get_delivery_status(teams, wire) for _ in range(3)] == [200] * 3
    assert teams.identity.key_fetch_count == 1
    teams.identity.rotate_key()
    assert await get_delivery_status(teams, wire) == 200
    assert await get_delivery_status(teams, wire, old) == 401
    for number in range(5):
        token = teams.identity.sign_token(wire["serviceUrl"], kid=f"made-up-{number}")
        assert await get_delivery_status(teams, wire, token) == 401
    assert teams.identity.key_fetch_count == 2


async def test_stale_keys_are_refreshed_in_the_background(teams, wire, monkeypatch):
    assert await get_delivery_status(teams, wire) == 200
    monkeypatch.setattr(auth, "KEY_TTL_SECONDS", 0)
    teams.identity.rotate_key()
    assert await get_delivery_status(teams, wire) == 200
    token = teams.identity.sign_token(wire["serviceUrl"])
    teams.identity.rotate_key()
    assert await get_delivery_status(teams, wire, token) == 200
    await teams.wait_until(lambda: teams.identity.key_fetch_count == 3)


async def test_a_key_outage_accepts_nothing_new_and_asks_for_a_redelivery(teams, wire, inbox):
    assert await get_delivery_status(teams, wire) == 200
    teams.identity.is_key_service_down = True
    assert await get_delivery_status(teams, wire) == 200
    teams.identity.rotate_key()
    assert await get_delivery_status(teams, wire) == 503
    assert len(inbox.messages) == 2
    teams.identity.is_key_service_down = False
    assert await get_delivery_status(teams, wire) == 200


async def test_a_signed_body_that_is_not_an_activity_returns_400(teams, wire, inbox):
    token = teams.identity.sign_token(wire["serviceUrl"])
    for body in ([], {**wire, "conversation": None}, {**wire, "entities": 5}):
        assert await get_delivery_status(teams, body, token) == 400
    assert inbox.messages == []


async def test_a_wrong_password_stops_the_start_and_shows_in_the_check(teams, inbox):
    secrets = Secrets({"TEAMS_APP_PASSWORD": "wrong-password"})
    teams.identity.is_key_service_down = True
    async with open_adapter(Settings(**teams.get_settings()), secrets) as chat:
        with pytest.raises(SettingsError, match=r"AADSTS7000215.*TEAMS_APP_PASSWORD"):
            async with chat.receive_messages(inbox):
                pass
        results = [result async for result in chat.run_checks()]
    assert [(f.subject, f.is_ok) for f in results] == [("sign-in", False), ("signing keys", False)]
    assert "wrong-password" not in str(results)


async def test_a_sign_in_outage_does_not_stop_the_start(teams, inbox):
    teams.identity.is_login_down = True
    async with open_adapter(Settings(**teams.get_settings()), Secrets(teams.get_secrets())) as chat:
        async with chat.receive_messages(inbox):
            assert chat.is_connected
        assert not chat.is_connected
        teams.identity.is_login_down = False
        assert [result.is_ok async for result in chat.run_checks()] == [True, True]


def test_both_ids_are_required_and_normalized():
    guid = "0f0e0d0c-0b0a-4908-8706-050403020100"
    settings = Settings(app_id=f" {guid.upper()} ", tenant_id=f"{{{guid}}}")
    assert settings.app_id == settings.tenant_id == guid
    assert guid in settings.token_endpoint
    for table in ({"app_id": guid}, {"tenant_id": guid}, {"app_id": guid, "tenant_id": "common"}):
        with pytest.raises(ValidationError):
            Settings(**table)

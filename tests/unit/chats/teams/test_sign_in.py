"""Clouds and credential types."""

import pytest
from pydantic import ValidationError

from tests.simulators.teams.identity import ISSUERS
from threadcite.protocols.chat import View
from threadcite.report.blocks import Paragraph, make_spans
from threadcite_adapters.chats.teams import Settings, open_adapter
from threadcite_adapters.sdk.settings import Secrets, SettingsError

GUID = "0f0e0d0c-0b0a-4908-8706-050403020100"
HELLO = View([Paragraph(make_spans("Hello"))])
FILE_SETTINGS = {"certificate": "certificate_file", "federated": "federated_token_file"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "credential"


@pytest.fixture
def open_with_credential(teams, path):
    def connect_with(credential_type):
        table = {"credential_type": credential_type, FILE_SETTINGS[credential_type]: path}
        return open_adapter(Settings(**teams.get_settings(), **table), Secrets({}))

    return connect_with


async def check_sign_in(chat):
    return [result async for result in chat.run_checks()][0]  # noqa: RUF015


class TestClouds:
    @pytest.fixture(params=ISSUERS)
    def options(self, request, teams):
        teams.identity.cloud = request.param
        return {"cloud": request.param}

    async def test_a_cloud_has_its_own_issuer_and_scope(self, teams, chat, receive_message):
        await chat.post_message((await receive_message()).address, HELLO, "m")
        assert [rendered.text for rendered in teams.bot_messages] == ["Hello"]
        wire = teams.compose_message(teams.create_user(), teams.create_channel(), "Sales?").payload
        for issuer in set(ISSUERS.values()) - {teams.identity.issuer}:
            token = teams.identity.sign_token(wire["serviceUrl"], iss=issuer)
            assert (await teams.deliver_activity(wire, authorization=f"Bearer {token}"))[0] == 401


@pytest.mark.parametrize(
    ("cloud", "login", "keys", "service"),
    [
        ("public", "microsoftonline.com", "com", "smba.trafficmanager.net"),
        ("gcc", "microsoftonline.com", "com", "smba.infra.gcc.teams.microsoft.com"),
        ("gcc-high", "microsoftonline.us", "azure.us", "smba.infra.gov.teams.microsoft.us"),
        ("dod", "microsoftonline.us", "azure.us", "smba.infra.dod.teams.microsoft.us"),
        ("china", "partner.microsoftonline.cn", "azure.cn", "frontend.botapi.msg.infra.teams."),
    ],
)
def test_a_cloud_selects_the_default_urls(cloud, login, keys, service):
    settings = Settings(app_id=GUID, tenant_id=GUID, cloud=cloud)
    assert settings.token_endpoint == f"https://login.{login}/{GUID}/oauth2/v2.0/token"
    assert settings.openid_endpoint.startswith(f"https://login.botframework.{keys}/v1/")
    assert settings.service_endpoint.startswith(f"https://{service}")


@pytest.mark.parametrize("order", [1, -1])
async def test_a_certificate_signs_in_wherever_it_is_in_a_chain(
    teams, path, open_with_credential, order
):
    _, unregistered = teams.identity.create_certificate(registered=False)
    path.write_bytes(b"".join(teams.identity.create_certificate()[::order]) + unregistered)
    async with open_with_credential("certificate") as chat:
        await chat.post_message(
            await chat.resolve_channel(teams.create_channel().channel), HELLO, "m"
        )
    assert [rendered.text for rendered in teams.bot_messages] == ["Hello"]


async def test_the_federated_token_is_read_for_each_sign_in(teams, path, open_with_credential):
    path.write_text(teams.identity.create_federated_token(exp=1))
    async with open_with_credential("federated") as chat:
        result = await check_sign_in(chat)
        assert not result.is_ok
        assert "AADSTS700024" in result.text
        assert "federated credential" in result.text
        path.unlink()
        assert str(path) in (await check_sign_in(chat)).text
        path.write_text(teams.identity.create_federated_token() + "\n")
        assert (await check_sign_in(chat)).is_ok


async def test_the_federated_token_file_defaults_to_a_variable(teams, path):
    settings = Settings(**teams.get_settings(), credential_type="federated")
    with pytest.raises(SettingsError, match="AZURE_FEDERATED_TOKEN_FILE"):
        async with open_adapter(settings, Secrets({})):
            pass
    path.write_text(teams.identity.create_federated_token())
    async with open_adapter(settings, Secrets({"AZURE_FEDERATED_TOKEN_FILE": str(path)})) as chat:
        assert (await check_sign_in(chat)).is_ok


async def test_an_unregistered_certificate_stops_the_start(
    teams, inbox, path, open_with_credential
):
    path.write_bytes(b"".join(teams.identity.create_certificate(registered=False)))
    async with open_with_credential("certificate") as chat:
        with pytest.raises(SettingsError, match=r"AADSTS700027.*teams\.certificate_file"):
            async with chat.receive_messages(inbox):
                pass


@pytest.mark.parametrize(
    ("credential_type", "content", "expected"),
    [
        ("certificate", None, "teams.certificate_file"),
        ("certificate", "key", "private key and its certificate"),
        ("certificate", "certificate", "private key and its certificate"),
        ("federated", None, "teams.federated_token_file"),
        ("federated", "empty", "is empty"),
    ],
)
async def test_an_unusable_file_is_a_settings_error(
    teams, path, open_with_credential, credential_type, content, expected
):
    key, certificate = teams.identity.create_certificate()
    if content:
        path.write_bytes({"key": key, "certificate": certificate, "empty": b"\n"}[content])
    with pytest.raises(SettingsError, match=expected):
        async with open_with_credential(credential_type):
            pass


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({"credential_type": "certificate"}, "set certificate_file"),
        ({"certificate_file": "bot.pem"}, 'credential_type = "certificate"'),
        ({"federated_token_file": "token"}, 'credential_type = "federated"'),
        ({"cloud": "mars"}, "gcc-high"),
    ],
)
def test_inconsistent_settings_name_the_fix(table, expected):
    with pytest.raises(ValidationError, match=expected):
        Settings(app_id=GUID, tenant_id=GUID, **table)

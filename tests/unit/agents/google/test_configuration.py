"""Settings, credentials and their `doctor` checks."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from pydantic import ValidationError

from tests.simulators.google.auth_server import CLIENT_ID, CLIENT_SECRET
from threadcite_adapters.agents.google import Settings, parse_agent_url
from threadcite_adapters.sdk.settings import AgentSettings, SettingsError

NAME = "projects/acme/locations/global/dataAgents/sales"
CONSOLE = "https://console.cloud.google.com/bigquery/agents_hub;agentsPath=%2Fbq%2Fagents%2F"
KEY, TOKEN = "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_OAUTH_ACCESS_TOKEN"
EXPLORE = {"lookerInstanceUri": "https://acme.looker.app", "lookmlModel": "m", "explore": "e"}
LOOKER = {"looker": {"exploreReferences": [EXPLORE]}}
DOCS = Path(__file__).parents[4] / "docs/google.md"


def build_settings(**changes):
    return Settings(**{"kind": "google", "id": NAME, "allow": ["everyone"], **changes})


async def get_failed_checks(agent):
    return {check.subject: check.text async for check in agent.run_checks() if not check.is_ok}


@pytest.mark.parametrize(
    ("location", "host"),
    [
        ("global", "geminidataanalytics.googleapis.com"),
        ("eu", "geminidataanalytics.eu.rep.googleapis.com"),
        ("us-east4", "geminidataanalytics-us-east4.googleapis.com"),
    ],
)
def test_the_host_follows_from_the_location(location, host):
    assert build_settings(id=NAME.replace("global", location)).origin == f"https://{host}"


def test_agents_of_one_project_share_its_quota():
    assert (
        build_settings().quota_key
        == build_settings(id=NAME.replace("global", "eu") + "2").quota_key
    )
    assert build_settings().quota_key != build_settings(id=NAME.replace("acme", "other")).quota_key
    assert build_settings().questions_per_minute == 30
    assert build_settings().idle_seconds > 300


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f" {NAME}/ ", NAME),
        (f"https://geminidataanalytics.googleapis.com/v1/{NAME}:getIamPolicy", NAME),
        (CONSOLE + NAME.replace("/", "%252F") + "?project=other", NAME),
        (CONSOLE + "sales;chatPath=%2Fbq%2Fchat%2F1?hl=en&project=acme", NAME),
        (CONSOLE + "new?project=acme", None),
        ("https://dbc-1.cloud.databricks.com/genie/rooms/01f1", None),
        (NAME + "é", None),
    ],
)
def test_parse_agent_url_extracts_the_resource_name(text, expected):
    assert parse_agent_url(text) == (expected and {"id": expected})


@pytest.mark.parametrize(
    ("changes", "expected_text"),
    [
        ({"id": "sales"}, "projects/PROJECT"),
        ({"identity": "user", "looker": "client"}, "remove looker"),
        ({"identity": "user", "looker_access_token_env": "T"}, "remove looker_access_token_env"),
        (
            {"identity": "user", "transport": "query_data", "secure_view_parameters": {"u": "1"}},
            "remove secure_view_parameters",
        ),
        ({"transport": "query_data", "api_version": "v1"}, "not in v1"),
        ({"secure_view_parameters": {"u": "1"}}, "need transport"),
        ({"transport": "query_data", "thinking": "fast"}, "need transport"),
        ({"metadata_url": "http://example.com"}, "loopback"),
        ({"metadata_url": "127.0.0.1:1", "credentials_env": "K"}, "keep either"),
    ],
)
def test_unsafe_or_contradictory_settings_are_rejected_with_advice(changes, expected_text):
    with pytest.raises(ValidationError, match=expected_text):
        build_settings(**changes)


@pytest.mark.parametrize(
    ("changes", "variables"),
    [
        ({}, [KEY]),
        ({"access_token_env": "MINE"}, ["MINE"]),
        ({"metadata_url": "127.0.0.1:1", "looker": "token"}, ["LOOKER_ACCESS_TOKEN"]),
        ({"identity": "user"}, ["GOOGLE_OAUTH_CLIENT_ID", "GOOGLE_OAUTH_CLIENT_SECRET"]),
    ],
)
def test_required_secrets_depend_on_the_authentication_method(changes, variables):
    assert [
        variable for variable, _ in build_settings(**changes).list_required_secrets()
    ] == variables


def test_the_docs_name_every_setting_and_their_examples_are_valid():
    page = DOCS.read_text()
    own = Settings.model_fields.keys() - AgentSettings.model_fields.keys()
    assert [key for key in own if f"`{key}`" not in page] == []
    examples = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    tables = [table for text in examples for table in tomllib.loads(text)["agents"].values()]
    assert len([Settings(**table) for table in tables]) >= 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_key_file_signs_in_once_for_many_questions(
    google, open_agent, ask_question, tmp_path, encoding
):
    (tmp_path / "key.json").write_text(google.auth_server.build_key_file(), encoding)
    agent = await open_agent({KEY: str(tmp_path / "key.json")})
    issued = len(google.issuer.secrets)
    await ask_question(agent=agent)
    await ask_question(agent=agent)
    assert [run.principal for run in google.runs] == ["service", "service"]
    assert len(google.issuer.secrets) == issued + 1


async def test_an_authorized_user_file_supplies_its_quota_project(google, open_agent, ask_question):
    key = google.auth_server.build_user_file("ada") | {"quota_project_id": "billing"}
    await ask_question(agent=await open_agent({KEY: json.dumps(key)}))
    assert google.runs[0].principal == "ada"
    assert {headers["x-goog-user-project"] for _, _, headers, _ in google.requests} == {"billing"}


async def test_the_metadata_service_is_used_when_a_setting_names_it(
    google, open_agent, ask_question
):
    await ask_question(
        agent=await open_agent({TOKEN: google.issuer.issue_token("ada")}, metadata_url=google.url)
    )
    assert google.runs[0].principal == "service"


async def test_a_named_variable_is_not_overridden_by_another_agents_default(
    google, open_agent, ask_question
):
    secrets = {KEY: google.auth_server.build_key_file(), "MINE": google.issuer.issue_token("ada")}
    await ask_question(agent=await open_agent(secrets, access_token_env="MINE"))
    assert google.runs[0].principal == "ada"


@pytest.mark.parametrize(
    ("invalid_key", "expected_text"),
    [
        ("/no/such/key.json", "Can't read"),
        ("{hunter2", "isn't JSON"),
        ({"type": "external_account"}, "service_account"),
        ({"private_key": "hunter2"}, "damaged"),
        ({"token_uri": "ftp://127.0.0.1/token"}, "https"),
        ({"type": "authorized_user"}, "lacks 'client_id'"),
    ],
)
async def test_an_invalid_key_error_names_the_variable_and_omits_its_value(
    google, open_agent, invalid_key, expected_text
):
    if isinstance(invalid_key, dict):
        invalid_key = json.dumps(json.loads(google.auth_server.build_key_file()) | invalid_key)
    with pytest.raises(SettingsError, match=expected_text) as caught:
        await open_agent({KEY: invalid_key})
    assert KEY in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("kind", "oauth"),
    [
        ("client", {"secret": {"clientId": "id-1", "clientSecret": "hunter2"}}),
        ("token", {"token": {"accessToken": "hunter3"}}),
    ],
)
async def test_looker_credentials_are_sent_with_every_question(
    google, open_agent, ask_question, kind, oauth
):
    google.use_datasources(LOOKER)
    google.looker_credentials = {"oauth": oauth}
    with pytest.raises(SettingsError, match="LOOKER_"):
        await open_agent(looker=kind)
    looker = {"LOOKER_CLIENT_ID": "id-1", "LOOKER_CLIENT_SECRET": "hunter2"}
    secrets = google.get_secrets() | looker | {"LOOKER_ACCESS_TOKEN": "hunter3"}
    agent = await open_agent(secrets, looker=kind)
    first = await ask_question(agent=agent)
    second = await ask_question("More?", first[-1].conversation, agent)
    assert len(google.runs) == 2
    assert "hunter" not in repr(first + second)
    assert await get_failed_checks(agent) == {}


async def test_the_staging_context_is_used_when_configured(google, open_agent, ask_question):
    google.use_datasources({"studio": {"studioReferences": [{"datasourceId": "d"}]}})
    del google.data_agents.stored[google.agent]["dataAnalyticsAgent"]["publishedContext"]
    assert "agents publish" in (await get_failed_checks(await open_agent()))["context"]
    agent = await open_agent(context="staging", api_version="v1beta", thinking="thinking")
    await ask_question(agent=agent)
    _, version, _, body = google.requests[-1]
    assert (version, body["thinkingMode"], len(google.runs)) == ("v1beta", "THINKING", 1)


async def test_starters_exclude_templates_and_include_golden_queries(google, agent):
    context = google.data_agents.stored[google.agent]["dataAnalyticsAgent"]["publishedContext"]
    context["exampleQueries"][0]["parameters"] = [{"name": "year", "dataType": "INT64"}]
    context["lookerGoldenQueries"] = [{"naturalLanguageQuestions": ["Top brands?", "Best brands?"]}]
    assert await agent.list_starter_questions(agent.service_identity) == [
        google.starters[1],
        "Top brands?",
    ]


async def test_a_successful_check_deletes_its_conversation(google, agent):
    assert await get_failed_checks(agent) == {}
    assert (google.calls["createConversation"], google.conversations) == (1, {})


@pytest.mark.parametrize(
    ("denied", "subject", "fix"),
    [
        ("get", "agent", "roles/geminidataanalytics.dataAgentUser"),
        ("createConversation", "conversations", "roles/cloudaicompanion.user"),
        ("listMessages", "conversations", "roles/cloudaicompanion.topicReader"),
    ],
)
async def test_check_names_the_missing_grant(google, agent, denied, subject, fix):
    google.denied = {denied}
    assert fix in (await get_failed_checks(agent))[subject]


async def test_the_permission_to_delete_conversations_is_optional(google, agent):
    google.denied = {"deleteConversation"}
    last = [check async for check in agent.run_checks()][-1]
    assert last.is_ok
    assert "topicAdmin" in last.text


async def test_checks_report_each_misconfiguration(google, open_agent):
    async def get_failure_text(subject, secrets=None, **changes):
        return (await get_failed_checks(await open_agent(secrets, **changes)))[subject]

    assert "location eu" in await get_failure_text("agent", id=NAME.replace("global", "eu"))
    assert "agents list" in await get_failure_text("agent", id=NAME + "x")
    assert "new key or token" in await get_failure_text("sign-in", {TOKEN: "expired"})
    google.auth_server.is_key_revoked = True
    assert "invalid_grant" in await get_failure_text("sign-in", google.get_secrets(renewing=True))
    assert 'transport = "chat"' in await get_failure_text("context", transport="query_data")
    google.use_datasources({"alloydb": {}})
    assert 'transport = "query_data"' in await get_failure_text("context")
    google.use_datasources(LOOKER)
    assert 'looker = "client"' in await get_failure_text("context")
    client = {"GOOGLE_OAUTH_CLIENT_ID": CLIENT_ID, "GOOGLE_OAUTH_CLIENT_SECRET": CLIENT_SECRET}
    assert "would share" in await get_failure_text(
        "context", google.get_secrets() | client, identity="user"
    )
    google.data_agents.stored[google.agent]["deleteTime"] = "2027-01-01T00:00:00Z"
    assert "deleted" in await get_failure_text("agent")


async def test_checks_are_reported_as_skipped_without_service_credentials(google, open_agent):
    [check] = [check async for check in (await open_agent(identity="user")).run_checks()]
    assert "not tried" in check.text
    assert google.requests == []

"""Settings, URL parsing, authentication and `doctor` checks."""

import re
import tomllib
from pathlib import Path

import pytest
from pydantic import ValidationError
from yarl import URL

from tests.simulators.cortex import auth
from threadcite_adapters.agents.cortex import Settings, parse_agent_url
from threadcite_adapters.sdk.settings import AgentSettings, SettingsError

HOST = "https://acme-sales-eu.snowflakecomputing.com"
SNOWSIGHT = "https://app.snowflake.com/acme/sales_eu"
MANUAL = (Path(__file__).parents[4] / "docs/cortex.md").read_text()


def build_settings(**keys):
    return Settings(**{"kind": "cortex", "host": HOST, "id": "D.S.A", "allow": ["everyone"]} | keys)


async def list_failed_checks(agent):
    return {found.subject: found.text async for found in agent.run_checks() if not found.is_ok}


@pytest.mark.parametrize(
    "host", [f"{HOST}/", "ACME-Sales_EU.snowflakecomputing.com", "acme-sales_eu", f"{HOST}/api/v2"]
)
def test_host_is_normalized(host):
    parsed = build_settings(host=host)
    assert (parsed.host, parsed.quota_key, parsed.snowsight_url) == (HOST, HOST, SNOWSIGHT)


def test_snowsight_url_is_derived_or_configured():
    located = build_settings(host="xy123.eu-central-1.snowflakecomputing.com")
    assert located.snowsight_url == "https://app.snowflake.com/eu-central-1/xy123"
    private = "acme-sales.privatelink.snowflakecomputing.com"
    assert build_settings(host=private).snowsight_url is None
    assert (
        build_settings(host=private, snowsight=f"{SNOWSIGHT}/#/homepage").snowsight_url == SNOWSIGHT
    )


def test_resumable_streams_have_a_shorter_idle_timeout():
    assert build_settings().idle_seconds > 15 * 60 > build_settings().resumable_idle_seconds
    assert build_settings(idle_seconds=300).resumable_idle_seconds == 300


@pytest.mark.parametrize(
    ("keys", "fix"),
    [
        ({"id": "SALES"}, "DATABASE.SCHEMA.AGENT"),
        ({"id": "D.S.my agent"}, "double quotes"),
        ({"host": SNOWSIGHT}, "that is Snowsight"),
        ({"role": "a\r\nX-Other: b"}, "one name"),
        ({"warehouse": '"Süd"'}, "ASCII"),
        ({"identity": "user"}, "oauth_client_id"),
        ({"private_key_file": "key.p8"}, "needs user"),
        ({"tool_choice": {"type": "tool"}}, "list the tools"),
    ],
)
def test_an_invalid_setting_error_includes_the_fix(keys, fix):
    with pytest.raises(ValidationError, match=fix):
        build_settings(**keys)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (
            f"<{SNOWSIGHT}/#/agents/database/D/schema/S/agent/My%20Agent/details?tab=x>",
            {"host": HOST, "snowsight": SNOWSIGHT, "id": 'D.S."My Agent"'},
        ),
        ("ai.snowflake.com/acme/sales_eu/#/ai", {"host": HOST, "snowsight": SNOWSIGHT}),
        (
            "https://app.snowflake.com/us-east-2.aws/xy123/",
            {
                "host": "https://xy123.us-east-2.aws.snowflakecomputing.com",
                "snowsight": "https://app.snowflake.com/us-east-2.aws/xy123",
            },
        ),
        (f" {HOST}/api/v2/databases/d/schemas/s/agents/a:run\n", {"host": HOST, "id": "d.s.a"}),
    ],
)
def test_an_agent_url_parses_to_valid_settings(text, keys):
    assert parse_agent_url(text) == {"kind": "cortex", **keys}
    assert build_settings(**keys).host == keys["host"]


@pytest.mark.parametrize(
    "text", ["", "D.S.A", f"{HOST}.example.com", f"{HOST}@example.com", "notapp.snowflake.com/a/b"]
)
def test_other_text_is_not_parsed_as_an_agent_url(text):
    assert parse_agent_url(text) is None


def test_the_docs_list_every_setting_and_their_examples_load():
    own = set(Settings.model_fields) - set(AgentSettings.model_fields)
    assert {name for name in own if f"`{name}`" not in MANUAL} == set()
    examples = [tomllib.loads(text) for text in re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)]
    assert [Settings(**example["agents"]["finance"]).kind for example in examples] == ["cortex"] * 3


@pytest.mark.parametrize(
    "clause",
    [
        "GRANT DATABASE ROLE SNOWFLAKE.CORTEX_ANALYST_USER TO ROLE THREADCITE",
        "DEFAULT_SECONDARY_ROLES = ()",
        "DAYS_TO_EXPIRY = 365",
        "ROTATE PROGRAMMATIC ACCESS TOKEN",
    ],
)
def test_the_documented_sql_has_each_required_clause(clause):
    assert clause in "".join(re.findall(r"```sql\n(.*?)```", MANUAL, re.DOTALL))


async def test_the_required_secrets_are_sufficient(harness):
    ((variable, _),) = Settings(
        allow=["everyone"], **harness.simulator.get_settings()
    ).list_required_secrets()
    assert await list_failed_checks(await harness.open_agent(secrets={variable: auth.PAT})) == {}


@pytest.mark.parametrize("account", ["acme-sales_eu", "ACME.SALES_EU", "acme-sales_eu.privatelink"])
async def test_an_encrypted_key_file_is_loaded(harness, tmp_path, account):
    path = tmp_path / "key.p8"
    path.write_text(auth.export_private_pem(passphrase="open sesame"), newline="\r\n")
    keys = {"private_key_file": path, "user": "report_bot", "account": account}
    secrets = {"SNOWFLAKE_PRIVATE_KEY_PASSPHRASE": "open sesame"}
    assert await list_failed_checks(await harness.open_agent(secrets=secrets, **keys)) == {}
    with pytest.raises(SettingsError, match="SNOWFLAKE_PRIVATE_KEY_PASSPHRASE"):
        await harness.open_agent(secrets={}, **keys)


async def test_a_key_with_escaped_newlines_is_loaded(harness):
    secrets = {"SNOWFLAKE_PRIVATE_KEY": auth.export_private_pem().replace("\n", "\\n")}
    assert await list_failed_checks(await harness.open_agent(renewing=True, secrets=secrets)) == {}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"renewing": True, "secrets": {"SNOWFLAKE_PRIVATE_KEY": "hunter2"}}, "PEM"),
        ({"renewing": True, "private_key_file": "absent.p8"}, "absent.p8"),
        ({"renewing": True, "account": None}, "Set account"),
        ({"secrets": {"SNOWFLAKE_PAT": "Bearer hunter2"}}, "the token alone"),
        ({"identity": "user", "secrets": {}}, "SNOWFLAKE_OAUTH_CLIENT_SECRET"),
    ],
)
async def test_invalid_credentials_are_reported_without_their_value(harness, keys, cause):
    with pytest.raises(SettingsError, match=cause) as raised:
        await harness.open_agent(**keys)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("role", "scope"),
    [("analyst", "session:role:ANALYST"), ('"Sales Team"', "session:role-encoded:Sales%20Team")],
)
async def test_the_oauth_scope_includes_the_role(harness, role, scope):
    oauth_provider = (await harness.open_agent("user", role=role)).oauth_provider
    url = URL(
        oauth_provider.build_authorize_url("https://bot.example.com/oauth/callback", "s", "v" * 64)
    )
    assert url.query["scope"] == f"refresh_token {scope}"


@pytest.mark.parametrize(
    ("keys", "account", "subject", "fix"),
    [
        ({"secrets": {"SNOWFLAKE_PAT": "old"}}, {}, "sign-in", "network policy"),
        ({"renewing": True, "user": "other"}, {}, "sign-in", "RSA_PUBLIC_KEY"),
        ({"role": "auditor"}, {}, "sign-in", "Check role"),
        ({"id": "ANALYTICS.AGENTS.TYPO"}, {}, "agent", "Check id"),
        ({"role": "analyst"}, {"granted": {"cortex"}}, "agent", "SALES TO ROLE analyst"),
        ({}, {"granted": {"agent"}}, "grants", "CORTEX_AGENT_USER"),
        ({}, {"granted": {"agent"}}, "grants", "CORTEX_ANALYST_USER"),
        ({}, {"secondary_roles": ("ANALYST", "PAYROLL")}, "secondary roles", "roles PAYROLL."),
        ({"renewing": True}, {"secondary_roles": ("HR",)}, "secondary roles", "_ROLES = ()"),
        ({}, {"default_warehouse": None}, "warehouse", "DEFAULT_WAREHOUSE"),
        ({}, {"fault": lambda call: 502}, "reachability", "HTTPS_PROXY"),
        ({"identity": "user", "oauth_client_id": "typo"}, {}, "OAuth", "oauth_client_id"),
    ],
)
async def test_doctor_reports_the_failed_check_and_its_fix(harness, keys, account, subject, fix):
    vars(harness.simulator).update(account)
    found = await list_failed_checks(await harness.open_agent(**keys))
    assert list(found) == [subject]
    assert fix in found[subject]


async def test_doctor_deletes_its_thread(harness, simulator):
    assert (
        await list_failed_checks(harness.agent)
        == await list_failed_checks(await harness.open_agent("user"))
        == {}
    )
    assert simulator.account.threads == {}


async def test_listed_agent_ids_are_valid_settings(harness):
    await harness.open_agent(id="analytics.agents.absent")
    listed = await harness.agent.list_agents(harness.agent.service_identity)
    assert [build_settings(id=summary.id).id for summary in listed] == [
        "ANALYTICS.AGENTS.SALES",
        'ANALYTICS.AGENTS."Stock levels"',
    ]

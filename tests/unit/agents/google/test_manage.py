"""Managing a DataAgent through its YAML file."""

import asyncio
import copy
import json
from pathlib import Path

import pytest
import yaml

from threadcite.protocols.agent import AgentError
from threadcite_adapters.agents.local.context_file import load_agent_context
from threadcite_adapters.sdk.settings import SettingsError

EVERY_FIELD = Path(__file__).with_name("every_field.yaml").read_text()
TABLES = {
    "tableIds": ["1"],
    "databaseTableReferences": [{"tableId": "a", "schema": {"tags": ["x"]}}],
}
DATABASE = {"projectId": "acme", "instanceId": "1", "databaseId": "shop", **TABLES}
EXPLORE = {"lookerInstanceUri": "https://acme.looker.app", "lookmlModel": "m", "explore": "e"}
PRIVATE = {"lookerInstanceId": "1", "serviceDirectoryName": "s"}
STORED_SECRET = {"oauth": {"secret": {"clientId": "id", "clientSecret": "hunter2"}}}
USER = "roles/geminidataanalytics.dataAgentUser"
WRITES = {"create", "createSync", "patch", "updateSync", "delete", "deleteSync", "setIamPolicy"}


def build_database(**extra_fields):
    return {
        "databaseReference": DATABASE | extra_fields,
        "agentContextReference": {"contextSetId": "c"},
    }


class DeclinedError(Exception):
    pass


class Operator:
    def __init__(self):
        self.lines, self.prompts = [], []
        self.answer = lambda: True

    def confirm_action(self, question):
        self.prompts.append(question)
        if not self.answer():
            raise DeclinedError

    @property
    def output(self):
        return "\n".join(self.lines)


@pytest.fixture
def operator():
    return Operator()


@pytest.fixture
def create_manager(google, open_agent, operator):
    async def create_manager(name="sales", sync=False):
        agent = await open_agent(id=f"{google.parent}/dataAgents/{name}")
        return agent.create_manager(operator.lines.append, operator.confirm_action, sync=sync)

    return create_manager


@pytest.fixture
async def manager(create_manager):
    return await create_manager()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.yaml"


@pytest.fixture
def stored(google):
    return google.data_agents.stored[google.agent]


@pytest.fixture
def contexts(stored):
    return stored["dataAnalyticsAgent"]


def replace_in_file(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def list_write_calls(google):
    return [method for method, *_ in google.requests if method in WRITES]


@pytest.mark.parametrize("sync", [False, True])
async def test_agent_lifecycle(google, create_manager, path, operator, sync):
    manager = await create_manager("shop", sync)
    path.write_text(EVERY_FIELD)
    assert await manager.show_diff(path)
    await manager.apply_definition(path)
    assert operator.prompts == []
    agent = google.data_agents.stored[f"{google.parent}/dataAgents/shop"]
    contexts = agent["dataAnalyticsAgent"]
    expected = yaml.load(EVERY_FIELD, yaml.BaseLoader)  # Loads every scalar as a string.
    first = expected["dataAnalyticsAgent"]["stagingContext"]
    first["options"]["analysis"]["python"]["enabled"] = True
    first["schemaRelationships"][0]["confidenceScore"] = 0.9
    expected["bigqueryAgentAnalyticsEnabled"] = True
    del expected["local"]
    assert {
        key: agent[key] for key in agent.keys() - {"name", "createTime", "updateTime"}
    } == expected
    assert not await manager.show_diff(path)

    await manager.publish_context()
    replace_in_file(path, "net of", "gross of")
    await manager.apply_definition(path)
    assert contexts["publishedContext"] == first
    assert await manager.show_diff(path, published=True)
    await manager.publish_context()
    await manager.publish_context()  # Must not overwrite the rollback target.
    assert "gross of" in contexts["publishedContext"]["systemInstruction"]
    await manager.restore_previous_context()
    assert contexts["publishedContext"] == first
    assert "gross of" in contexts["stagingContext"]["systemInstruction"]

    await manager.delete_agent()
    with pytest.raises(AgentError) as caught:
        await manager.apply_definition(path)
    assert "was deleted" in caught.value.text
    methods = ["createSync", "updateSync", "deleteSync"] if sync else ["create", "patch", "delete"]
    assert list_write_calls(google) == [methods[0], *[methods[1]] * 4, methods[2]]
    assert "this machine" not in json.dumps([body for *_, body in google.requests])


@pytest.mark.parametrize(
    "references",
    [
        {"studio": {"studioReferences": [{"datasourceId": "007"}]}},
        {"looker": {"exploreReferences": [EXPLORE | {"schema": {"displayName": "no"}}]}},
        {
            "looker": {
                "exploreReferences": [
                    {"privateLookerInstanceInfo": PRIVATE, "lookmlModel": "m", "explore": "e"}
                ]
            }
        },
        {"alloydb": build_database(region="r", clusterId="1")},
        {"spannerReference": build_database(engine="GOOGLE_SQL")},
        {"cloudSqlReference": build_database(engine="MYSQL", region="r")},
        {"firestoreReference": {"databaseReference": {"projectId": "1", "databaseId": "true"}}},
    ],
)
async def test_each_datasource_round_trips_through_pull_and_apply(
    google, manager, create_manager, path, stored, references
):
    google.use_datasources(references)
    await manager.pull_definition(path)
    await manager.apply_definition(path)
    assert list_write_calls(google) == []
    await (await create_manager("copy", sync=True)).apply_definition(path)
    copied = google.data_agents.stored[f"{google.parent}/dataAgents/copy"]["dataAnalyticsAgent"]
    assert copied == {"stagingContext": stored["dataAnalyticsAgent"]["stagingContext"]}


async def test_an_edit_preserves_unknown_fields(google, manager, path, stored, contexts):
    novel = {"on": True, "ratio": 0.25, "code": "010", "n": "5", "list": [{"text": "a\nb #1 "}]}
    google.data_agents.undocumented_fields = {"tier", "tableIdList", "mode2"}
    stored["tier"] = contexts["mode2"] = "GOLD"
    table = contexts["stagingContext"]["datasourceReferences"]["bq"]["tableReferences"][0]
    table["tableIdList"] = novel  # Close to a known key, but not a typo.
    contexts["stagingContext"]["options"] = {"chart": {"image": {"svg": {}}}}  # Hidden in v1.
    expected = copy.deepcopy(contexts)
    await manager.pull_definition(path)
    await manager.apply_definition(path)
    assert list_write_calls(google) == []
    replace_in_file(path, "SELECT 1", "SELECT 2")
    await manager.apply_definition(path)
    for example in expected["stagingContext"]["exampleQueries"]:
        example["sqlQuery"] = "SELECT 2"
    assert (contexts, stored["tier"]) == (expected, "GOLD")


async def test_an_agent_that_was_never_staged_is_pulled_from_published(
    google, manager, path, contexts
):
    del contexts["stagingContext"]
    await manager.pull_definition(path)
    await manager.apply_definition(path)
    assert google.starters[0] in path.read_text()
    assert list_write_calls(google) == []


async def test_pull_preserves_the_local_section_and_the_local_agent_can_load_the_file(
    google, manager, path
):
    path.write_text("systemInstruction: Old\nlocal:\n  starters: [no, 010]\n")
    await manager.pull_definition(path)
    context_file = await asyncio.to_thread(load_agent_context, path)
    assert (context_file.local.title, context_file.local.starters) == ("Sales", ["no", "010"])
    assert [item.entry.question for item in context_file.prepared] == google.starters
    path.write_text(commented := f"# Ask the data team.\n{path.read_text()}")
    await manager.pull_definition(path)
    assert path.read_text() == commented


async def test_a_context_only_file_preserves_other_fields(manager, path, stored, contexts):
    path.write_text(
        "system_instruction: Be brief\nlocal: {title: Mine}\n"
        "datasource_references: {studio: {studio_references: [{datasource_id: 1}]}}\n"
        "example_queries: [{sql_query: SELECT @a, parameters: [{name: a}]}]\n"
    )
    await manager.apply_definition(path)
    assert contexts["stagingContext"] == {
        "systemInstruction": "Be brief",
        "datasourceReferences": {"studio": {"studioReferences": [{"datasourceId": "1"}]}},
        "exampleQueries": [
            {"sqlQuery": "SELECT @a", "parameters": [{"name": "a", "dataType": "STRING"}]}
        ],
    }
    assert stored["displayName"] == "Sales"


async def test_a_removed_line_clears_its_field_and_only_that(manager, path, stored, contexts):
    before = copy.deepcopy(contexts)
    await manager.pull_definition(path)
    replace_in_file(path, "description: Orders and revenue\n", "")
    await manager.apply_definition(path)
    assert "description" not in stored
    assert contexts == before


@pytest.mark.parametrize(("instance", "is_kept"), [("acme", True), ("other", False)])
async def test_looker_secrets_are_not_pulled_and_are_kept_only_for_the_same_instance(
    google, manager, path, stored, operator, instance, is_kept
):
    google.use_datasources(
        {"looker": {"exploreReferences": [EXPLORE], "credentials": STORED_SECRET}}
    )
    await manager.pull_definition(path)
    replace_in_file(path, "SELECT 1", "SELECT 2")
    replace_in_file(path, "acme.looker", f"{instance}.looker")
    await manager.apply_definition(path)
    await manager.publish_context()
    await manager.show_details()
    assert "hunter2" not in path.read_text() + operator.output
    assert ("hunter2" in json.dumps(stored["dataAnalyticsAgent"]["publishedContext"])) is is_kept
    assert ("credentials" in operator.prompts[0]) is not is_kept


@pytest.mark.parametrize(
    ("old", "new", "expected_text"),
    [
        ("glossaryTerms:", "glossaryTerm:", "write glossaryTerms"),
        ("      bq:", "      studio: {}\n      bq:", "exactly one of"),
        ("    userFunctions:", "userFunctions:", "check the indentation"),
        ("    options:", "    local: {title: x}\n    options:", "belongs at the top"),
        ("            datasetId: shop\n", "", "datasetId: this key is required"),
        ("LLM_SUGGESTED", "GUESSED", "write one of BIGQUERY_JOB_HISTORY"),
        ("9007199254740993", "10 GB", "digits only"),
        ("displayName: Shop", "displayName: " + "x" * 257, "256"),
        ("Average order value", "é" * 2501, "5,000 bytes"),
        ("paths: [id]", "paths: [id, day]", "same number of paths"),
        ("svg: {}", "svg: {}\n          noImage: {}", "either noImage or svg"),
        ("locations/global/keyRings", "locations/eu/keyRings", "the agent's location"),
        ("      bq:", "      looker: {credentials: {oauth: hunter2}}\n      bq:", "secret"),
    ],
    ids=lambda text: text[:20],
)
async def test_a_validation_error_reports_its_line_before_any_write(
    google, create_manager, path, old, new, expected_text
):
    path.write_text(EVERY_FIELD)
    replace_in_file(path, old, new)
    with pytest.raises(SettingsError, match=rf"line \d+: .*{expected_text}") as caught:
        await (await create_manager("shop")).apply_definition(path)
    assert "hunter2" not in str(caught.value)
    assert list_write_calls(google) == []


async def test_a_context_outside_its_wrapper_is_not_read_as_a_context_only_file(manager, path):
    path.write_text("stagingContext: {datasourceReferences: {studio: {}}}")
    with pytest.raises(SettingsError, match="dataAnalyticsAgent: this key is required"):
        await manager.apply_definition(path)


async def test_a_key_cannot_change_and_an_id_must_be_valid(google, manager, create_manager, path):
    path.write_text(EVERY_FIELD)
    with pytest.raises(SettingsError, match="keeps the key"):
        await manager.apply_definition(path)
    with pytest.raises(SettingsError, match="lower-case"):
        await (await create_manager("My_Shop")).apply_definition(path)
    assert list_write_calls(google) == []


@pytest.mark.parametrize(
    "command",
    [
        "pull_definition",
        "apply_definition",
        "publish_context",
        "restore_previous_context",
        "revoke_access",
        "delete_agent",
    ],
)
async def test_a_destructive_command_requires_confirmation(
    google, manager, path, contexts, operator, command
):
    await manager.pull_definition(path)
    replace_in_file(path, "SELECT 1", "SELECT 2")
    contexts["lastPublishedContext"] = copy.deepcopy(contexts["publishedContext"])
    contexts["publishedContext"]["systemInstruction"] = "Live"
    google.data_agents.write_policy(
        google.agent, {"bindings": [{"role": USER, "members": ["domain:a"]}]}
    )
    operator.answer = lambda: False
    arguments = {
        "pull_definition": [path],
        "apply_definition": [path],
        "revoke_access": [["domain:a"], None],
    }
    with pytest.raises(DeclinedError):
        await getattr(manager, command)(*arguments.get(command, []))
    assert list_write_calls(google) == []
    assert "SELECT 2" in path.read_text()


@pytest.mark.parametrize(
    ("fault", "expected_text"),
    [
        ("ignored", "description isn't stored as it was sent"),
        ("operation", "The key is disabled"),
        ("race", "changed the agent meanwhile"),
        ("patch", "roles/geminidataanalytics.dataAgentEditor"),
        ("operation permission", "--sync"),
    ],
)
async def test_an_unapplied_update_is_reported(
    google, manager, path, stored, operator, fault, expected_text
):
    await manager.pull_definition(path)
    replace_in_file(path, "Orders and revenue", "Orders")
    google.denied = {"patch": {"patch"}, "operation permission": {"operation"}}.get(fault, set())
    if fault == "ignored":
        google.data_agents.ignored_paths = {"description"}
    if fault == "operation":
        google.data_agents.operation_error = {"code": 9, "message": "The key is disabled"}
    if fault == "race":
        operator.answer = lambda: stored.update(displayName="Theirs") or True
    with pytest.raises(AgentError) as caught:
        await manager.apply_definition(path)
    assert expected_text in caught.value.text
    assert stored["description"] == "Orders and revenue"


async def test_sharing_preserves_conditions_and_concurrent_changes(google, manager, operator):
    agents = google.data_agents
    conditional = {"role": USER, "members": ["domain:a"], "condition": {"expression": "true"}}
    theirs = {"role": USER, "members": ["user:Bo@example.com"]}
    agents.write_policy(google.agent, {"version": 3, "bindings": [conditional]})
    races = [{"version": 3, "bindings": [conditional, theirs]}]
    agents.before_set_policy = lambda name: races and agents.write_policy(name, races.pop())
    await manager.grant_access(["group:sales@example.com"], None)
    both = {"role": USER, "members": ["user:Bo@example.com", "group:sales@example.com"]}
    assert agents.get_policy(google.agent)["bindings"] == [conditional, both]
    await manager.grant_access(["user:bo@example.com"], "editor")
    await manager.show_details()
    assert "user:bo@example.com: roles/geminidataanalytics.dataAgentEditor" in operator.lines[-1]
    await manager.revoke_access(["group:sales@example.com"], "owner")
    assert operator.prompts == []
    await manager.revoke_access(["user:bo@example.com", "group:sales@example.com"], None)
    assert agents.get_policy(google.agent)["bindings"] == [conditional]


async def test_sharing_rejects_an_untyped_member_and_confirms_public_access(
    google, manager, operator
):
    operator.answer = lambda: False
    with pytest.raises(SettingsError, match="user:ADDRESS"):
        await manager.grant_access(["bo@example.com"], None)
    with pytest.raises(SettingsError, match="no role"):
        await manager.grant_access(["user:bo@example.com"], "boss")
    with pytest.raises(DeclinedError):
        await manager.grant_access(["allUsers"], None)
    assert list_write_calls(google) == []


async def test_both_agent_lists_paginate(google, agent, manager, operator):
    agents, names = google.data_agents, [f"{google.parent}/dataAgents/a{n}" for n in range(4)]
    agents.stored |= {name: {"name": name} for name in names}
    agents.stored[names[0]]["deleteTime"] = "2027-01-01T00:00:00Z"
    agents.hidden, agents.max_page_size, agents.unreachable = {names[1]}, 2, ["eu"]
    assert [summary.title for summary in await agent.list_agents(agent.service_identity)] == [
        "Sales",
        "a2",
        "a3",
    ]
    titles = [summary.title for summary in await manager.list_all_agents()]
    assert titles == ["Sales", "a0 (deleted)", "a1", "a2", "a3"]
    assert "couldn't reach eu" in operator.output

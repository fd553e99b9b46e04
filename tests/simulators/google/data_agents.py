"""The eleven methods of the DataAgent resource, and their long-running operations."""

import base64
import copy
import re
import uuid
from datetime import UTC, datetime

from tests.simulators.google.schema import (
    VALID_ID,
    APIError,
    get_page_size,
    parse_body,
    strip_beta_fields,
)

WRITABLE = (
    "displayName",
    "description",
    "labels",
    "bigqueryAgentAnalyticsEnabled",
    "bigqueryAgentAnalyticsTable",
    "dataAnalyticsAgent.stagingContext",
    "dataAnalyticsAgent.publishedContext",
)
OUTPUT_ONLY = ("name", "createTime", "updateTime", "deleteTime", "purgeTime")
ROLE = re.compile(r"roles/geminidataanalytics\.dataAgent(User|Viewer|Editor|Owner)|projects/.+")
MEMBER = re.compile(r"(user|group|serviceAccount|domain|principal|principalSet):.+|all\w*Users")
TYPE = "type.googleapis.com/google.cloud.geminidataanalytics"


def format_now():
    return datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


class DataAgents:
    def __init__(self):
        self.stored = {}  # By name.
        self.policies = {}
        self.undocumented_fields = set()  # Undocumented fields that the service accepts.
        self.ignored_paths = set()  # Mask paths that are silently ignored.
        self.hidden = set()  # Agents that exist, and that the caller may not chat with.
        self.unreachable = []
        self.max_page_size = 100
        self.pending_polls = 1
        self.operation_error = None
        self.before_set_policy = lambda name: None
        self._operations = {}

    def list_methods(self):
        agent_path = "/dataAgents/{id:[^/:]+}"
        return [
            ("POST", "/dataAgents", "create", self._make_operation_handler(self._prepare_create)),
            (
                "POST",
                "/dataAgents:createSync",
                "createSync",
                self._make_sync_handler(self._prepare_create),
            ),
            ("GET", "/dataAgents", "list", self._list_agents),
            ("GET", "/dataAgents:listAccessible", "listAccessible", self._list_agents),
            ("GET", agent_path, "get", self._handle_get),
            ("PATCH", agent_path, "patch", self._make_operation_handler(self._prepare_update)),
            (
                "PATCH",
                agent_path + ":updateSync",
                "updateSync",
                self._make_sync_handler(self._prepare_update),
            ),
            ("DELETE", agent_path, "delete", self._make_operation_handler(self._prepare_delete)),
            (
                "DELETE",
                agent_path + ":deleteSync",
                "deleteSync",
                self._make_sync_handler(self._prepare_delete),
            ),
            ("POST", agent_path + ":getIamPolicy", "getIamPolicy", self._handle_get_policy),
            ("POST", agent_path + ":setIamPolicy", "setIamPolicy", self._handle_set_policy),
            ("GET", "/operations/{id}", "operation", self._poll_operation),
        ]

    def get_agent(self, name, include_deleted=False):
        if name not in self.stored or ("deleteTime" in self.stored[name] and not include_deleted):
            raise APIError(404, f"Resource '{name}' was not found")
        return self.stored[name]

    def get_policy(self, name):
        return self.policies.get(name, {"etag": "ACAB"})

    def write_policy(self, name, policy):
        self.policies[name] = {**policy, "etag": base64.b64encode(uuid.uuid4().bytes).decode()}

    def _get_requested_agent(self, call, include_deleted=False):
        return self.get_agent(
            f"{call.parent}/dataAgents/{call.request.match_info['id']}", include_deleted
        )

    def _filter_for_version(self, call, agent):
        return strip_beta_fields(agent, "DataAgent") if call.version == "v1" else agent

    def _make_sync_handler(self, prepare):
        async def handle_call(call):
            return self._filter_for_version(call, (await prepare(call))())

        return handle_call

    def _make_operation_handler(self, prepare):
        async def handle_call(call):
            name = f"{call.parent}/operations/operation-{uuid.uuid4().hex}"
            self._operations[name] = {"polls": self.pending_polls, "commit": await prepare(call)}
            return {"name": name}

        return handle_call

    async def _poll_operation(self, call):
        name = f"{call.parent}/operations/{call.request.match_info['id']}"
        if not (operation := self._operations.get(name)):
            raise APIError(404, f"Resource '{name}' was not found")
        operation["polls"] -= 1
        if operation["polls"] >= 0:
            return {"name": name}
        if self.operation_error:
            return {"name": name, "done": True, "error": self.operation_error}
        if "response" not in operation:
            agent = self._filter_for_version(call, operation["commit"]())
            empty = {"@type": "type.googleapis.com/google.protobuf.Empty"}
            typed = {"@type": f"{TYPE}.{call.version}.DataAgent", **agent}
            operation["response"] = typed if agent else empty
        return {"name": name, "done": True, "response": operation["response"]}

    async def _parse_agent(self, call):
        agent = await parse_body(call.request, "DataAgent", self.undocumented_fields)
        agent.get("dataAnalyticsAgent", {}).pop("lastPublishedContext", None)
        if len(agent.get("displayName", "")) > 256 or len(agent.get("description", "")) > 1024:
            raise APIError(400, "The display name or the description is too long.")
        key = rf"projects/[^/]+/locations/{call.parent.split('/')[3]}/keyRings/.+/cryptoKeys/.+"
        if "kmsKey" in agent and not re.fullmatch(key, agent["kmsKey"]):
            raise APIError(400, "The key must be in the same location as the agent.")
        return {name: value for name, value in agent.items() if name not in OUTPUT_ONLY}

    async def _prepare_create(self, call):
        requested_id = call.request.query.get("dataAgentId", f"agent-{uuid.uuid4()}")
        name, agent = f"{call.parent}/dataAgents/{requested_id}", await self._parse_agent(call)
        if not VALID_ID.fullmatch(requested_id):
            raise APIError(400, "Invalid data_agent_id.")
        if name in self.stored:
            raise APIError(409, f"Resource '{name}' already exists")

        def commit_create():
            self.stored[name] = {
                "name": name,
                **agent,
                "createTime": format_now(),
                "updateTime": format_now(),
            }
            return self.stored[name]

        return commit_create

    async def _prepare_update(self, call):
        agent, sent = self._get_requested_agent(call), await self._parse_agent(call)
        if not (mask := call.request.query.get("updateMask")):
            raise APIError(400, "update_mask must not be empty.")
        paths = re.sub(r"_(\w)", lambda match: match[1].upper(), mask).split(",")
        known = {
            *WRITABLE,
            *self.undocumented_fields,
            *(f"dataAnalyticsAgent.{n}" for n in self.undocumented_fields),
        }
        implied_paths = {p for p in known if mask == "*" or p.partition(".")[0] in paths}

        def commit_update():
            contexts = agent.setdefault("dataAnalyticsAgent", {})
            before = contexts.get("publishedContext")
            # An invalid path is silently ignored.
            for path in (implied_paths | (known & set(paths))) - self.ignored_paths:
                outer, _, name = path.rpartition(".")
                source, target = (sent.get(outer, {}), contexts) if outer else (sent, agent)
                target.pop(name, None)
                if name in source:
                    target[name] = copy.deepcopy(source[name])
                if name == "publishedContext" and before:
                    contexts["lastPublishedContext"] = before
            agent["updateTime"] = format_now()
            return agent

        return commit_update

    async def _prepare_delete(self, call):
        agent = self._get_requested_agent(call)

        def commit_delete():
            agent["deleteTime"] = agent["purgeTime"] = format_now()
            return {}

        return commit_delete

    async def _handle_get(self, call):
        return self._filter_for_version(call, self._get_requested_agent(call, include_deleted=True))

    async def _list_agents(self, call):
        query, is_accessible_only = call.request.query, call.method == "listAccessible"
        agents = [
            self._filter_for_version(call, agent)
            for name, agent in self.stored.items()
            if name.startswith(f"{call.parent}/")
            and ("deleteTime" not in agent or query.get("showDeleted") == "true")
            and not (is_accessible_only and name in self.hidden)
        ]
        start = int(query.get("pageToken") or 0)
        end = start + get_page_size(call.request, self.max_page_size)
        page = {
            "dataAgents": agents[start:end],
            "nextPageToken": end < len(agents) and str(end),
            "unreachable": self.unreachable,
        }
        return {name: value for name, value in page.items() if value}

    async def _handle_get_policy(self, call):
        options = (await parse_body(call.request, "GetPolicy")).get("options", {})
        policy = copy.deepcopy(self.get_policy(self._get_requested_agent(call)["name"]))
        for binding in policy.get("bindings", []):
            if options.get("requestedPolicyVersion") != 3 and binding.pop("condition", None):
                binding["role"] += "_withcond_0a1b2c"
                policy["version"] = 1
        return policy

    async def _handle_set_policy(self, call):
        name = self._get_requested_agent(call)["name"]
        policy = (await parse_body(call.request, "SetPolicy"))["policy"]
        self.before_set_policy(name)
        if "etag" not in policy:
            call.violations.append("setIamPolicy without an etag overwrites other people's changes")
        elif policy["etag"] != self.get_policy(name)["etag"]:
            raise APIError(409, "There were concurrent policy changes.", "ABORTED")
        for binding in policy.get("bindings", []):
            if not ROLE.fullmatch(binding["role"]):
                raise APIError(400, f"Role {binding['role']} is not supported for this resource.")
            if not all(map(MEMBER.fullmatch, binding["members"])):
                raise APIError(400, "A member is of an unknown type.")
            if "condition" in binding and policy.get("version") != 3:
                raise APIError(400, "A policy with conditions must have version 3.")
        self.write_policy(name, policy)
        return self.policies[name]

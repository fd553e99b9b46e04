"""Extracts, merges and compares the editable fields of DataAgent JSON."""

import json
from collections.abc import Iterator
from difflib import unified_diff
from typing import Any

from threadcite_adapters.agents.common.yaml_documents import to_yaml
from threadcite_adapters.agents.google.service import Json

CONTEXTS = "dataAnalyticsAgent"
STAGING, PUBLISHED, PREVIOUS = "stagingContext", "publishedContext", "lastPublishedContext"
OUTPUT_ONLY = ("name", "createTime", "updateTime", "deleteTime", "purgeTime")
# Other absent fields are preserved, because Google may set them.
_CLEARED_IF_ABSENT = (
    "displayName",
    "description",
    "labels",
    "bigqueryAgentAnalyticsEnabled",
    "bigqueryAgentAnalyticsTable",
)


def get_context(agent: Json, version: str) -> Json:
    return dict(agent.get(CONTEXTS, {}).get(version, {}))


def get_draft_context(agent: Json) -> Json:
    """The staging context, or the published one if there is none."""
    return get_context(agent, STAGING) or get_context(agent, PUBLISHED)


def extract_editable(agent: Json, staged: Json) -> Json:
    """The fields of an agent file: one context, without secrets or output-only fields."""
    others = agent.get(CONTEXTS, {}).items()
    contexts = {key: item for key, item in others if key not in (STAGING, PUBLISHED, PREVIOUS)}
    fields = {key: item for key, item in agent.items() if key not in (*OUTPUT_ONLY, CONTEXTS)}
    return strip_secrets({**fields, CONTEXTS: {STAGING: staged, **contexts}})


def merge_definition(current: Json, definition: Json, *, is_full_agent: bool) -> Json:
    """Apply `definition` to `current`. Unless `is_full_agent`, it contains only a context."""
    kept = {
        key: item
        for key, item in current.items()
        if not (is_full_agent and key in _CLEARED_IF_ABSENT)
    }
    return {**kept, **definition, CONTEXTS: {**current.get(CONTEXTS, {}), **definition[CONTEXTS]}}


def list_changed_paths(old: Json, new: Json) -> list[str]:
    """The update mask that turns `old` into `new`."""
    before, after = _index_by_path(normalize_resource(old)), _index_by_path(normalize_resource(new))
    return sorted(path for path in before | after if before.get(path) != after.get(path))


def _index_by_path(agent: Json) -> Json:
    nested = {f"{CONTEXTS}.{key}": item for key, item in agent.get(CONTEXTS, {}).items()}
    return {key: item for key, item in agent.items() if key != CONTEXTS} | nested


def format_diff(old: Json, new: Json, old_name: str, new_name: str) -> list[str]:
    """The lines of a unified diff, without secrets."""
    texts = (to_yaml(side) if side else "" for side in map(normalize_resource, (old, new)))
    before, after = (text.split("\n")[:-1] for text in texts)
    return list(unified_diff(before, after, old_name, new_name, lineterm=""))


def normalize_resource(value: Json) -> Json:
    return dict(_normalize_value(strip_secrets(value)))


def _normalize_value(value: Any) -> Any:
    """Match Google's output: empty fields are omitted, and a score is a 32-bit float."""
    if isinstance(value, list):
        return [_normalize_value(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields: Json = {}
    for key, item in sorted(value.items()):
        if key == "labels" and isinstance(item, dict):
            fields |= {key: dict(sorted(item.items()))} if item else {}
        elif key == "confidenceScore" and item:
            fields[key] = float(f"{float(item):.5g}")
        elif item or item == {}:  # An empty object can select a oneof, as in `svg: {}`.
            fields[key] = _normalize_value(item)
    return fields


def strip_secrets(value: Json) -> Json:
    def strip_object(found: Json) -> Json:
        return {key: item for key, item in found.items() if not _is_secret(key, item)}

    return dict(json.loads(json.dumps(value), object_hook=strip_object))


def find_secret_paths(
    value: Any, keys: tuple[str | int, ...] = ()
) -> Iterator[tuple[str | int, ...]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if _is_secret(key, item):
                yield (*keys, key)
            else:
                yield from find_secret_paths(item, (*keys, key))


def _is_secret(key: str | int, item: Any) -> bool:
    return key == "credentials" and isinstance(item, dict)  # A label of that name is text.


def copy_credentials(new: Json, old: Json) -> Json | None:
    """Copy Looker credentials from `old` to `new`, since agent files never contain them.

    None if `new` names a Looker instance that they were not stored for.
    """
    looker, before = (side.get("datasourceReferences", {}).get("looker") for side in (new, old))
    if not before or "credentials" not in before:
        return new
    if not looker or not _get_looker_instances(looker) <= _get_looker_instances(before):
        return None
    references = {"looker": {**looker, "credentials": before["credentials"]}}
    return {**new, "datasourceReferences": references}


def _get_looker_instances(looker: Json) -> set[str]:
    keys = ("lookerInstanceUri", "privateLookerInstanceInfo")
    explores = looker.get("exploreReferences", [])
    return {json.dumps([explore.get(key) for key in keys], sort_keys=True) for explore in explores}

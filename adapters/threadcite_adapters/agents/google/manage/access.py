"""Reads and edits an agent's IAM policy."""

import copy
import re
from collections.abc import Sequence

from threadcite_adapters.agents.google.service import Json
from threadcite_adapters.sdk.settings import SettingsError

_ROLES = ("user", "viewer", "editor", "owner")
_MEMBER = re.compile(
    r"(user|group|serviceAccount):[^@\s,]+@[^@\s,]+"
    r"|(domain|principal|principalSet|deleted):\S+|allUsers|allAuthenticatedUsers"
)


def resolve_role(role: str) -> str:
    if role.lower() in _ROLES:
        return f"roles/geminidataanalytics.dataAgent{role.title()}"
    if "roles/" not in role:
        raise SettingsError(f"There is no role {role}. Write {', '.join(_ROLES)} or roles/NAME.")
    return role


def validate_members(members: Sequence[str]) -> None:
    for member in members:
        if not _MEMBER.fullmatch(member):
            raise SettingsError(
                f"Say what {member} is: user:ADDRESS, group:ADDRESS, serviceAccount:ADDRESS "
                "or domain:NAME."
            )


def list_grants(policy: Json) -> list[str]:
    return [
        f"{member}: {binding['role']}{' (with a condition)' if 'condition' in binding else ''}"
        for binding in policy.get("bindings", [])
        for member in binding.get("members", [])
    ]


def grant_role(policy: Json, members: Sequence[str], role: str) -> Json:
    policy = copy.deepcopy(policy)
    bindings = policy.setdefault("bindings", [])
    binding = next((b for b in bindings if b["role"] == role and "condition" not in b), None)
    if binding is None:
        bindings.append(binding := {"role": role, "members": []})
    for member in members:
        if member.lower() not in map(str.lower, binding["members"]):
            binding["members"].append(member)
    return policy


def revoke_role(policy: Json, members: Sequence[str], role: str | None) -> Json:
    """If `role` is None, revoke every role."""
    revoked_members = {member.lower() for member in members}
    bindings = [
        {**binding, "members": [m for m in binding["members"] if m.lower() not in revoked_members]}
        if role in (None, binding["role"])
        else binding
        for binding in policy.get("bindings", [])
    ]
    return {**policy, "bindings": [binding for binding in bindings if binding["members"]]}

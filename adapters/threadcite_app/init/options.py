"""The command-line options of `init`."""

import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from threadcite_adapters.sdk.settings import SettingsError
from threadcite_app import registry


@dataclass(frozen=True)
class InitOptions:
    url_or_kind: str | None
    agent_name: str | None
    chats: list[str]
    allowed_ids: list[str]
    identity: str | None
    public_url: str | None
    assignments: list[str]  # Each is KEY=VALUE.

    def parse_assignments(self) -> dict[str, dict[str, Any]]:
        """Parse the `--set` values by table name. The general settings have the name ""."""
        tables: dict[str, dict[str, Any]] = {
            name: {} for name in ("", "agent", *registry.CHAT_MODULES)
        }
        for assignment in self.assignments:
            path, separator, value = assignment.partition("=")
            table, _, key = path.strip().rpartition(".")
            if not separator or table not in tables or key in ("", "kind", "allow"):
                forms = ", ".join(f"{name}.KEY=VALUE".lstrip(".") for name in tables)
                raise SettingsError(f"--set takes one of {forms}, for any KEY but kind and allow.")
            if key == "database" and re.search(r"://[^/]*:.*@|password=", value):
                raise SettingsError(
                    "database: put an address with a password in THREADCITE_DATABASE."
                )
            tables[table][key] = value
            with suppress(tomllib.TOMLDecodeError):  # Such as "[::1]:3978", which stays a string.
                if value.startswith(("[", "{")):
                    tables[table][key] = tomllib.loads(f"value = {value}")["value"]
        return tables

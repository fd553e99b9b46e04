"""Extracts settings from a Snowsight or API URL."""

import re
from urllib.parse import unquote, urlsplit

from threadcite_adapters.agents.cortex.identifiers import (
    DOMAIN,
    IDENTIFIER,
    SNOWSIGHT,
    quote_identifier,
)

_SNOWFLAKE_URL = re.compile(
    r"(?<![\w.@/-])(?:https://)?"
    r"((?:(?:app|ai)\.snowflake\.com|[\w.-]{1,200}\.snowflakecomputing\.com)"
    r"(?![\w.@-])[^\s<>|]*)",
    re.IGNORECASE,
)
_AGENT_PATH = re.compile(r"/databases?/([^/]+)/schemas?/([^/]+)/agents?/([^/:?#]+)")


def parse_agent_url(text: str) -> dict[str, str] | None:
    """`kind` and whichever of `host`, `id` and `snowsight` the URL contains."""
    url_match = _SNOWFLAKE_URL.search(text)
    if not url_match:
        return None
    parts = urlsplit(f"https://{url_match[1]}")
    hostname = parts.hostname or ""
    settings = {"kind": "cortex"}
    if hostname.endswith(DOMAIN):
        settings["host"] = f"https://{hostname.replace('_', '-')}"
    elif account := re.match(r"/([\w.-]+)/([\w-]+)", parts.path.lower()):
        first, second = account.groups()
        # An organization's name has only letters and digits. A region's has more.
        label = f"{first}-{second}" if first.isalnum() else f"{second}.{first}"
        settings["host"] = f"https://{label.removesuffix('.us-west-2').replace('_', '-')}{DOMAIN}"
        settings["snowsight"] = f"{SNOWSIGHT}/{first}/{second}"
    if agent := _AGENT_PATH.search(url_match[1]):
        names = map(unquote, agent.groups())
        settings["id"] = ".".join(
            n if re.fullmatch(IDENTIFIER, n) else quote_identifier(n) for n in names
        )
    return settings

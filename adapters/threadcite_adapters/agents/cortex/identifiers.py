"""Quotes and resolves Snowflake identifiers, and parses account hostnames."""

import re
from urllib.parse import urlsplit

DOMAIN = ".snowflakecomputing.com"
SNOWSIGHT = "https://app.snowflake.com"
IDENTIFIER = r'(?:[A-Za-z_][A-Za-z0-9_$]*|"(?:[^"\x00-\x1f]|"")+")'
QUALIFIED_NAME = re.compile(rf"({IDENTIFIER})\.({IDENTIFIER})\.({IDENTIFIER})")


def resolve_identifier(identifier: str) -> str:
    """The stored name for `identifier`: upper case unless it is quoted."""
    if identifier.startswith('"'):
        return identifier[1:-1].replace('""', '"')
    return identifier.upper()


def quote_identifier(name: str) -> str:
    """The identifier for a stored name."""
    if re.fullmatch(r"[A-Z_][A-Z0-9_$]*", name):
        return name
    return '"' + name.replace('"', '""') + '"'


def parse_account(host: str) -> str | None:
    """`ORG-ACCOUNT` or a locator. A host spells an account's underscores as hyphens."""
    hostname = urlsplit(host).hostname or ""
    if not hostname.endswith((DOMAIN, ".snowflakecomputing.cn")):
        return None
    organization, hyphen, account = hostname.split(".")[0].partition("-")
    return (organization + hyphen + account.replace("-", "_")).upper()


def derive_snowsight_url(host: str) -> str | None:
    """The account's Snowsight URL, or None if `host` does not determine it."""
    hostname = urlsplit(host).hostname or ""
    if not hostname.endswith(DOMAIN) or ".privatelink." in hostname:
        return None
    account, _, region = hostname.removesuffix(DOMAIN).partition(".")
    if region:
        return f"{SNOWSIGHT}/{region}/{account}"
    organization, _, name = account.partition("-")
    if name:
        return f"{SNOWSIGHT}/{organization}/{name.replace('-', '_')}"
    return f"{SNOWSIGHT}/us-west-2/{account}"  # Hostnames omit only this region.

"""Time zone lookup. Each function does blocking file I/O."""

from datetime import UTC, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones


def get_zone_or_utc(name: str) -> tzinfo:
    """A platform may know a zone that is newer than this machine's tables."""
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        return UTC


def find_zone_name(text: str) -> str | None:
    """The IANA name that `text` spells, ignoring case and spaces."""
    return _index_zones().get(text.strip().replace(" ", "_").casefold())


@cache
def _index_zones() -> dict[str, str]:
    # Users mean their local time by these, but the zones of these names have no daylight saving.
    return {name.casefold(): name for name in available_timezones() - {"EST", "MST"}}

"""Lenient readers for Snowflake's JSON, where most fields are optional or have two encodings."""

from typing import Any

from threadcite_adapters.http.client import parse_exact_json

Json = dict[str, Any]


def to_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def to_objects(value: Any) -> list[Json]:
    return [item for item in to_list(value) if isinstance(item, dict)]


def to_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def to_bool(value: Any) -> bool | None:
    """A boolean, which may come as a string. None if `value` is neither."""
    return {"true": True, "false": False}.get(str(value).lower())


def to_unsigned_int(value: Any) -> int | None:
    """A whole number, which may come as a string."""
    digits = str(value)
    return int(digits) if digits.isdecimal() and len(digits) <= 20 else None


def parse_embedded_json(value: Any) -> Json:
    """An object that may come as a string of JSON. Empty if it is neither."""
    try:
        return to_object(parse_exact_json(value) if isinstance(value, str) else value)
    except ValueError:
        return {}


def parse_content_items(content: Any) -> list[tuple[str, Json]]:
    """The type and fields of each item of a message. Some types nest their fields, some do not."""
    items = []
    for item in to_objects(content):
        kind = to_text(item.get("type"))
        body = to_object(item.get(kind)) or item
        items.append(("tool_result" if kind == "tool_results" else kind, body))
    return items

"""Decodes a ResultSet to columns and exact cells. Dates and times arrive as epoch offsets."""

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from typing import Any

from threadcite.report.model import Cell, Column, Result
from threadcite_adapters.agents.common import values
from threadcite_adapters.agents.cortex.wire import (
    Json,
    to_list,
    to_object,
    to_objects,
    to_text,
    to_unsigned_int,
)

MAX_ROWS = 1000
NANOS_PER_SECOND = 10**9

_FIXED_POINT_TYPES = {
    "fixed",
    "number",
    "numeric",
    "decimal",
    "int",
    "integer",
    "bigint",
    "smallint",
}
_FLOAT_TYPES = {"real", "float", "double"}
_INTEGER = re.compile(r"-?\d+")
_SECONDS = re.compile(r"(-?)(\d{1,21})(?:\.(\d{1,9}))?(?: (\d{1,4}))?")


def parse_result_set(result_set: Any) -> Result | None:
    """Up to `MAX_ROWS` rows, or None if the result set lacks its columns or its rows."""
    result_set = to_object(result_set)
    data = to_list(result_set.get("data"))
    total = get_row_count(result_set)
    if not get_row_type(result_set) or (total and not data):
        return None
    rows = decode_rows(result_set, data[:MAX_ROWS])
    if total is not None and total >= len(data):
        return Result(parse_columns(result_set), rows, total, len(rows) == total)
    return Result(parse_columns(result_set), rows, None, False if len(data) > MAX_ROWS else None)


def get_row_type(result_set: Json) -> list[Json]:
    return to_objects(to_object(result_set.get("resultSetMetaData")).get("rowType"))


def get_row_count(result_set: Json) -> int | None:
    return to_unsigned_int(to_object(result_set.get("resultSetMetaData")).get("numRows"))


def parse_columns(result_set: Json) -> list[Column]:
    sample = to_list(result_set.get("data"))[:MAX_ROWS]
    parsed_columns = []
    for index, column in enumerate(get_row_type(result_set)):
        name, kind = to_text(column.get("name")), _get_type_name(column)
        if kind in _FIXED_POINT_TYPES:
            # An agent's result set may leave out the scale, or give 0 for every column.
            cells = (cell for row in sample for cell in to_list(row)[index : index + 1])
            is_integral = all(cell is None or _INTEGER.fullmatch(str(cell)) for cell in cells)
            scale = to_unsigned_int(column.get("scale"))
            parsed_columns.append(
                Column(name, "integer" if is_integral and not scale else "decimal")
            )
        elif kind == "decfloat":
            parsed_columns.append(Column(name, "decimal"))
        else:
            parsed_columns.append(Column(name, "float" if kind in _FLOAT_TYPES else "text"))
    return parsed_columns


def decode_rows(result_set: Json, data: Sequence[Any]) -> list[list[Cell]]:
    """Decode the rows in `data`, padded or truncated to the column count."""
    decoders = [_DECODERS.get(_get_type_name(column)) for column in get_row_type(result_set)]
    padding = [None] * len(decoders)
    return [
        [
            _decode_cell(value, decoder)
            for decoder, value in zip(decoders, to_list(row) + padding, strict=False)
        ]
        for row in data
    ]


def _decode_cell(value: Any, decoder: Callable[[str], str | None] | None) -> Cell:
    """A value that does not match its type's format is returned unchanged."""
    text = values.to_cell(value)
    try:
        return (decoder and text and decoder(text)) or text
    except OverflowError:  # Outside the years 1 to 9999.
        return text


def _get_type_name(column: Json) -> str:
    return to_text(column.get("type")).lower().partition("(")[0].strip()


def _decode_date(value: str) -> str | None:
    days = re.fullmatch(r"-?\d{1,9}", value)
    return (date(1970, 1, 1) + timedelta(int(value))).isoformat() if days else None


def _parse_instant(value: str) -> tuple[int, int | None] | None:
    """Nanoseconds since 1970, and the zone's offset in minutes if there is one."""
    match = _SECONDS.fullmatch(value)
    if not match:
        return None
    sign, integer_part, fraction, zone = match.groups()
    if fraction is None and len(integer_part) > 15:  # Too long for seconds: whole nanoseconds.
        nanos = int(integer_part)
    else:
        nanos = int(integer_part) * NANOS_PER_SECOND + int((fraction or "").ljust(9, "0"))
    return -nanos if sign else nanos, None if zone is None else int(zone) - 1440


def _format_datetime(nanos: int) -> str:
    seconds, fraction = divmod(nanos, NANOS_PER_SECOND)
    moment = datetime(1970, 1, 1) + timedelta(seconds=seconds)
    return moment.isoformat(" ") + f".{fraction:09}".rstrip("0").rstrip(".")


def _decode_time(value: str) -> str | None:
    instant = _parse_instant(value)
    if not instant or not 0 <= instant[0] < 86400 * NANOS_PER_SECOND:
        return None
    return _format_datetime(instant[0]).partition(" ")[2]


def _decode_timestamp(value: str, default_offset: int | None = None) -> str | None:
    instant = _parse_instant(value)
    if not instant:
        return None
    nanos, offset = instant[0], default_offset if instant[1] is None else instant[1]
    if offset is None:
        return _format_datetime(nanos)
    hours, minutes = divmod(abs(offset), 60)
    zone = f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"
    return _format_datetime(nanos + offset * 60 * NANOS_PER_SECOND) + zone


def _decode_zoned_timestamp(value: str) -> str | None:
    return _decode_timestamp(value, default_offset=0)


_DECODERS: dict[str, Callable[[str], str | None]] = {
    "date": _decode_date,
    "time": _decode_time,
    "datetime": _decode_timestamp,
    "timestamp": _decode_timestamp,
    "timestamp_ntz": _decode_timestamp,
    "timestamp_ltz": _decode_zoned_timestamp,
    "timestamp_tz": _decode_zoned_timestamp,
}

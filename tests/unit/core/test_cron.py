from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from threadcite.features.schedules.cron import build_cron, compute_next_due, parse_time_of_day


def list_due_times(frequency, time, zone, start, count):
    due_at, due_times = datetime.fromisoformat(start).replace(tzinfo=ZoneInfo(zone)).timestamp(), []
    for _ in range(count):
        due_at = compute_next_due(build_cron(frequency, time), zone, due_at + 1)
        due_times.append(f"{datetime.fromtimestamp(due_at, ZoneInfo(zone)):%m-%d %H:%M}")
    return due_times


def test_nonexistent_dst_time_is_due_once():
    due_times = list_due_times("daily", "02:30", "Europe/Berlin", "2027-03-27", 3)
    assert due_times == ["03-27 02:30", "03-28 03:00", "03-29 02:30"]


def test_ambiguous_dst_time_is_due_once():
    due_times = list_due_times("daily", "01:30", "America/New_York", "2027-11-06", 3)
    assert due_times == ["11-06 01:30", "11-07 01:30", "11-08 01:30"]


def test_late_run_in_the_repeated_hour_is_not_due_again():
    zone = "America/New_York"
    repeated_hour_at = datetime(2027, 11, 7, 1, 10, fold=1, tzinfo=ZoneInfo(zone)).timestamp()
    assert compute_next_due("30 1 * * *", zone, repeated_hour_at) - repeated_hour_at > 86_000


@pytest.mark.parametrize(
    ("frequency", "expected_days"),
    [
        ("weekdays", ["01-29", "02-01"]),
        ("weekly-7", ["01-31", "02-07"]),
        ("monthly-15", ["02-15", "03-15"]),
        ("monthly-L", ["01-31", "02-28"]),
    ],
)
def test_due_days_of_each_frequency(frequency, expected_days):
    assert list_due_times(frequency, "09:05", "UTC", "2027-01-29", 2) == [
        f"{day} 09:05" for day in expected_days
    ]


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("9", "09:00"),
        (" 17.45 ", "17:45"),
        ("12am", "00:00"),
        ("12:30 P.M.", "12:30"),
        ("13pm", None),
        ("24:00", None),
        ("9:5", None),
    ],
)
def test_time_of_day_formats_are_parsed(text, time):
    assert parse_time_of_day(text) == time

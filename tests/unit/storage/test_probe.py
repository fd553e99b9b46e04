"""The write probe, and the state that the health route reads."""

import pytest
from sqlalchemy import func, select, text
from structlog.testing import capture_logs

from threadcite_storage import tables
from threadcite_storage.errors import StoreUnavailableError
from threadcite_storage.queries import expiring_tokens


def count_tokens(db):
    return db.scalar(select(func.count()).select_from(tables.expiring_tokens))


async def test_probe_commits_nothing(store):
    store.enable_write_probe()
    assert await store.run(count_tokens) == 0


async def test_single_failed_write_is_logged_once(url, store):
    def fail_write(db):
        full, read_only = "PRAGMA max_page_count = 1", "SET TRANSACTION READ ONLY"
        db.execute(text(full if url.startswith("sqlite") else read_only))
        expiring_tokens.put_token(db, "a", "", "x" * 100_000, 60)

    store.enable_write_probe()
    with capture_logs() as entries:
        with pytest.raises(StoreUnavailableError) as raised:
            await store.run(fail_write)
        assert not store.is_writable
        for _ in range(2):
            await store.run(count_tokens)
    assert store.is_writable
    assert [(entry["event"], entry["cause"]) for entry in entries] == [
        ("transaction failed", str(raised.value))
    ]

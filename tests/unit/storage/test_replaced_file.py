"""The SQLite file, or its WAL, changes under an open store."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from threadcite_storage.errors import StoreUnavailableError
from threadcite_storage.queries import expiring_tokens
from threadcite_storage.store import Store


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bot.db"


@pytest.fixture
async def store(path):
    async with Store.open(f"sqlite:///{path}") as store:
        await store.run(expiring_tokens.put_token, "old", "old", "x" * 20_000, 60)
        yield store


@pytest.fixture
async def backup(tmp_path):
    path = tmp_path / "backup.db"
    async with Store.open(f"sqlite:///{path}") as store:
        await store.run(expiring_tokens.put_token, "backup", "backup", "y" * 90_000, 60)
    return path


def read_user_keys(path):
    """Return the user keys that a new process would read from the files at `path`."""
    directory = path.with_name("snapshot")
    directory.mkdir()
    files = [file for file in (path, path.with_name(f"{path.name}-wal")) if file.exists()]
    # In a child process, because closing a file here would drop the store's POSIX locks.
    subprocess.run(["cp", *files, directory], check=True)
    with closing(sqlite3.connect(directory / path.name)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return sorted(
            user_key for (user_key,) in db.execute("SELECT user_key FROM expiring_tokens")
        )


@pytest.mark.parametrize("replace", [shutil.move, shutil.copyfile])
async def test_writes_go_to_the_file_that_replaced_the_database(store, path, backup, replace):
    replace(backup, path)
    await store.run(expiring_tokens.put_token, "new", "new", 1, 60)
    assert read_user_keys(path) == ["backup", "new"]


@pytest.mark.parametrize("replace", [shutil.move, shutil.copyfile])
async def test_old_wal_cannot_corrupt_the_new_file_after_a_crash(store, path, backup, replace):
    replace(backup, path)
    assert read_user_keys(path) == ["backup"]


async def test_wal_retained_by_a_reader_is_not_applied_to_the_new_file(store, path, backup):
    with closing(sqlite3.connect(path)) as reader:
        reader.executescript("BEGIN; SELECT * FROM expiring_tokens")
        await store.run(expiring_tokens.put_token, "late", "late", 1, 60)
        backup.replace(path)
        await store.run(expiring_tokens.put_token, "new", "new", 1, 60)
        assert read_user_keys(path) == ["backup", "new"]


async def test_commit_to_a_file_that_was_replaced_meanwhile_is_an_error(store, path, backup):
    def replace_during_write(db):
        expiring_tokens.put_token(db, "lost", "lost", 1, 60)
        backup.replace(path)

    with pytest.raises(StoreUnavailableError, match=r"bot\.db was replaced"):
        await store.run(replace_during_write)
    assert read_user_keys(path) == ["backup"]


async def test_writes_fail_until_a_moved_file_is_restored(store, path):
    moved = path.rename(path.with_name("moved.db"))
    with pytest.raises(StoreUnavailableError, match=r"bot\.db"):
        await store.run(expiring_tokens.put_token, "lost", "lost", 1, 60)
    assert not path.exists()
    moved.rename(path)
    await store.run(expiring_tokens.put_token, "new", "new", 1, 60)
    assert read_user_keys(path) == ["new", "old"]


@pytest.mark.parametrize("suffixes", [["-wal"], ["-shm"], ["-wal", "-shm"]])
async def test_deleting_the_wal_or_its_index_loses_nothing(store, path, suffixes):
    for suffix in suffixes:
        path.with_name(path.name + suffix).unlink()
    await store.run(expiring_tokens.put_token, "new", "new", 1, 60)
    assert all(path.with_name(path.name + suffix).exists() for suffix in suffixes)
    assert read_user_keys(path) == ["new", "old"]

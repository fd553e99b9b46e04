"""Detects changes to a SQLite database's files that were not made through SQLite."""

import os
from contextlib import suppress
from pathlib import Path


class FileReplacedError(OSError):
    """The connection's descriptors, or its page cache, no longer match the files at its path."""


class SqliteFiles:
    """The database, its WAL and the WAL's index, as one open connection found them.

    Only `stat` is used, because closing any descriptor of a file drops SQLite's POSIX locks on it.
    """

    def __init__(self, path: Path) -> None:
        self._database = path
        # SQLite keeps these beside a symbolic link's target.
        self._wal, self._index = (Path(f"{path.resolve()}-{suffix}") for suffix in ("wal", "shm"))
        self._inodes = {file: _get_inode(file) for file in (path, self._wal, self._index)}
        self.record_versions()

    @property
    def wal_is_empty(self) -> bool:
        return not _get_version(self._wal)[0]

    @property
    def database_is_replaced(self) -> bool:
        return self._is_replaced(self._database)

    def record_versions(self) -> None:
        self._wal_version = _get_version(self._wal)
        self._database_version = _get_version(self._database)

    def check_inodes(self) -> None:
        for file in self._inodes:
            if self._is_replaced(file):
                raise FileReplacedError(f"{file} was replaced, moved or deleted")

    def check_versions(self) -> None:
        """SQLite changes the database only by copying from the WAL. `cp` bypasses the WAL."""
        if (
            not self._wal_version[0]
            and _get_version(self._database) != self._database_version
            and _get_version(self._wal) == self._wal_version
        ):
            raise FileReplacedError(f"{self._database} was overwritten")

    def remove_wal(self) -> None:
        """Keeps a WAL that came with the new database, or that another process has made for it."""
        for file in (self._wal, self._index):
            if not self._is_replaced(file):
                with suppress(OSError):
                    file.unlink()

    def _is_replaced(self, file: Path) -> bool:
        return _get_inode(file) != self._inodes[file]


def _get_inode(file: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.stat(file)
        return status.st_dev, status.st_ino
    return None


def _get_version(file: Path) -> tuple[int, int]:
    """The size and modification time, or zeros for a missing file."""
    with suppress(OSError):
        status = os.stat(file)
        return status.st_size, status.st_mtime_ns
    return 0, 0

"""Resolves the `data` setting to files and table names."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from threadcite_adapters.agents.local.settings import DATA_FORMATS
from threadcite_adapters.sdk.settings import SettingsError

# Partition names: year=2025, part-00000-…, data_0, a hash, a number or date.
_PARTITION_NAME = re.compile(r".+=.*|part[-_.][0-9].*|(data|[0-9a-f]{32})?[-_0-9]+")
_EXTENSION = re.compile(r"(\.(snappy|gz|gzip|zstd|lz4|brotli))?\.parquet$", re.IGNORECASE)
# Files that hold no rows. Any other file may, so skipping it could make a total wrong.
_NOT_DATA = re.compile(
    r"(readme|licen[cs]e|notice|changelog)(\.txt)?|makefile|dockerfile|thumbs\.db"
    r"|threadcite\.db.*|.*\.(md|rst|pdf|html|docx?|png|jpe?g|svg"  # The bot's store, documents.
    r"|ya?ml|toml|ini|sql|py|ipynb|sh|log|lock|crc|md5|sha256"  # Settings, scripts, checksums.
    r"|tmp|part|partial|inprogress|crdownload)",  # Incomplete writes.
    re.IGNORECASE,
)


@dataclass(frozen=True)
class DataFiles:
    """A DuckDB file, or Parquet files by table. With neither, the sample."""

    database: Path | None = None
    parquet: dict[str, list[str]] = field(default_factory=dict)
    versions: tuple[tuple[int, int, int], ...] = ()  # Differs after any file is rewritten.


def find_data_files(paths: Sequence[Path], context_file: Path | None = None) -> DataFiles:
    """Raises `SettingsError` if a data file would be skipped. `context_file` is not one."""
    tables: dict[str, list[str]] = {}
    for path in (path.absolute() for path in paths):
        if not path.exists():
            raise SettingsError(f"data: {path} does not exist. Name {DATA_FORMATS}.")
        if path.is_file() and not _is_parquet(path):
            if len(paths) > 1:
                raise SettingsError(f"data: {path} is not a Parquet file. Name {DATA_FORMATS}.")
            return DataFiles(database=path, versions=(_read_version(path),))
        if not (files_by_entry := _find_tables(path, context_file)):
            raise SettingsError(f"data: {path} holds no .parquet file. Check the path.")
        for entry, files in files_by_entry.items():
            table = _get_table_name(entry)
            if table.lower() in map(str.lower, tables):
                raise SettingsError(f"data: two tables would be called {table}. Rename one file.")
            tables[table] = files
    versions = tuple(_read_version(Path(file)) for files in tables.values() for file in files)
    return DataFiles(parquet=tables, versions=versions)


def _read_version(path: Path) -> tuple[int, int, int]:
    with _translate_os_error(path):
        status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _find_tables(path: Path, context_file: Path | None) -> dict[Path, list[str]]:
    """Each entry of a directory is a table, unless all entries are partitions of one table."""
    if path.is_file():
        return {path: [str(path)]}
    files_by_entry = {
        entry: files
        for entry in _list_entries(path)
        if (files := _find_parquet_files(entry, path, context_file))
    }
    if files_by_entry and all(
        _PARTITION_NAME.fullmatch(_get_table_name(entry)) for entry in files_by_entry
    ):
        return {path.resolve(): [file for files in files_by_entry.values() for file in files]}
    return files_by_entry


def _find_parquet_files(path: Path, root: Path, context_file: Path | None) -> list[str]:
    if _is_parquet(path):
        return [str(path)]
    if not path.is_dir():
        if _is_possible_data_file(path) and not (
            context_file and path.resolve() == context_file.resolve()
        ):
            raise SettingsError(
                f"data: {path} is not a readable .parquet file, so its rows would be missing."
                " Convert it to Parquet, move it, or start its name with _ to exclude it."
            )
        return []
    files = []
    for entry in _list_entries(path):
        if not (entry.is_symlink() and entry.is_dir()):
            files += _find_parquet_files(entry, root, context_file)
        # A link within the data, such as `latest`, would have its rows counted twice.
        elif not any(entry.resolve().is_relative_to(each.resolve()) for each in (root, path)):
            raise SettingsError(
                f"data: {entry} links to a directory outside {root}, so its rows would be missing."
                " Move the files here, or start the link's name with _ to exclude it."
            )
    return files


def _is_possible_data_file(path: Path) -> bool:
    if _NOT_DATA.fullmatch(path.name):
        return False
    if path.suffix.lower() != ".txt" or not path.is_file():
        return True
    # A .txt file is notes, unless its first two lines have the same delimiter count.
    with _translate_os_error(path), path.open("rb") as file:
        first, second = file.readline(2**16), file.readline(2**16)
    return any(first.count(delimiter) == second.count(delimiter) > 0 for delimiter in b",;|\t")


@contextmanager
def _translate_os_error(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SettingsError(f"data: can't read {path}: {error.strerror}.") from None


def _list_entries(directory: Path) -> list[Path]:
    if (directory / "_delta_log").exists() or any(directory.glob("metadata/*.metadata.json")):
        raise SettingsError(
            f"data: {directory} is a Delta or Iceberg table, whose files also hold deleted and"
            " replaced rows. Export it as plain Parquet."
        )
    with _translate_os_error(directory):
        # Writers keep unfinished files and their own records under such names.
        return sorted(
            entry for entry in directory.iterdir() if not entry.name.startswith((".", "_"))
        )


def _get_table_name(path: Path) -> str:
    return _EXTENSION.sub("", path.name)


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet" and path.is_file()

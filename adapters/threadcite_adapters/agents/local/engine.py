"""A sandboxed DuckDB subprocess that exchanges JSON lines over stdin and stdout.

DuckDB's limits do not apply within one function call, such as `range(1e9)` as a list. A process
can always be limited and killed. This file runs as a script and imports nothing from
the package, so that it starts quickly.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
lazy import resource  # Windows has no such module.

import duckdb

Message = dict[str, Any]

BATCH_CHARACTERS = 2**17


class QueryRejectedError(Exception):
    """The arguments are the failure code and an optional value for its message."""


class Engine:
    def __init__(self, config: Message) -> None:
        self._config = config
        self._connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "allow_community_extensions": False,
                "allow_persistent_secrets": False,
                "python_enable_replacements": False,
                "temp_directory": "",
                "threads": 2,
                "memory_limit": f"{config['memory_mb']}MiB",
            }
        )
        self._catalog = self._load_tables().replace('"', '""')
        self._connection.execute(
            f"SET GLOBAL max_execution_time = {round(config['seconds'] * 1000)};"
            "SET enable_external_access = false; SET lock_configuration = true"
        )
        _limit_memory(config["process_mb"])

    def _load_tables(self) -> str:
        """Make the tables, and return the catalog that they are in."""
        connection, parquet = self._connection, self._config["parquet"]
        if database := self._config["database"]:
            path = database.replace("'", "''")  # ATTACH takes no parameter.
            connection.execute(f"ATTACH '{path}' (TYPE duckdb, READ_ONLY)")
            attached = "SELECT database_name FROM duckdb_databases() WHERE path IS NOT NULL"
            return str(connection.execute(attached).fetchall()[0][0])
        if parquet:
            for table, paths in parquet.items():
                is_partitioned = "=" in Path(paths[0]).parent.name
                files = connection.read_parquet(
                    paths, union_by_name=True, hive_partitioning=is_partitioned
                )
                files.create_view(table)
            readable = [path for paths in parquet.values() for path in paths]
            connection.execute("SET allowed_paths = $1", [readable])
        else:
            # In memory, so concurrent engines share no file.
            connection.execute(Path(self._config["script"]).read_text(encoding="utf-8"))
        return "memory"

    def run_query(self, sql: str, values: dict[str, str], limit: int) -> Iterator[Message]:
        """Batches of rows. The last message also has the columns."""
        "".join((sql, *values.values())).encode()  # DuckDB cannot take a lone surrogate.
        with self._connection.cursor() as cursor:
            cursor.execute(f'USE "{self._catalog}"; BEGIN TRANSACTION READ ONLY')
            self._require_one_select(cursor, sql)
            relation = cursor.sql(_strip_semicolons(sql), params=values)
            columns = [(n, t.id) for n, t in zip(relation.columns, relation.types, strict=True)]
            # DuckDB writes each value itself: no digit is lost, and no type needs a package.
            texts = relation.limit(limit + 1).project("CAST(COLUMNS(*) AS VARCHAR)")
            batch: list[Any] = []
            characters, sent_characters, is_complete = 0, 0, True
            for row_index, row in enumerate(texts.iter_rows(16)):
                characters += sum(len(cell or " ") for cell in row)
                if row_index == limit or characters > self._config["characters"]:
                    if not row_index:
                        raise QueryRejectedError("row")
                    is_complete = False
                    break
                batch.append(row)
                if characters - sent_characters > BATCH_CHARACTERS:
                    yield {"rows": batch}
                    batch, sent_characters = [], characters
        yield {"rows": batch, "columns": columns, "complete": is_complete}

    def _require_one_select(self, cursor: duckdb.DuckDBPyConnection, sql: str) -> None:
        if [statement.type.name for statement in cursor.extract_statements(sql)] != ["SELECT"]:
            raise QueryRejectedError("statement")
        tree = json.loads(cursor.execute("SELECT json_serialize_sql($1)", [sql]).fetchall()[0][0])
        if tree["error"]:
            raise QueryRejectedError("statement")
        for name in _iter_table_functions(tree):
            if name.lower() not in self._config["table_functions"]:
                raise QueryRejectedError("function", name)


def _iter_table_functions(tree: Any) -> Iterator[str]:
    nodes = [tree]
    while nodes:
        match node := nodes.pop():
            case list():
                nodes.extend(node)
            case dict():
                if node.get("type") == "TABLE_FUNCTION":
                    yield node["function"].get("function_name", "")
                nodes.extend(node.values())


def _strip_semicolons(sql: str) -> str:
    """The statement becomes a subquery, where a semicolon is a syntax error."""
    encoded = bytearray(sql.encode())
    for offset, _ in duckdb.tokenize(sql):
        if encoded[offset : offset + 1] == b";":
            encoded[offset] = ord(" ")
    return encoded.decode()


def _limit_memory(megabytes: int) -> None:
    """Allow `megabytes` more than is mapped now. Only Linux enforces RLIMIT_DATA."""
    if sys.platform == "linux":
        mapped = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        limit = mapped + megabytes * 2**20
        resource.setrlimit(resource.RLIMIT_DATA, (limit if hard < 0 else min(limit, hard), hard))


def _handle_request(engine: Engine, request: Message) -> Iterator[Message]:
    try:
        yield from engine.run_query(**request)
    except QueryRejectedError as rejection:
        yield {"failure": rejection.args}
    except duckdb.InterruptException:
        yield {"failure": ["time"]}
    except duckdb.OutOfMemoryException, MemoryError:
        yield {"failure": ["memory"]}
    except RecursionError:
        yield {"failure": ["depth"]}
    except UnicodeEncodeError:
        yield {"failure": ["text"]}
    except duckdb.Error as error:
        yield {"failure": ["sql", str(error)[:1000]]}


def main() -> None:
    """Serve requests until stdin is closed."""
    try:
        engine = Engine(json.loads(sys.stdin.readline()))
    except duckdb.Error as error:
        print(json.dumps({"failure": ["sql", str(error)]}), flush=True)
        return
    print("{}", flush=True)
    for line in sys.stdin:
        for reply in _handle_request(engine, json.loads(line)):
            print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()

import asyncio
import sys
from contextlib import asynccontextmanager

import duckdb
import psutil
import pytest
from pydantic import ValidationError

from tests.unit.agents.local.support import Conversation, build_settings, make_database, open_agent
from threadcite.protocols.agent import AgentError, AgentErrorKind
from threadcite_adapters.agents.local import database as database_module
from threadcite_adapters.agents.local.database import (
    ENGINE_SCRIPT,
    MAX_CONCURRENT_QUERIES,
    Database,
    QueryError,
)
from threadcite_adapters.agents.local.files import find_data_files
from threadcite_adapters.sdk.settings import SettingsError

ENDLESS_QUERY = "SELECT max(hash(range)) FROM range(1000000000000000)"


@asynccontextmanager
async def open_database(data, **keys):
    settings = build_settings(data=data, context="unused.yaml", **keys)
    database = Database(await asyncio.to_thread(find_data_files, settings.data), settings)
    try:
        yield database
    finally:
        await database.close()


@pytest.fixture
def parquet(tmp_path):
    directory = tmp_path / "tables"
    (directory / "visits" / "year=2025").mkdir(parents=True)
    duckdb.sql("SELECT 'North' AS region FROM range(4)").write_parquet(
        f"{directory}/orders.parquet"
    )
    for part in (1, 2):
        duckdb.sql(f"SELECT {part} AS n").write_parquet(
            f"{directory}/visits/year=2025/{part}.parquet"
        )
    return directory


@pytest.fixture(params=["shop", "parquet"])
def data(request):
    return request.getfixturevalue(request.param)


async def test_only_reading_the_tables_is_allowed(data, tmp_path):
    other = make_database(tmp_path / "other.duckdb")
    (tmp_path / "private.csv").write_text("word\nhidden\n")
    duckdb.sql("SELECT 1").write_parquet(f"{tmp_path}/private.parquet")
    refused = [
        "",
        "-- nothing",
        "SELECT 1; SELECT 2",
        "SELECT 1; DROP TABLE orders",
        "DELETE FROM orders",
        "DROP VIEW orders",
        "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
        "CREATE TEMP TABLE orders AS SELECT 1",
        "CREATE TEMP MACRO sum(x) AS 0",
        "SET enable_external_access = true",
        "PRAGMA version",
        "EXPLAIN ANALYZE DELETE FROM orders",
        "LOAD json",
        f"ATTACH '{other}'",
        f"COPY orders TO '{tmp_path}/out.csv'",
        f"FROM '{tmp_path}/private.csv'",
        f"FROM '{tmp_path}/private.parquet'",
        f"FROM read_text('{tmp_path}/private.csv')",
        f"FROM glob('{tmp_path}/*')",
        f"DESCRIBE FROM read_csv('{tmp_path}/private.csv')",
        "FROM query('SELECT 1')",
        "FROM enable_logging()",
        "SELECT (SELECT count(*) FROM system.main.ENABLE_LOGGING())",
        "WITH x AS (FROM enable_logging()) FROM x",
        "SUMMARIZE FROM enable_logging()",
        "SELECT 1 " + " " * 50_000,
        # Too deep to inspect. Later Pythons can go deeper, and there DuckDB's own limit applies.
        "SELECT " + "+".join(["1"] * (900 if sys.version_info < (3, 12) else 9000)),
        "SELECT '\ud800'",
    ]
    async with open_database(data) as database:
        for sql in refused:
            with pytest.raises(QueryError):
                await database.run_query(sql)
                pytest.fail(f"ran: {sql[:80]}")
        assert (await database.run_query("SELECT count(*) FROM orders")).rows == [("4",)]
        switches = "enable_external_access", "lock_configuration", "enable_logging"
        state = await database.run_query(
            f"SELECT {', '.join(f'current_setting({s!r})' for s in switches)}"
        )
    assert state.rows[0][:2] == ("false", "true")
    assert state.rows[0][2] in ("false", "0")
    assert not (tmp_path / "out.csv").exists()


async def test_trailing_semicolons_and_comments_are_accepted(shop):
    async with open_database(shop) as database:
        for sql in ["SELECT len('éé;;'); -- done", "SELECT 4 -- done", " (SELECT 4);;"]:
            assert (await database.run_query(sql)).rows == [("4",)]


async def test_values_are_exact_text_of_every_type(shop):
    cases = [
        (wide := "12345678901234567890.123456789012345670", "decimal", wide),
        (str(2**127 - 1), "integer", str(2**127 - 1)),
        ("18446744073709551615::UBIGINT", "integer", "18446744073709551615"),
        ("0.1::FLOAT", "float", "0.1"),
        ("'nan'::DOUBLE", "float", "nan"),
        ("NULL::INTEGER", "integer", None),
        ("''", "text", ""),
        ("true", "text", "true"),
        ("DATE 'infinity'", "text", "infinity"),
        ("TIMESTAMP_NS '2025-01-02 03:04:05.123456789'", "text", "2025-01-02 03:04:05.123456789"),
        ("TIMETZ '03:04:05+02'", "text", "03:04:05+02"),
        ("INTERVAL 14 MONTH", "text", "1 year 2 months"),
        ("[1.10, NULL]", "text", "[1.10, NULL]"),
        ("'\\xFF'::BLOB", "text", "\\xFF"),
    ]
    select = ", ".join(f"{expression} AS x" for expression, _, _ in cases)
    async with open_database(shop) as database:
        result = await database.run_query(f"SELECT {select}")
        zoned = await database.run_query("SELECT TIMESTAMPTZ '2025-06-15 12:00:00+00'")
    assert [(c.name, c.kind) for c in result.columns] == [("x", kind) for _, kind, _ in cases]
    assert result.rows == [tuple(text for _, _, text in cases)]
    assert zoned.rows[0][0].startswith("2025-06-1")


async def test_rows_are_capped_and_keep_their_order(shop):
    async with open_database(shop, max_rows=3) as database:
        exact = await database.run_query("FROM range(3)")
        endless = await database.run_query("FROM range(1000000000000)")
        ordered = await database.run_query("FROM range(300000) ORDER BY 1 DESC")
    assert (exact.total, exact.complete) == (3, True)
    assert (len(endless.rows), endless.total, endless.complete) == (3, None, False)
    assert ordered.rows == [("299999",), ("299998",), ("299997",)]


async def test_memory_is_capped(shop):
    async with open_database(shop, memory_mb=64) as database:
        with pytest.raises(QueryError, match="64 MB"):
            await database.run_query("SELECT len(list(range)) FROM range(1000000000)")


async def test_the_size_of_a_result_is_capped(shop):
    async with open_database(shop) as database:
        wide = await database.run_query("SELECT repeat('x', 12000000) FROM range(3)")
        with pytest.raises(QueryError, match="too large"):
            await database.run_query("SELECT repeat('x', 34000000)")
    assert (len(wide.rows), wide.complete) == (2, False)


async def test_time_is_capped(shop):
    async with open_database(shop, query_seconds=0.1) as database:
        for sql in (
            ENDLESS_QUERY,
            "SELECT sleep_ms(600000)",
        ):  # DuckDB itself stops only the first.
            with pytest.raises(QueryError, match=r"stopped after 0\.1 seconds"):
                await database.run_query(sql)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's memory")
async def test_memory_is_capped_inside_one_function_call(shop):
    async with open_database(shop, memory_mb=64) as database:
        with pytest.raises(QueryError, match="memory"):
            await database.run_query("SELECT strlen(repeat('x', 500000000))")
        assert (await database.run_query("SELECT 1")).rows == [("1",)]


def list_engine_processes():
    return [child for child in psutil.Process().children() if str(ENGINE_SCRIPT) in child.cmdline()]


async def test_cancelling_stops_running_and_waiting_queries(shop, monkeypatch):
    send, sent = database_module._send_message, asyncio.Queue()
    monkeypatch.setattr(
        database_module, "_send_message", lambda *a: send(*a) or sent.put_nowait(a[1])
    )
    async with open_database(shop, query_seconds=100) as database:
        tasks = [
            asyncio.create_task(database.run_query(ENDLESS_QUERY))
            for _ in range(MAX_CONCURRENT_QUERIES + 2)
        ]
        running = 0
        while running < MAX_CONCURRENT_QUERIES:
            running += "sql" in await sent.get()
        assert len(await asyncio.to_thread(list_engine_processes)) == MAX_CONCURRENT_QUERIES
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        assert await asyncio.to_thread(list_engine_processes) == []
        assert (await database.run_query("SELECT 1")).rows == [("1",)]
    assert all(task.cancelled() for task in tasks)
    assert await asyncio.to_thread(list_engine_processes) == []


async def test_a_directory_of_parquet_files_is_a_set_of_tables(parquet):
    async with open_database(parquet) as database:
        result = await database.run_query("SELECT year, sum(n) FROM visits GROUP BY 1")
    assert result.rows == [("2025", "3")]


def create_empty_files(directory, names):
    for name in names.split():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()
    return directory


@pytest.mark.parametrize(
    ("names", "tables"),
    [
        ("part-00000-ab.snappy.parquet part-00001-ab.snappy.parquet _SUCCESS", {"sales": 2}),
        ("year=2024/data_0.parquet year=2025/data_0.parquet", {"sales": 2}),
        ("data_0_0_0.parquet data_0_1_0.parquet _temporary/data_0_2_0.parquet", {"sales": 2}),
        ("2025-01-01.parquet 2025-01-02.parquet", {"sales": 2}),
        ("20250101_a.parquet 20250101_b.zstd.parquet", {"20250101_a": 1, "20250101_b": 1}),
    ],
)
def test_partitions_form_one_table(tmp_path, names, tables):
    found = find_data_files([create_empty_files(tmp_path / "sales", names)]).parquet
    assert {table: len(files) for table, files in found.items()} == tables


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json"])
def test_delta_and_iceberg_tables_are_rejected(tmp_path, log):
    for path in (create_empty_files(tmp_path / "sales", f"part-0.parquet {log}"), tmp_path):
        with pytest.raises(SettingsError, match="Export it as plain Parquet"):
            find_data_files([path])


async def test_a_context_without_prepared_questions_is_rejected(shop, tmp_path):
    (tmp_path / "context.yaml").write_text("systemInstruction: Be brief.")
    with pytest.raises(SettingsError, match="no prepared question"):
        async with open_agent(data=shop, context=tmp_path / "context.yaml"):
            pass


async def test_two_agents_can_read_one_file(shop):
    async with open_database(shop) as first, open_database(shop, memory_mb=100) as second:
        for database in (first, second):
            assert (await database.run_query("SELECT count(*) FROM orders")).rows == [("4",)]


def test_bad_data_settings_name_the_fix(tmp_path, parquet, shop):
    for paths, fix in [
        ([tmp_path / "missing.duckdb"], "does not exist"),
        ([shop.parent], r"shop\.duckdb is not a readable \.parquet file"),
        ([create_empty_files(tmp_path / "empty", "_SUCCESS")], r"no \.parquet file"),
        ([shop, parquet], "one DuckDB file"),
        ([parquet, parquet / "orders.parquet"], "two tables would be called orders"),
    ]:
        with pytest.raises(SettingsError, match=fix):
            find_data_files(paths)


@pytest.mark.parametrize("name", ["notes.duckdb", "notes.parquet"])
async def test_an_invalid_data_file_reports_a_fatal_error(tmp_path, name):
    (tmp_path / name).write_text("not a database")
    (tmp_path / "context.yaml").write_text(
        "exampleQueries: [{naturalLanguageQuestion: Hello, sqlQuery: SELECT 1}]"
    )
    async with open_agent(data=tmp_path / name, context=tmp_path / "context.yaml") as agent:
        with pytest.raises(AgentError) as raised:
            await Conversation(agent).ask_question("Hello")
        check_results = [check_result async for check_result in agent.run_checks()]
    assert raised.value.kind is AgentErrorKind.FATAL
    assert "couldn't open the data" in raised.value.text
    assert [(check_result.subject, check_result.is_ok) for check_result in check_results] == [
        ("data", False)
    ]


@pytest.mark.parametrize(
    ("keys", "fix"),
    [
        ({"identity": "user"}, "no sign-in"),
        ({"model": "m"}, "both model_url and model"),
        ({"data": "shop.duckdb"}, "set context"),
        ({"data": [], "context": "c.yaml"}, "at least 1"),
    ],
)
def test_inconsistent_settings_are_rejected(keys, fix):
    with pytest.raises(ValidationError, match=fix):
        build_settings(**keys)

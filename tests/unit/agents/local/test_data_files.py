"""No data file is skipped, and no setting discloses a password."""

import re

import duckdb
import pytest
from pydantic import ValidationError

from tests.unit.agents.local.support import (
    Conversation,
    build_settings,
    get_rows,
    make_database,
    open_agent,
)
from threadcite.protocols.agent import AgentError
from threadcite_adapters.agents.local.files import find_data_files
from threadcite_adapters.sdk.settings import SettingsError

CONTEXT = """\
exampleQueries:
  - {naturalLanguageQuestion: Total, sqlQuery: SELECT sum(amount) FROM sales}
  - naturalLanguageQuestion: Total in @month
    sqlQuery: SELECT sum(amount) FROM sales WHERE month = @month
local:
  parameters:
    month: {choices: SELECT month FROM sales}
"""


def write_month(directory, month, amount):
    with duckdb.connect() as connection:
        relation = connection.sql(f"SELECT '{month}' AS month, {amount} AS amount")
        relation.write_parquet(f"{directory}/{month}.parquet")


@pytest.fixture
def sales(tmp_path):
    directory = tmp_path / "data" / "sales"
    directory.mkdir(parents=True)
    write_month(directory, "jan", 100)
    return directory


@pytest.fixture
def context(tmp_path):
    (tmp_path / "context.yaml").write_text(CONTEXT)
    return tmp_path / "context.yaml"


@pytest.mark.parametrize(
    "name",
    ["feb.csv", "feb.CSV.gz", "feb.xlsx", "feb.pq", "feb.txt", "000000_0", "../returns.json"],
)
def test_a_data_file_in_another_format_is_an_error_that_names_it(sales, name):
    (sales / name).write_text("month\tamount\nfeb\t200\n")
    with pytest.raises(SettingsError, match=f"{re.escape(name.removeprefix('../'))} .*Parquet"):
        find_data_files([sales.parent])


@pytest.mark.parametrize("target", ["archive", "missing.parquet"])
def test_a_symlink_that_would_not_be_read_is_an_error(sales, tmp_path, target):
    (tmp_path / "archive").mkdir()
    write_month(tmp_path / "archive", "dec", 50)
    (sales / "older").symlink_to(tmp_path / target)
    with pytest.raises(SettingsError, match="older"):
        find_data_files([sales.parent])


async def test_files_that_hold_no_data_and_internal_symlinks_are_ignored(sales):
    for name in ("README", "notes.txt", "load.sql", "_SUCCESS", "feb.parquet.tmp"):
        (sales / name).write_text("Exported monthly, by a cron job.\nAmounts are in euros.\n")
    (sales / "old").mkdir()
    write_month(sales / "old", "dec", 50)
    (sales / "latest").symlink_to(sales / "old")
    context = sales.parent / "context.json"
    context.write_text(CONTEXT)
    async with open_agent(data=sales.parent, context=context) as agent:
        assert get_rows(await Conversation(agent).ask_question("Total")) == [("150",)]


async def test_added_and_removed_files_count_at_the_next_question(sales, context):
    async with open_agent(data=sales.parent, context=context) as agent:
        ask = Conversation(agent).ask_question
        assert get_rows(await ask("Total")) == [("100",)]
        write_month(sales, "mar", 400)
        assert get_rows(await ask("Total")) == [("500",)]
        assert get_rows(await ask("Total in mar")) == [("400",)]
        (sales / "feb.csv").write_text("feb,200")
        with pytest.raises(AgentError) as raised:
            await ask("Total")
        assert "feb.csv" in raised.value.text
        assert [check_result.is_ok async for check_result in agent.run_checks()] == [False]
        (sales / "feb.csv").unlink()
        (sales / "jan.parquet").unlink()
        assert get_rows(await ask("Total")) == [("400",)]


async def test_a_replaced_database_counts_at_the_next_question(tmp_path, context):
    sql = "CREATE TABLE sales AS SELECT 'jan' AS month, {} AS amount"
    path = make_database(tmp_path / "shop.duckdb", sql.format(100))
    async with open_agent(data=path, context=context) as agent:
        assert get_rows(await Conversation(agent).ask_question("Total")) == [("100",)]
        make_database(tmp_path / "next.duckdb", sql.format(200)).replace(path)
        assert get_rows(await Conversation(agent).ask_question("Total")) == [("200",)]


@pytest.mark.parametrize("key", ["data", "context", "model"])
@pytest.mark.parametrize(
    "value",
    [
        "postgresql://me:hunter2@host/db",
        "jdbc:mysql://host/db?user=me&password=hunter2",
        "https://host/sales.parquet?sig=hunter2",
        "host=db user=me password=hunter2",
        "md:shop?motherduck_token=hunter2",
        "me:hunter2@tcp(host)/db",
    ],
)
def test_a_connection_string_is_refused_without_quoting_it(key, value):
    keys = {"context": "c.yaml", "model": "m", "model_url": "https://example.com", key: value}
    with pytest.raises(ValidationError, match=key) as raised:
        build_settings(**keys)
    assert "hunter2" not in str(raised.value)
    assert ("DuckDB file" in str(raised.value)) == (key == "data")


@pytest.mark.parametrize("url", ["https://:hunter2@host/v1", "https://me:1/hunter2@host/v1"])
def test_a_model_url_with_a_password_is_refused(url):
    with pytest.raises(ValidationError, match="password") as raised:
        build_settings(model="m", model_url=url)
    assert "hunter2" not in str(raised.value)


def test_paths_and_model_names_may_hold_colons_and_at_signs():
    paths = ["C:/Users/me@corp/year=2025", "sales 09:30.parquet"]
    settings = build_settings(data=paths, model="llama3:8b@q4", model_url="https://example.com")
    assert (list(map(str, settings.data)), settings.model) == (paths, "llama3:8b@q4")

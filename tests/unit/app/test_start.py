"""Start-up: global options, closed streams and lazy imports."""

import subprocess
from importlib.metadata import version

import pytest

from tests.support.commands import invoke_cli
from tests.support.deployment import THREADCITE


def test_version_and_short_help_flags(tmp_path):
    assert invoke_cli(tmp_path, "--version") == (0, f"threadcite {version('threadcite')}\n", "")
    assert invoke_cli(tmp_path, "agents", "list", "-h") == invoke_cli(
        tmp_path, "agents", "list", "--help"
    )


@pytest.mark.parametrize("closed", ["<&-", "<&- >&- 2>&-"])
def test_a_command_works_with_its_standard_streams_closed(tmp_path, closed):
    line = f'exec "$0" init local --allow everyone {closed}'
    result = subprocess.run(["/bin/sh", "-c", line, THREADCITE], cwd=tmp_path, env={})
    assert result.returncode == 0
    assert "[agents.local]" in (tmp_path / "threadcite.toml").read_text()


def test_help_imports_no_library_that_only_a_command_needs():
    environment = {"PYTHONPROFILEIMPORTTIME": "1"}
    result = subprocess.run([THREADCITE, "--help"], env=environment, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"aiohttp", "asyncio", "cryptography", "pydantic", "sqlalchemy"}

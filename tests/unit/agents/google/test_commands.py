"""The `threadcite agents` commands, run through the CLI."""

import asyncio
import json
import re
import sys
from pathlib import Path

import pytest
import tomli_w

PAGE = (Path(__file__).parents[4] / "docs/google-agents.md").read_text()
# One process for many commands, since each start costs most of a second.
RUNNER = """
import json, sys
from typer.testing import CliRunner
from threadcite_app.cli.agents import app

results = []
for arguments, stdin in json.loads(sys.argv[1]):
    result = CliRunner().invoke(app, arguments, input=stdin, catch_exceptions=False)
    results.append((result.exit_code, result.output))
print(json.dumps(results))
"""


@pytest.fixture
def run_commands(google, tmp_path):
    """Runs command lines, with stdin after a `<`. Returns each exit status and output."""
    table = google.get_settings() | {"allow": ["everyone"]}
    agents = {
        "keyless": table | {"access_token_env": "ABSENT"},
        "marketing": table,
        "sample": {"kind": "local", "allow": ["everyone"]},
    }
    (tmp_path / "threadcite.toml").write_text(tomli_w.dumps({"agents": agents}))

    async def run_commands(*lines):
        plan = [(line.partition("<")[0].split(), line.partition("<")[2]) for line in lines]
        arguments = (sys.executable, "-c", RUNNER, json.dumps(plan))
        process = await asyncio.create_subprocess_exec(
            *arguments, cwd=tmp_path, env=google.get_secrets(), stdout=asyncio.subprocess.PIPE
        )
        return json.loads((await process.communicate())[0])

    return run_commands


async def test_the_documented_commands_and_file_work(google, run_commands, tmp_path):
    lines = re.findall(r"^threadcite agents (.*)", PAGE, re.MULTILINE)
    (tmp_path / "edited.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    lines.insert(lines.index("publish marketing"), "diff marketing edited.yaml")
    lines.insert(lines.index("publish marketing"), "apply marketing edited.yaml --sync")
    results = dict(zip(lines, await run_commands(*(f"{line} <y" for line in lines)), strict=True))

    failed = {line: status for line, (status, _) in results.items() if status}
    assert failed == {"list": 2, "diff marketing edited.yaml": 1}
    listed = results["list"][1]
    assert "Set ABSENT" in listed
    assert f"marketing (google):\n  {google.agent}  Sales\nsample (local):\n  sample" in listed
    assert google.starters[0] in (tmp_path / "agents/marketing.yaml").read_text()
    assert results["apply marketing"][1] == "Nothing to change.\n"
    assert "+displayName: Marketing" in results["diff marketing edited.yaml"][1]
    assert "Staging: bq (differs from published)" in results["show marketing"][1]
    counts = [google.calls[name] for name in ("updateSync", "patch", "setIamPolicy", "delete")]
    assert counts == [1, 2, 2, 1]


async def test_error_advice_is_addressed_to_the_operator(google, run_commands):
    google.fault = lambda call: 404
    for status, output in await run_commands("show marketing", "list marketing"):
        assert (status, "Check its id." in output, "operator" in output) == (1, True, False)


async def test_rejected_commands_change_nothing_and_report_the_reason(google, run_commands):
    google.data_agents.stored[google.agent]["description"] = "\x1b]0;title\x07"
    expected = {
        "delete marketing <n": (1, "Nothing was changed"),
        "delete marketing": (1, "--yes"),
        "apply marketing": (2, "agents/marketing.yaml"),
        "rollback marketing --yes": (1, "nothing to go back to"),
        "publish sample": (2, "only `list` and `show`"),
        "show sample": (0, "Id: sample"),
        "show nobody": (2, "keyless, marketing, sample"),
        "show marketing": (0, "Sales\n\ufffd]0;title\ufffd"),
        "delete marketing --yes --sync": (0, "Deleted"),
        "list marketing --all": (0, "Sales (deleted)"),
    }
    results = await run_commands(*expected)
    for (line, (status, expected_text)), (actual_status, output) in zip(
        expected.items(), results, strict=True
    ):
        assert (actual_status, expected_text in output) == (status, True), f"{line}: {output}"
    assert (google.calls["delete"], google.calls["deleteSync"]) == (0, 1)

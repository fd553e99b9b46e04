import pytest

from tests.support.commands import invoke_cli_async
from tests.support.deployment import Deployment


@pytest.fixture
async def deployment(tmp_path):
    async with Deployment(tmp_path) as deployment:
        yield deployment
    assert [violation for chat in deployment.chats for violation in chat.violations] == []


@pytest.fixture
def run_cli(deployment):
    """Run a command with the deployment's current settings, and assert it prints no secret."""

    async def run_cli(*arguments, **options):
        deployment.write_settings()
        result = await invoke_cli_async(
            deployment.directory, *arguments, env=deployment.secrets, **options
        )
        assert [
            name for name, s in deployment.secrets.items() if s in result.stdout + result.stderr
        ] == []
        return result

    return run_cli

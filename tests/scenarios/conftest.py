import os

import pytest

from tests.support.deployment import POSTGRES_VARIABLE, Deployment


@pytest.fixture
async def deployment(tmp_path):
    async with Deployment(tmp_path) as deployment:
        yield deployment
    assert [violation for chat in deployment.chats for violation in chat.violations] == []


@pytest.fixture(params=["slack", "teams"])
async def chat(request, deployment):
    return await deployment.add_chat(request.param)


@pytest.fixture(params=["slack", "teams", "web"])
async def any_chat(request, deployment):
    return await deployment.add_chat(request.param)


@pytest.fixture
def without_progress(deployment):
    deployment.settings["progress"] = False  # Fewer rate-limited writes.


@pytest.fixture
async def postgres(deployment):
    if POSTGRES_VARIABLE not in os.environ:
        pytest.skip(f"set {POSTGRES_VARIABLE} to test on PostgreSQL")
    await deployment.use_postgres()


@pytest.fixture(params=["sqlite", "postgres"])
def each_database(request):
    if request.param == "postgres":
        request.getfixturevalue("postgres")

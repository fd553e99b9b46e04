import os

import pytest

from tests.support.deployment import POSTGRES_VARIABLE, Deployment
from threadcite_storage.store import Store


@pytest.fixture(params=["sqlite", "postgres"])
async def url(request, tmp_path):
    """An empty database."""
    async with Deployment(tmp_path) as deployment:
        if request.param == "postgres":
            if POSTGRES_VARIABLE not in os.environ:
                pytest.skip(f"set {POSTGRES_VARIABLE} to test on PostgreSQL")
            await deployment.use_postgres()
        yield deployment.settings["database"]


@pytest.fixture
async def store(url):
    async with Store.open(url) as store:
        yield store

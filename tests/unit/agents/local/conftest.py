import pytest

from tests.unit.agents.local.support import make_database


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    return make_database(tmp_path_factory.mktemp("data") / "it's a shop.duckdb")

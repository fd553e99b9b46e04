import asyncio
import json
from contextlib import asynccontextmanager

import duckdb

from threadcite.protocols.agent import Finished
from threadcite.report.model import Prose
from threadcite_adapters.agents import local
from threadcite_adapters.sdk.settings import Secrets

SHOP_SQL = """
CREATE TABLE orders (region VARCHAR, amount DECIMAL(12, 2), day DATE);
INSERT INTO orders VALUES
    ('North', 1200.50, '2025-01-01'), ('North', -5.00, '2025-01-02'), ('South', 5.00, '2025-01-02'),
    ('O''Hare & Co.', 0.50, '2025-01-03');
"""


def build_settings(**keys):
    return local.Settings(kind="local", allow=["everyone"], **keys)


def make_database(path, sql=SHOP_SQL):
    with duckdb.connect(path, config={"threads": 1}) as connection:
        connection.execute(sql)
    return path


@asynccontextmanager
async def open_agent(secrets=None, **keys):
    settings = await asyncio.to_thread(build_settings, **keys)
    async with local.open_adapter(settings, Secrets(secrets or {})) as agent:
        yield agent


class Conversation:
    """A conversation that goes through JSON after each answer, as it does in the store."""

    def __init__(self, agent, conversation=None):
        self.agent = agent
        self.conversation = conversation
        self.events = []

    async def ask_question(self, question):
        self.events = []
        async for event in self.agent.start_run(
            question, self.conversation, self.agent.service_identity
        ):
            self.events.append(event)
        assert isinstance(self.events[-1], Finished)
        self.conversation = json.loads(json.dumps(self.events[-1].conversation))
        return self.events[-1].report


def get_prose(report):
    return "\n\n".join(part.markdown for part in report.parts if isinstance(part, Prose))


def get_rows(report, source=1):
    return [tuple(row) for row in report.sources[source - 1].result.rows]

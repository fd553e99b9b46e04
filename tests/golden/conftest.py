import json
import os

import pytest

from tests.golden.support import (
    ASKER,
    CHANNEL,
    DIRECT,
    ENCRYPTION_KEY,
    MEMBER,
    load_dump,
    select_rows,
)
from tests.support.deployment import POSTGRES_VARIABLE, Deployment


@pytest.fixture
async def deployment(tmp_path):
    async with Deployment(tmp_path) as deployment:
        yield deployment
    assert [violation for chat in deployment.chats for violation in chat.violations] == []


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
async def slack(deployment, database):
    """Load the dump of schema 0001, and return a Slack with its users, channels and threads."""
    if database == "postgresql":
        if POSTGRES_VARIABLE not in os.environ:
            pytest.skip(f"set {POSTGRES_VARIABLE} to test on PostgreSQL")
        await deployment.use_postgres()
    await load_dump(deployment.settings["database"])
    deployment.enable_public_url()
    deployment.settings |= {"retention_days": 36_500, "progress": False}  # The dumps never expire.
    deployment.secrets["THREADCITE_ENCRYPTION_KEY"] = ENCRYPTION_KEY
    slack = await deployment.add_chat("slack")
    genie = await deployment.add_agent(deadline_minutes=10**8)
    await deployment.add_agent(genie, "restricted", replies="private")
    await deployment.add_agent(genie, "personal", identity="user")
    ids = (
        slack.create_user(),
        slack.create_user(),
        slack.create_channel().channel,
        slack.get_private_chat(ASKER).channel,
    )
    assert ids == (ASKER, MEMBER, CHANNEL, DIRECT)
    for row in await select_rows(deployment, "turns"):
        address = json.loads(row["request"])["place"]
        root = {"type": "message", "user": ASKER, "ts": address["thread"], "text": ""}
        slack.channels[address["channel"]].add_message(root)
    return slack

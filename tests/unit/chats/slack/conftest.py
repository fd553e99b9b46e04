import pytest

from tests.simulators.slack import SlackSimulator
from tests.support.chat_harness import open_chat_harness
from threadcite_adapters.chats import slack


@pytest.fixture
def transport():
    return "http"


@pytest.fixture
async def simulator(transport):
    async with SlackSimulator(transport) as simulator:
        yield simulator


@pytest.fixture
async def harness(simulator):
    async with open_chat_harness(slack, simulator) as harness:
        yield harness

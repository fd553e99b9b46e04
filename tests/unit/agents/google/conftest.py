from contextlib import AsyncExitStack

import pytest

from tests.simulators.google import GoogleSimulator
from threadcite_adapters.agents import google as package
from threadcite_adapters.sdk.settings import Secrets


@pytest.fixture
async def google():
    async with GoogleSimulator() as simulator:
        simulator.recovery_seconds = 0.1
        simulator.requests = []
        yield simulator
    assert simulator.violations == []


@pytest.fixture
async def open_agent(google):
    """Opens an adapter for the simulator, with optional settings and secrets overrides."""
    async with AsyncExitStack() as stack:

        async def open_agent(secrets=None, **changes):
            settings = package.Settings(**google.get_settings() | {"allow": ["everyone"]} | changes)
            secrets = google.get_secrets(settings.identity) if secrets is None else secrets
            return await stack.enter_async_context(package.open_adapter(settings, Secrets(secrets)))

        yield open_agent


@pytest.fixture
async def agent(open_agent):
    return await open_agent()


@pytest.fixture
def ask_question(agent):
    """Asks one question and returns its events."""

    async def ask_question(question="Sales?", conversation=None, agent=agent):
        return [
            event async for event in agent.start_run(question, conversation, agent.service_identity)
        ]

    return ask_question

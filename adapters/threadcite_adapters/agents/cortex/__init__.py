"""Snowflake Cortex Agents, through the streaming run API or through SQL."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from threadcite_adapters.agents.cortex.links import parse_agent_url
from threadcite_adapters.agents.cortex.settings import Settings
from threadcite_adapters.sdk.plugin import AgentAdapter
from threadcite_adapters.sdk.settings import Secrets

# Lazy, so that reading the settings loads no HTTP client.
lazy from threadcite_adapters.agents.cortex.agent import open_agent

__all__ = ["Settings", "open_adapter", "parse_agent_url"]


@asynccontextmanager
async def open_adapter(settings: Settings, secrets: Secrets) -> AsyncIterator[AgentAdapter]:
    async with open_agent(settings, secrets) as agent:
        yield agent

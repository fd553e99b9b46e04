"""An agent without a vendor account: DuckDB, with a language model or with prepared questions."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from threadcite_adapters.agents.local.settings import Settings
from threadcite_adapters.sdk.plugin import AgentAdapter
from threadcite_adapters.sdk.settings import Secrets, SettingsError
lazy from threadcite_adapters.agents.local.agent import LocalAgent
lazy from threadcite_adapters.agents.local.context_file import load_agent_context
lazy from threadcite_adapters.agents.local.database import Database
lazy from threadcite_adapters.agents.local.files import find_data_files
lazy from threadcite_adapters.agents.local.llm_client import open_llm_client

__all__ = ["Settings", "open_adapter"]


@asynccontextmanager
async def open_adapter(settings: Settings, secrets: Secrets) -> AsyncIterator[AgentAdapter]:
    files = await asyncio.to_thread(find_data_files, settings.data, settings.context)
    agent_context = await asyncio.to_thread(load_agent_context, settings.context_file)
    if not (agent_context.prepared or settings.model_url):
        raise SettingsError(
            f"{settings.context_file} holds no prepared question."
            " Add exampleQueries or local.questions, or set model_url."
        )
    async with AsyncExitStack() as stack:
        database = Database(files, settings)
        stack.push_async_callback(database.close)
        model = None
        if settings.model_url:
            model = await stack.enter_async_context(open_llm_client(settings, secrets))
        yield LocalAgent(settings, agent_context, database, model)

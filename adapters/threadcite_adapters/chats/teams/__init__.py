"""Microsoft Teams, through the Bot Connector."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from threadcite_adapters.chats.teams.settings import Settings
from threadcite_adapters.sdk.settings import Secrets
lazy from threadcite_adapters.chats.teams.chat import TeamsChat
lazy from threadcite_adapters.chats.teams.credentials import load_credential
lazy from threadcite_adapters.http.session import create_session
lazy from threadcite_adapters.sdk.plugin import ChatAdapter

__all__ = ["Settings", "open_adapter"]


@asynccontextmanager
async def open_adapter(settings: Settings, secrets: Secrets) -> AsyncIterator[ChatAdapter]:
    credential = await load_credential(settings, secrets)
    async with create_session() as session:
        yield TeamsChat(settings, credential, session)

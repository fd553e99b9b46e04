"""Slack, over Socket Mode or signed HTTP."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from threadcite_adapters.chats.slack.manifest import build_manifest_url
from threadcite_adapters.chats.slack.settings import Credentials, Settings
from threadcite_adapters.sdk.plugin import ChatAdapter
from threadcite_adapters.sdk.settings import Secrets

# Reading the settings and rendering need neither Bolt nor aiohttp.
lazy from threadcite_adapters.chats.slack.api import WebApiClient
lazy from threadcite_adapters.chats.slack.chat import SlackChat
lazy from threadcite_adapters.http.session import create_session

__all__ = ["Settings", "build_manifest_url", "open_adapter"]


@asynccontextmanager
async def open_adapter(settings: Settings, secrets: Secrets) -> AsyncIterator[ChatAdapter]:
    credentials = Credentials.from_secrets(settings, secrets)
    async with create_session() as session:
        yield SlackChat(WebApiClient(session, settings.api_url, credentials), settings, credentials)

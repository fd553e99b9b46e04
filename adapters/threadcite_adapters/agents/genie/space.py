"""The API paths and URLs of one agent. Genie's older routes call the agent a space."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from threadcite.messages import agents as messages
from threadcite.protocols.agent import AgentError, AgentErrorKind, TokenProvider
from threadcite_adapters.agents.genie.settings import Settings
from threadcite_adapters.http.client import ApiClient

SPACES_PATH = "/api/2.0/genie/spaces"
INITIAL_POLL_DELAY_SECONDS = 0.2
MAX_POLL_DELAY_SECONDS = 5.0


def join_path(*segments: str) -> str:
    return "".join(f"/{quote(segment, safe='')}" for segment in segments)


async def iter_poll_ticks() -> AsyncGenerator[None]:
    """Yield immediately, then after exponentially increasing delays."""
    delay = INITIAL_POLL_DELAY_SECONDS
    while True:
        yield
        await asyncio.sleep(delay)
        delay = min(delay * 1.5, MAX_POLL_DELAY_SECONDS)


@dataclass(frozen=True, slots=True)
class GenieSpace:
    api: ApiClient
    settings: Settings

    def build_agent_path(self, *segments: str) -> str:
        return "/api/2.0/genie/agents" + join_path(self.settings.id, *segments)

    def build_space_path(self, *segments: str) -> str:
        return SPACES_PATH + join_path(self.settings.id, *segments)

    def build_message_path(self, conversation_id: str, response_id: str, *segments: str) -> str:
        return self.build_space_path(
            "conversations", conversation_id, "messages", response_id, *segments
        )

    def build_query_url(self, conversation_id: str, call_id: str, workspace_id: str) -> str:
        """Built here, since the model generates the URL in a citation, which may be wrong."""
        workspace_id = self.settings.workspace_id or workspace_id
        routing = {"o" if workspace_id.isdecimal() else "w": workspace_id} if workspace_id else {}
        query = urlencode({**routing, "gra_focus": call_id})
        chat_path = join_path("genie", "rooms", self.settings.id, "chats", conversation_id)
        return f"{self.settings.host}{chat_path}?{query}"

    async def diagnose_missing_conversation(
        self, error: AgentError, token_provider: TokenProvider
    ) -> AgentError:
        """Return CONVERSATION_GONE for `error`, or raise if the agent itself is missing."""
        await self.api.request_json("GET", self.build_space_path(), token_provider)
        return AgentError(
            AgentErrorKind.CONVERSATION_GONE, messages.CONVERSATION_GONE, error.detail
        )

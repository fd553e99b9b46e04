"""The `:chat` transport, which streams turns in a conversation that Google stores."""

import time
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import asdict, dataclass, replace

from threadcite.messages import agents as messages
from threadcite.protocols.agent import (
    AgentError,
    AgentErrorKind,
    AgentEvent,
    Checkpoint,
    Finished,
    TokenProvider,
)
from threadcite.report.model import Opaque
from threadcite_adapters.agents.google import history, stream, wire
from threadcite_adapters.agents.google.history import GoogleRun
from threadcite_adapters.agents.google.service import (
    GoogleAPIError,
    GoogleService,
    Json,
    classify_stream_error,
)
from threadcite_adapters.agents.google.turn import GoogleTurn
from threadcite_adapters.http.errors import mark_question_unsent


@dataclass(frozen=True)
class GoogleConversation:
    """The field names are keys of stored JSON."""

    name: str
    agent: str
    created: bool = True
    busy_until: float = 0  # A turn whose end was not observed may run until this time.


class ChatTransport:
    def __init__(self, service: GoogleService) -> None:
        self._service = service
        self._settings = service.settings

    def allocate_conversation(self) -> GoogleConversation:
        """Generate the id locally, so that it can be checkpointed before the create request."""
        name = f"{self._settings.parent}/conversations/threadcite-{uuid.uuid4().hex}"
        return GoogleConversation(name, self._settings.id, created=False)

    async def create_conversation(
        self, conversation: GoogleConversation, token_provider: TokenProvider
    ) -> GoogleConversation:
        collection, _, conversation_id = conversation.name.rpartition("/")
        body = {"agents": [conversation.agent], "labels": {"created-by": "threadcite"}}
        try:
            created = await self._service.call_api(
                "POST",
                collection,
                token_provider,
                params={"conversationId": conversation_id},
                json=body,
            )
        except GoogleAPIError as error:
            if error.status != 409:  # 409: an earlier attempt succeeded, but its response was lost.
                raise
            created = {}
        return replace(conversation, name=created.get("name", conversation.name), created=True)

    async def start_run(
        self, question: str, stored_conversation: Opaque, token_provider: TokenProvider
    ) -> AsyncGenerator[AgentEvent]:
        if (
            stored_conversation and stored_conversation.get("agent") != self._settings.id
        ):  # `id` was changed.
            raise AgentError(
                AgentErrorKind.CONVERSATION_GONE,
                messages.CONVERSATION_GONE,
                "the conversation belongs to another agent",
            )
        conversation = (
            GoogleConversation(**stored_conversation)
            if stored_conversation
            else self.allocate_conversation()
        )
        with mark_question_unsent():
            last_message = (
                await self._fetch_last_message(conversation, token_provider)
                if stored_conversation
                else None
            )
            has_overlap = time.time() < conversation.busy_until and not _is_end_of_turn(
                last_message
            )
            last_key = last_message.key if last_message else None
            run = GoogleRun(
                conversation.name, history.hash_question(question), last_key, has_overlap
            )
            yield Checkpoint(asdict(run), asdict(conversation))
            if not conversation.created:
                conversation = await self.create_conversation(conversation, token_provider)
        try:
            async with aclosing(
                self._stream_turn(question, conversation, run, token_provider)
            ) as events:
                async for event in events:
                    yield event
        except AgentError as error:
            if (
                error.kind is AgentErrorKind.BUSY and not stored_conversation
            ):  # A retry creates a new one.
                with suppress(AgentError):  # The delete permission is optional.
                    await delete_conversation(self._service, asdict(conversation), token_provider)
                    yield Checkpoint(asdict(run), None)
            elif isinstance(error, GoogleAPIError) and _is_definitive_server_error(error):
                yield Checkpoint(asdict(replace(run, refusal=error.reason)), asdict(conversation))
            raise

    async def _stream_turn(
        self,
        question: str,
        conversation: GoogleConversation,
        run: GoogleRun,
        token_provider: TokenProvider,
    ) -> AsyncGenerator[AgentEvent]:
        turn = GoogleTurn(self._settings)
        request = self._build_request(question, conversation)
        async with self._service.send_question("chat", request, token_provider) as reply:
            run = replace(run, ends_by=time.time() + history.DEADLINE_SECONDS)
            busy_conversation = replace(conversation, busy_until=run.ends_by)
            yield Checkpoint(asdict(run), asdict(busy_conversation), accepted=True)
            async with aclosing(stream.iter_elements(reply)) as elements:
                async for element in elements:
                    if isinstance(element, dict) and "error" in element:
                        yield Checkpoint(asdict(run), asdict(conversation))  # No longer busy.
                        raise classify_stream_error(element["error"])
                    if message := wire.parse_model(wire.Message, element).system_message:
                        for step in turn.handle_message(message):
                            yield step
        yield Finished(await turn.build_report(), asdict(conversation))

    def resume_run(
        self, stored_run: Opaque, token_provider: TokenProvider
    ) -> AsyncGenerator[AgentEvent]:
        run = GoogleRun(**stored_run)
        next_conversation = asdict(GoogleConversation(run.conversation, self._settings.id))
        return history.recover_turn(self._service, run, next_conversation, token_provider)

    async def _fetch_last_message(
        self, conversation: GoogleConversation, token_provider: TokenProvider
    ) -> wire.StoredMessage | None:
        try:
            return await history.fetch_last_message(
                self._service, conversation.name, token_provider
            )
        except GoogleAPIError as error:
            if error.status == 404 and not conversation.created:
                return None
            if error.status in (403, 404):  # Only its creator can read a conversation.
                kind = AgentErrorKind.CONVERSATION_GONE
                raise AgentError(kind, messages.CONVERSATION_GONE, error.detail) from None
            raise

    def _build_request(self, question: str, conversation: GoogleConversation) -> Json:
        agent = {"dataAgent": self._settings.id, "contextVersion": self._settings.context.upper()}
        request: Json = {
            "messages": [{"userMessage": {"text": question}}],
            "conversationReference": {"conversation": conversation.name, "dataAgentContext": agent},
        }
        if self._settings.thinking:
            request["thinkingMode"] = self._settings.thinking.upper()
        if self._service.credentials.looker:
            request["credentials"] = self._service.credentials.looker
        return request


async def delete_conversation(
    service: GoogleService, conversation: Opaque, token_provider: TokenProvider
) -> None:
    if not conversation or "name" not in conversation:
        return
    try:
        await service.call_api("DELETE", conversation["name"], token_provider)
    except GoogleAPIError as error:
        if error.status != 404:
            raise


def _is_definitive_server_error(error: GoogleAPIError) -> bool:
    """True if the server failed the request. After a gateway timeout, the turn may still run."""
    return error.kind is AgentErrorKind.TRY_LATER and (
        error.status in (500, 502) or bool(error.reason)
    )


def _is_end_of_turn(stored: wire.StoredMessage | None) -> bool:
    message = stored.message.system_message if stored else None
    return bool(message and message.text and message.text.text_type == "FOLLOWUP_QUESTIONS")

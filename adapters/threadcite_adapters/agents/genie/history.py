"""Reads a turn from the conversation history after its stream is lost."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from threadcite.protocols.agent import TokenProvider
from threadcite_adapters.agents.genie import wire
from threadcite_adapters.agents.genie.errors import GenieNotFoundError
from threadcite_adapters.agents.genie.space import GenieSpace
from threadcite_adapters.agents.genie.tool_calls import CHART_TOOL, SQL_TOOL
from threadcite_adapters.agents.genie.wire import (
    Content,
    GenieResponse,
    Item,
    Metadata,
    parse_model,
)

_TERMINAL_STATUSES = {
    "COMPLETED": "completed",
    "QUERY_RESULT_EXPIRED": "completed",
    "FAILED": "failed",
    "CANCELLED": "cancelled",
}


@dataclass(frozen=True, slots=True)
class GenieTurn:
    question: str
    response: GenieResponse
    is_abridged: bool = False  # From the older message routes, which may omit the answer.


async def find_turn(
    space: GenieSpace, conversation_id: str, response_id: str | None, token_provider: TokenProvider
) -> GenieTurn | None:
    """The turn with `response_id`, or the latest turn if it is None."""
    try:
        async with aclosing(_iter_turns(space, conversation_id, token_provider)) as turns:
            async for turn in turns:
                if response_id in (None, turn.response.id):
                    return turn
        return None
    except GenieNotFoundError:  # Some workspaces have no items route.
        pass
    try:
        return await _find_turn_in_messages(space, conversation_id, response_id, token_provider)
    except GenieNotFoundError as error:
        raise await space.diagnose_missing_conversation(error, token_provider) from None


async def _iter_turns(
    space: GenieSpace, conversation_id: str, token_provider: TokenProvider
) -> AsyncGenerator[GenieTurn]:
    """Newest first. A turn runs from one of the user's messages to the next."""
    path = space.build_agent_path("conversations", conversation_id, "items")
    params = {"order": "desc", "limit": "100"}
    cursors = set()
    status = None
    items: list[Item] = []
    while True:
        page = parse_model(
            wire.ItemsPage, await space.api.request_json("GET", path, token_provider, params=params)
        )
        status = status or page.status
        for item in page.data:
            if item.role != "user":
                items.append(item)
                continue
            response = GenieResponse.model_construct(
                id=item.id.removesuffix("_input"),
                conversation_id=conversation_id,
                status=status,
                output=items[::-1],
            )
            yield GenieTurn(item.text, response)
            # Only the latest turn has a status. An earlier turn's outcome is in its items.
            status, items = "completed", []
        if not page.has_more or page.last_id in cursors:
            return
        cursors.add(page.last_id)
        params["after"] = page.last_id


async def _find_turn_in_messages(
    space: GenieSpace, conversation_id: str, response_id: str | None, token_provider: TokenProvider
) -> GenieTurn | None:
    if response_id:
        body = await space.api.request_json(
            "GET", space.build_message_path(conversation_id, response_id), token_provider
        )
        return _convert_message(parse_model(wire.GenieMessage, body), conversation_id)
    path = space.build_space_path("conversations", conversation_id, "messages")
    params: dict[str, str] = {}
    messages: list[wire.GenieMessage] = []
    while True:
        page = parse_model(
            wire.MessagesPage,
            await space.api.request_json("GET", path, token_provider, params=params),
        )
        messages += page.messages
        if page.next_page_token in ("", params.get("page_token")):
            break
        params["page_token"] = page.next_page_token
    latest = max(messages, key=lambda message: message.created_timestamp, default=None)
    return _convert_message(latest, conversation_id) if latest else None


def _convert_message(message: wire.GenieMessage, conversation_id: str) -> GenieTurn:
    status = _TERMINAL_STATUSES.get(message.status, "in_progress")
    items, texts, charts = [], [], []
    for attachment in message.attachments:
        call_id = attachment.attachment_id
        if attachment.text:
            texts.append(Content(text=attachment.text.content))
            continue
        if query := attachment.query:
            tool, arguments = SQL_TOOL, {"title": query.title, "sql": query.query}
        elif viz := attachment.viz:
            tool, arguments = CHART_TOOL, viz.model_dump()
            charts.append(Content(metadata=Metadata(viz=wire.Viz(attachment_id=call_id))))
        else:
            continue
        call = Item(
            type="function_call", call_id=call_id, name=tool, arguments=json.dumps(arguments)
        )
        items.append(call)
        if status == "completed":
            items.append(Item(type="function_call_output", call_id=call_id))
    if texts:
        items.append(Item(type="message", role="assistant", content=(*texts, *charts)))
    error = wire.ResponseError(
        code=str(message.error.get("type") or ""), message=str(message.error.get("error") or "")
    )
    response = GenieResponse.model_construct(
        id=message.message_id,
        conversation_id=conversation_id,
        status=status,
        output=items,
        error=error if status == "failed" else None,
    )
    return GenieTurn(message.content, response, is_abridged=True)

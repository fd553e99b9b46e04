"""Incrementally parses the `:chat` response, which is one JSON array."""

from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any

import ijson

from threadcite.protocols.agent import AgentError, AgentErrorKind
from threadcite_adapters.agents.google import messages
from threadcite_adapters.http.client import ApiResponse


async def iter_elements(reply: ApiResponse) -> AsyncGenerator[Any]:
    """Yield each complete element, with fractions as `Decimal`.

    There is no end event, so a stream that ends before its closing bracket raises.
    """
    if not reply.is_streaming:
        raise AgentError(AgentErrorKind.TRY_LATER, messages.INCOMPLETE, "the reply is not JSON")
    parsed = ijson.sendable_list()
    parser = ijson.items_coro(parsed, "item")
    buffer = bytearray()
    try:
        async for chunk in reply.iter_chunks():
            buffer += chunk
            # The parser rescans an incomplete string for each chunk, which is quadratic.
            if b"}" not in chunk and not chunk.rstrip().endswith(b"]"):
                continue
            parser.send(bytes(buffer))
            buffer.clear()
            for element in parsed:
                reply.record_event()
                yield element
            parsed.clear()
        parser.close()
    except ijson.JSONError, UnicodeDecodeError:
        # The parser's own message quotes the data.
        raise AgentError(
            AgentErrorKind.TRY_LATER, messages.INCOMPLETE, "no closing bracket"
        ) from None
    finally:
        with suppress(ijson.JSONError, UnicodeDecodeError):
            parser.close()

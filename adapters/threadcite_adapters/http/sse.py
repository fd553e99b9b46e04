"""Reads a response body as chunks or server-sent events, within size limits."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress

import aiohttp
import httpx
from httpx_sse import EventSource, ServerSentEvent

from threadcite.messages import agents as messages
from threadcite.protocols.agent import AgentError, AgentErrorCode, AgentErrorKind

MAX_EVENT_BYTES = 32 * 2**20  # For one stream event or one whole body. Vendors stop at 25 MiB.
MAX_STREAM_BYTES = 128 * 2**20  # For a whole stream, which may repeat a result in several events.
MAX_STREAM_EVENTS = 200_000  # A vendor may send each token of its text as an event.
CHUNK_BYTES = 2**14


class BodyReader:
    def __init__(self, stream: aiohttp.StreamReader, read_timeout: float) -> None:
        self._stream = stream
        self._read_timeout = read_timeout
        self._event_byte_count = 0
        self._byte_count = 0
        self._event_count = 0

    async def iter_events(self) -> AsyncGenerator[ServerSentEvent]:
        """Yield the server-sent events that have data."""
        headers = {"Content-Type": "text/event-stream; charset=utf-8"}
        response = httpx.Response(200, headers=headers, content=self.iter_chunks())
        async with aclosing(EventSource(response).aiter_sse()) as events:
            async for event in events:
                self.record_event()
                if event.data:
                    yield event

    async def iter_chunks(self) -> AsyncIterator[bytes]:
        """Yield decompressed bytes. Call `record_event` after each complete element in them."""
        try:
            while chunk := await self._read_chunk():
                self._event_byte_count += len(chunk)
                self._byte_count += len(chunk)
                _enforce_limit(self._event_byte_count, MAX_EVENT_BYTES, "bytes")
                _enforce_limit(self._byte_count, MAX_STREAM_BYTES, "bytes in one stream")
                yield chunk
                await asyncio.sleep(0)  # Reading buffered bytes never yields to the event loop.
        except aiohttp.ClientError:
            # Bytes buffered before a disconnect may hold the run's id. aiohttp has no public API
            # to read them.
            with suppress(AttributeError):
                yield b"".join(self._stream._buffer)[self._stream._buffer_offset :]
            raise

    def record_event(self) -> None:
        self._event_byte_count = 0
        self._event_count += 1
        _enforce_limit(self._event_count, MAX_STREAM_EVENTS, "events in one stream")

    async def _read_chunk(self) -> bytes:
        # After a malformed chunk, aiohttp cancels its own timeout without notifying the reader.
        try:
            async with asyncio.timeout(self._read_timeout):
                return await self._stream.read(CHUNK_BYTES)
        except TimeoutError:
            raise aiohttp.SocketTimeoutError from None


def _enforce_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise AgentError(
            AgentErrorKind.FATAL,
            messages.TOO_LARGE,
            f"over {limit} {unit}",
            code=AgentErrorCode.TOO_LARGE,
        )

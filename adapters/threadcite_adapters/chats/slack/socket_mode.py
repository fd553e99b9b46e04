"""Keeps a Socket Mode connection open.

The SDK's client is not used: it closes a socket before it has opened the next, retries a
single-use URL indefinitely, and chooses its own session and proxy.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import aiohttp
import structlog
from slack_bolt.response import BoltResponse

from threadcite.protocols.chat import ChatError
from threadcite_adapters.chats.slack import errors
from threadcite_adapters.chats.slack.api import WebApiClient
from threadcite_adapters.chats.slack.tasks import spawn_task
from threadcite_adapters.chats.slack.text import Json
from threadcite_adapters.http.session import select_proxy

log = structlog.get_logger()

HEARTBEAT_SECONDS = 10
MAX_RECONNECT_DELAY_SECONDS = 30
ACK_TIMEOUT_SECONDS = 3

Socket = aiohttp.ClientWebSocketResponse
Dispatch = Callable[[Json], Awaitable[BoltResponse]]


class SocketModeClient:
    def __init__(self, api: WebApiClient, dispatch: Dispatch) -> None:
        self._api = api
        self._dispatch = dispatch
        self._sockets: set[Socket] = set()
        self._connection_tasks: set[asyncio.Task[None]] = set()
        self._envelope_tasks: set[asyncio.Task[None]] = set()

    @property
    def is_connected(self) -> bool:
        return any(not socket.closed for socket in self._sockets)

    @asynccontextmanager
    async def open_connection(self) -> AsyncIterator[None]:
        """Raises `ChatError` for a rejected token. Any other failure is retried."""
        try:
            first_socket = await self._open_socket()
        except ChatError as error:
            if error.detail in errors.TOKEN_ERRORS:
                raise
            log.warning("slack socket failed", detail=error.detail)
            first_socket = None
        spawn_task(self._run_reconnect_loop(first_socket), self._connection_tasks)
        try:
            yield
        finally:
            sockets = list(self._sockets)
            if self._envelope_tasks:
                await asyncio.wait(self._envelope_tasks, timeout=ACK_TIMEOUT_SECONDS)
            tasks = [*self._connection_tasks, *self._envelope_tasks]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await asyncio.gather(*(socket.close() for socket in {*sockets, *self._sockets}))

    async def _open_socket(self) -> Socket:
        url = await self._api.fetch_socket_url()
        try:
            socket = await self._api.session.ws_connect(
                url,
                proxy=select_proxy(url),
                heartbeat=HEARTBEAT_SECONDS,
                timeout=aiohttp.ClientWSTimeout(ws_close=1),
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            raise errors.classify_network_error(error) from None
        self._sockets.add(socket)
        return socket

    async def _run_reconnect_loop(self, socket: Socket | None) -> None:
        delay = 0.0
        while True:
            if socket is not None:
                opened_at, disconnect_event = time.monotonic(), asyncio.Event()
                spawn_task(self._read_frames(socket, disconnect_event), self._connection_tasks)
                await disconnect_event.wait()
                if time.monotonic() - opened_at > MAX_RECONNECT_DELAY_SECONDS:
                    delay = 0
            await asyncio.sleep(delay)
            delay = min(max(2 * delay, 0.25), MAX_RECONNECT_DELAY_SECONDS)
            try:
                socket = await self._open_socket()
            except ChatError as error:
                log.warning("slack socket failed", detail=error.detail)
                socket, delay = None, max(delay, error.retry_after or 0)

    async def _read_frames(self, socket: Socket, disconnect_event: asyncio.Event) -> None:
        """Continues after a `disconnect` frame, so no event is lost while reconnecting."""
        try:
            async for frame in socket:
                if frame.type is not aiohttp.WSMsgType.TEXT:
                    continue
                envelope = json.loads(frame.data)
                if envelope.get("type") == "disconnect":
                    log.info("slack socket ending", reason=envelope.get("reason"))
                    disconnect_event.set()
                elif "envelope_id" in envelope:
                    spawn_task(self._handle_envelope(socket, envelope), self._envelope_tasks)
        finally:
            disconnect_event.set()
            self._sockets.discard(socket)
            await socket.close()

    async def _handle_envelope(self, socket: Socket, envelope: Json) -> None:
        response = await self._dispatch(envelope.get("payload", {}))
        if response.status == 200:
            payload = {"payload": json.loads(response.body)} if response.body else {}
            # If the socket has closed, Slack redelivers the event.
            with suppress(ConnectionError):
                await socket.send_json({"envelope_id": envelope["envelope_id"], **payload})

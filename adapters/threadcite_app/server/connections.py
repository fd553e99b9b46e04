"""Serves an application with limits on how long, and how many, connections may wait."""

import asyncio
import os
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

HEADER_TIMEOUT_SECONDS = 10  # From the connection or its previous response, so also when idle.
BODY_TIMEOUT_SECONDS = 10
LINGER_TIMEOUT_SECONDS = 2  # To discard a refused body, so that its sender can read the status.
SEND_TIMEOUT_SECONDS = 60  # While the client accepts no byte of a response.


@asynccontextmanager
async def serve_connections(app: web.Application, listener: socket.socket) -> AsyncIterator[None]:
    responding: set[web.RequestHandler] = set()

    @web.middleware
    async def receive_request(request: web.Request, handler: Handler) -> web.StreamResponse:
        await _read_body(request)
        responding.add(request.protocol)
        try:
            return await handler(request)
        finally:
            responding.discard(request.protocol)

    def accept_connection() -> web.RequestHandler:
        """At the limit, the oldest connection that has no complete request is closed."""
        assert runner.server
        connections = [
            connection for connection in runner.server.connections if connection.connected
        ]
        if len(connections) >= _get_connection_limit():
            waiting = (connection for connection in connections if connection not in responding)
            if oldest := next(waiting, None):
                oldest.force_close()
        return runner.server()

    app.middlewares.append(receive_request)
    runner = web.AppRunner(
        app,
        access_log=None,
        shutdown_timeout=1,
        keepalive_timeout=HEADER_TIMEOUT_SECONDS,
        lingering_time=LINGER_TIMEOUT_SECONDS,
    )
    if sys.platform == "linux":  # Accepted sockets inherit it.
        milliseconds = round(SEND_TIMEOUT_SECONDS * 1000)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
    await runner.setup()
    try:
        loop = asyncio.get_running_loop()
        server = await loop.create_server(accept_connection, sock=listener, backlog=2048)
        try:
            yield
        finally:
            server.close()
    finally:
        await runner.cleanup()


async def _read_body(request: web.Request) -> None:
    """The request caches the body for its handler."""
    try:
        async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
            await request.read()
    except TimeoutError:
        raise web.HTTPRequestTimeout from None
    except ConnectionError, web.RequestPayloadError:
        raise web.HTTPBadRequest from None


def _get_connection_limit() -> int:
    """Half of the descriptors stay free for the database, the agents and the platforms."""
    return 8192 if sys.platform == "win32" else os.sysconf("SC_OPEN_MAX") // 2

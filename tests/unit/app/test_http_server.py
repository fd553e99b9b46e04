"""Timeouts and limits of the HTTP server, and who may read /metrics."""

import asyncio
import resource
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from aiohttp import web

from tests.support.deployment import Deployment
from threadcite_app.server import connections
from threadcite_app.server.app import bind_socket

GET = b"GET /livez HTTP/1.1\r\nHost: localhost\r\n"
POST = b"POST /slack/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000\r\n\r\n"


@pytest.fixture
async def deployment(tmp_path):
    async with Deployment(tmp_path) as deployment:
        await deployment.add_agent()
        yield deployment


@pytest.fixture
def short_timeouts(monkeypatch):
    for name in ("HEADER", "BODY", "LINGER", "SEND"):
        monkeypatch.setattr(connections, f"{name}_TIMEOUT_SECONDS", 0.3)


async def open_connection(deployment, data):
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(deployment.url).port)
    deployment.callback(writer.close)
    writer.write(data)
    return reader, writer


@pytest.mark.parametrize(
    ("data", "expected_status"),
    [(b"", b""), (GET, b""), (POST + b"{", b"408"), (GET + b"\r\n", b"200")],
    ids=["no request", "partial headers", "partial body", "idle"],
)
async def test_idle_connection_is_closed(deployment, short_timeouts, data, expected_status):
    await deployment.add_chat()
    await deployment.start_bot()
    reader, _ = await open_connection(deployment, data)
    assert (await asyncio.wait_for(reader.read(), 3))[9:12] == expected_status


@pytest.mark.parametrize("data", [GET + b"X-Slow: ", POST], ids=["headers", "body"])
async def test_a_byte_at_a_time_does_not_extend_a_timeout(deployment, short_timeouts, data):
    await deployment.add_chat()
    await deployment.start_bot()
    reader, writer = await open_connection(deployment, data)
    closed = asyncio.create_task(reader.read())
    for _ in range(60):
        writer.write(b"x")
        if (await asyncio.wait([closed], timeout=0.05))[0]:
            break
    assert closed.done()
    with suppress(ConnectionError):
        closed.result()


@pytest.mark.parametrize("data", [GET, POST], ids=["headers", "body"])
async def test_incomplete_requests_cannot_exhaust_file_descriptors(deployment, data):
    await deployment.add_chat()
    bot = await deployment.spawn_replica()
    resource.prlimit(bot.process.pid, resource.RLIMIT_NOFILE, (128, 128))
    for _ in range(300):
        await open_connection(deployment, data)
    assert (await asyncio.wait_for(deployment.fetch_url(f"{bot.url}/healthz"), 5))[0] == 200
    assert not [line for line in bot.log if '"level": "error"' in line]


async def serve_handler(deployment, handler):
    app = web.Application()
    app.router.add_get("/livez", handler)
    listener = deployment.enter_context(bind_socket("127.0.0.1", 0, "listen"))
    deployment.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    await deployment.enter_async_context(connections.serve_connections(app, listener))


async def test_a_response_may_outlast_every_timeout(deployment, short_timeouts):
    released = asyncio.Event()

    async def stream_response(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await released.wait()
        await response.write(b"last event")
        return response

    await serve_handler(deployment, stream_response)
    streaming, _ = await open_connection(deployment, GET + b"\r\n")
    for _ in range(2):  # Each lasts for one timeout.
        silent, _ = await open_connection(deployment, b"")
        await silent.read()
    released.set()
    assert b"last event" in await streaming.read()


async def test_a_client_that_stops_reading_is_disconnected(deployment, short_timeouts):
    failure = asyncio.Future()

    async def send_download(request):
        response = web.StreamResponse()
        await response.prepare(request)
        try:
            for _ in range(200):
                await response.write(bytes(2**18))
        except OSError as error:
            failure.set_result(error)
        return response

    await serve_handler(deployment, send_download)
    await open_connection(deployment, GET + b"\r\n")
    assert isinstance(await asyncio.wait_for(failure, 5), ConnectionError)


async def test_metrics_are_not_served_through_the_public_url(deployment):
    await deployment.add_chat()
    deployment.settings["public_url"] = "https://bot.example.com/threadcite"
    await deployment.start_bot()
    expected = {
        ("Accept", "text/plain"): 200,
        ("Host", "threadcite.internal:3978"): 200,
        ("Host", f"bot.example.com:{urlsplit(deployment.url).port}"): 200,
        ("Host", "bot.example.com"): 404,
        ("Host", "BOT.example.com.:443"): 404,
        ("Host", "bot.example.com:port"): 404,
        ("Forwarded", "for=192.0.2.1"): 404,
        ("x-forwarded-for", "192.0.2.1"): 404,
        ("X-Forwarded-Host", "bot.example.com"): 404,
        ("X-Real-IP", "192.0.2.1"): 404,
        ("Via", "1.1 proxy"): 404,
    }
    url = f"{deployment.url}/metrics"
    assert {
        header: (await deployment.fetch_url(url, headers=[header]))[0] for header in expected
    } == expected


async def test_the_demo_serves_metrics_at_its_own_address(deployment):
    await deployment.add_chat("web")
    await deployment.start_bot()
    assert (await deployment.fetch_url(f"{deployment.url}/metrics"))[0] == 200
    assert (await deployment.fetch_url(f"{deployment.url}/metrics", headers={"Via": "1.1 proxy"}))[
        0
    ] == 404

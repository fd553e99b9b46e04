"""A minimal reference bot: it posts a progress message, edits it at each step, and answers.

It stores nothing, checks no access, retries nothing, fetches no rows and posts the report's
markdown unchanged. It has the same event loop and connection pools as threadcite, so that a
ratio to it shows what threadcite's own work costs, not a choice of library.
"""

import asyncio
import json
import os
import tomllib
from pathlib import Path

import aiohttp
import httpx
import uvloop
from aiohttp import web
from httpx_aiohttp import AiohttpTransport
from httpx_sse import aconnect_sse
from slack_bolt.async_app import AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.web.async_client import AsyncWebClient


async def run_server(settings):
    genie = settings["agents"]["sales"]
    genie_client = httpx.AsyncClient(
        base_url=f"{genie['host']}/api/2.0/genie/agents/{genie['id']}",
        headers={"Authorization": f"Bearer {os.environ['DATABRICKS_TOKEN']}"},
        transport=AiohttpTransport(limits=httpx.Limits(max_connections=None)),
        timeout=300,
    )
    slack = AsyncWebClient(
        os.environ["SLACK_BOT_TOKEN"],
        base_url=settings["slack"]["api_url"],
        session=aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)),
    )
    identity = AuthorizeResult.from_auth_test_response(auth_test_response=await slack.auth_test())

    async def get_authorization():
        return identity

    secret = os.environ["SLACK_SIGNING_SECRET"]
    app = AsyncApp(client=slack, authorize=get_authorization, signing_secret=secret)

    @app.event("message")
    async def ignore_message():
        pass

    @app.event("app_mention")
    async def answer_mention(event):
        channel = event["channel"]
        reply = {"channel": channel, "thread_ts": event.get("thread_ts", event["ts"])}
        reply |= {"unfurl_links": False, "unfurl_media": False}
        progress = await slack.chat_postMessage(text="Working…", **reply)
        content = [{"type": "input_text", "text": event["text"].partition(" ")[2]}]
        body = {"input": [{"type": "message", "role": "user", "content": content}]}
        async with aconnect_sse(genie_client, "POST", "/responses", json=body) as stream:
            async for message in stream.aiter_sse():
                if message.event != "response.output_item.done":
                    continue
                item = message.json()["item"]
                if item["type"] == "message":
                    await slack.chat_postMessage(text=item["content"][0]["text"], **reply)
                elif step := describe_step(item):
                    await slack.chat_update(channel=channel, ts=progress["ts"], text=step)

    runner = web.AppRunner(app.web_app(), access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
    print(f"ready at http://127.0.0.1:{runner.addresses[0][1]}", flush=True)
    await asyncio.Event().wait()


def describe_step(item):
    if item["type"] == "function_call":
        return f"Running: {json.loads(item['arguments'])['title']}"
    return "Writing the answer…" if item["type"] == "function_call_output" else None


def app():
    settings = tomllib.loads(Path("threadcite.toml").read_text())
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.run(run_server(settings))

"""Delivers events and clicks to the bot, over signed HTTP or Socket Mode."""

import asyncio
import hashlib
import hmac
import itertools
import json
import time
from urllib.parse import urlencode

import aiohttp
from aiohttp import web

from tests.simulators.slack.workspace import APP, BOT_USER, SIGNING_SECRET, TEAM, Workspace

EVENT_NAMES = {"channel": "channels", "group": "groups", "im": "im", "mpim": "mpim"}


def build_signature_headers(body, secret=SIGNING_SECRET, signed_at=None):
    timestamp = str(int(signed_at or time.time()))
    digest = hmac.new(secret.encode(), f"v0:{timestamp}:".encode() + body, hashlib.sha256)
    return {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": f"v0={digest.hexdigest()}"}


class EventTransport(Workspace):
    def __init__(self, transport):
        super().__init__()
        assert transport in ("http", "socket")
        self.transport = transport
        self.ack_seconds = 3
        self.ack_latency = 0  # Seconds until the response to a submission takes effect.
        self.is_echo_enabled = True  # As in Slack, the bot receives its own posts and edits.
        self.unacknowledged_count = 0  # Deliveries, echoes included.
        self.sockets = []  # The sockets that receive deliveries.
        self._pending_acks = {}  # By open socket, then by envelope id.
        self._tickets = set()
        self._round_robin = itertools.count()
        self._echo_tasks = set()

    async def __aenter__(self):
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        return await super().__aenter__()

    async def __aexit__(self, *error):
        self.is_echo_enabled = False
        for task in self._echo_tasks:
            task.cancel()
        await asyncio.gather(*self._echo_tasks, return_exceptions=True)
        await self._session.close()
        await super().__aexit__(*error)

    def build_envelope(self, event, channel):
        installation = {"enterprise_id": self.enterprise, "team_id": TEAM}
        return {
            "type": "event_callback",
            **installation,
            "api_app_id": APP,
            "event_id": self.generate_id("Ev"),
            "event_time": int(time.time()),
            "is_ext_shared_channel": channel.is_shared,
            "authorizations": [
                {
                    **installation,
                    "user_id": BOT_USER,
                    "is_bot": True,
                    "is_enterprise_install": self.is_org_install,
                }
            ],
            "event": event,
        }

    def build_message_event(self, message, channel):
        """None unless the manifest subscribes to this kind of channel."""
        if f"message.{EVENT_NAMES[channel.kind]}" not in self.events:
            return None
        location = {"channel": channel.id, "channel_type": channel.kind, "event_ts": message["ts"]}
        return self.build_envelope({**message, "type": "message", **location}, channel)

    def send_echo(self, message, channel):
        targets = self.sockets if self.transport == "socket" else self.bot_urls
        if (
            self.is_echo_enabled
            and targets
            and (event := self.build_message_event(message, channel))
        ):
            task = asyncio.create_task(self.deliver_payload(event))
            self._echo_tasks.add(task)
            task.add_done_callback(self._echo_tasks.discard)

    async def wait_for_echoes(self):
        """Wait until every echo has been acknowledged, or has failed."""
        await asyncio.gather(*self._echo_tasks)

    async def deliver_payload(self, payload, retry_number=0):
        """The body of the acknowledgement, or None if there was none in time."""
        send = self._send_over_socket if self.transport == "socket" else self._send_over_http
        try:
            async with asyncio.timeout(self.ack_seconds):
                ack = await send(payload, retry_number)
        except TimeoutError, ConnectionError, aiohttp.ClientError:
            ack = None
        self.unacknowledged_count += ack is None
        return ack

    async def _send_over_http(self, payload, retry_number):
        if not self.bot_urls:
            return None
        url = self.bot_urls[next(self._round_robin) % len(self.bot_urls)]
        body, content_type = json.dumps(payload), "application/json"
        if "trigger_id" in payload:
            body, content_type = urlencode({"payload": body}), "application/x-www-form-urlencoded"
        headers = {"Content-Type": content_type, **build_signature_headers(body.encode())}
        if retry_number:
            headers |= {
                "X-Slack-Retry-Num": str(retry_number),
                "X-Slack-Retry-Reason": "http_timeout",
            }
        async with self._session.post(
            f"{url}/slack/events", data=body, headers=headers
        ) as response:
            ack_body = await response.read()
        if 300 <= response.status < 500:
            self.violations.append(
                f"a correctly signed {payload['type']} got HTTP {response.status}"
            )
        return json.loads(ack_body or "{}") if response.status == 200 else None

    async def _send_over_socket(self, payload, retry_number):
        if not self.sockets:
            return None
        socket = self.sockets[next(self._round_robin) % len(self.sockets)]
        envelope = {
            "type": "interactive" if "trigger_id" in payload else "events_api",
            "envelope_id": self.generate_id("envelope-"),
            "payload": payload,
            "accepts_response_payload": payload["type"] == "view_submission",
            "retry_attempt": retry_number,
            "retry_reason": "timeout" if retry_number else "",
        }
        pending_acks = self._pending_acks[socket]
        ack = pending_acks[envelope["envelope_id"]] = asyncio.get_running_loop().create_future()
        try:
            await socket.send_json(envelope)
            return await ack
        finally:
            del pending_acks[envelope["envelope_id"]]

    def issue_socket_url(self):
        ticket = self.generate_id("ticket-")
        self._tickets.add(ticket)
        return f"{self.url.replace('http', 'ws', 1)}/link/{ticket}"

    async def handle_socket(self, request):
        ticket = request.match_info["ticket"]
        if ticket not in self._tickets or len(self._pending_acks) >= 10:
            raise web.HTTPForbidden
        self._tickets.remove(ticket)
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        pending_acks = self._pending_acks[socket] = {}
        self.sockets.append(socket)
        self.notify_waiters()
        try:
            await socket.send_json({"type": "hello", "num_connections": len(self._pending_acks)})
            async for frame in socket:
                if frame.type is aiohttp.WSMsgType.TEXT:
                    ack_body = frame.json()
                    if (ack := pending_acks.get(ack_body["envelope_id"])) and not ack.done():
                        ack.set_result(ack_body.get("payload", {}))
        finally:
            if socket in self.sockets:
                self.sockets.remove(socket)
            for ack in self._pending_acks.pop(socket).values():
                if not ack.done():
                    ack.set_result(None)
        return socket

    async def refresh_sockets(self):
        """Send `disconnect`, keep delivering until each socket is replaced, then close it."""
        old_sockets = list(self.sockets)
        for socket in old_sockets:
            await socket.send_json({"type": "disconnect", "reason": "warning"})
        await self.wait_until(lambda: len(set(self.sockets) - set(old_sockets)) >= len(old_sockets))
        await self.drop_sockets(old_sockets)

    async def drop_sockets(self, sockets=None):
        for socket in list(sockets or self.sockets):
            if socket in self.sockets:
                self.sockets.remove(socket)
            await socket.close()

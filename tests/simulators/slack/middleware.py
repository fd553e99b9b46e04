"""Checks on every Web API call: token, scope, arguments, rate limit and injected fault."""

import json
import math
import time
from collections import Counter
from dataclasses import dataclass

from aiohttp import web

from tests.simulators.slack.delivery import EventTransport
from tests.simulators.slack.workspace import APP_TOKEN


@dataclass(frozen=True)
class MethodSpec:
    handler: object
    fault_category: str  # The argument passed to `fault`.
    scope: str | None
    per_minute: int
    required: frozenset
    optional: frozenset
    accepts_json: bool


METHODS = {}


def register_method(
    name,
    required="",
    optional="",
    *,
    fault_category="other",
    scope=None,
    rate=100,
    accepts_json=True,
):
    def register_handler(handler):
        arguments = frozenset(required.split()), frozenset(optional.split())
        METHODS[name] = MethodSpec(handler, fault_category, scope, rate, *arguments, accepts_json)
        return handler

    return register_handler


class SlackAPIError(Exception):
    def __init__(self, code, reasons=(), status=200, headers=None):
        body = {"ok": False, "error": code}
        if reasons:
            messages = [f"[ERROR] {reason}" for reason in reasons]
            body |= {"errors": list(reasons), "response_metadata": {"messages": messages}}
        self.response = web.json_response(body, status=status, headers=headers)


class ApiMiddleware(EventTransport):
    def __init__(self, transport):
        super().__init__(transport)
        self.calls = Counter()  # By method.
        self.throttled_count = 0  # Calls over a real rate limit.
        self.errors = {}  # For a method, the error codes that its next calls get.
        self._buckets = {}
        self._is_dropping_response = False

    def record_violation(self, code, reasons=()):
        """Records and returns an error that a correct bot never causes."""
        self.violations.append(f"{code} {list(reasons)[:3]}")
        return SlackAPIError(code, reasons)

    def require_scope(self, scope):
        if scope not in self.scopes:
            raise SlackAPIError("missing_scope")

    async def handle_api_call(self, request):
        name = request.match_info["method"]
        self.calls[name] += 1
        try:
            if name not in METHODS:
                raise self.record_violation("unknown_method", [name])
            spec = METHODS[name]
            arguments = await self._parse_arguments(request, spec)
            self._authorize_request(request, name, spec)
            if self.rate_limits:
                if name == "chat.postMessage":
                    self._consume_rate_limit(arguments["channel"], 60, burst=5)
                self._consume_rate_limit(name, spec.per_minute, burst=spec.per_minute)
            if self.errors.get(name):
                raise SlackAPIError(self.errors[name].pop(0))
            self._is_dropping_response = should_drop_response = self.inject_fault(
                spec.fault_category, arguments
            )
            result = spec.handler(self, **arguments)
        except SlackAPIError as error:
            return error.response
        if should_drop_response and request.transport:
            request.transport.abort()
        scopes = {"x-oauth-scopes": ",".join(sorted(self.scopes))}
        return web.json_response({"ok": True, **result}, headers=scopes)

    def inject_fault(self, fault_category, arguments):
        """Raises the configured fault, or returns whether to drop the response."""
        match fault := self.fault(fault_category):
            case "throttle":
                raise SlackAPIError("ratelimited", status=429, headers={"Retry-After": "1"})
            case "outage":
                raise web.HTTPServiceUnavailable(text="<h1>Down</h1>", content_type="text/html")
            case "too_big" | "refuse" | "forbid" if fault_category == "upload":
                raise SlackAPIError("file_uploads_disabled")
            case "too_big":
                raise SlackAPIError(
                    "msg_blocks_too_long" if "blocks" in arguments else "msg_too_long"
                )
            case "refuse" if arguments.get("blocks"):
                raise SlackAPIError("invalid_blocks", ["unsupported type [json-pointer:/blocks/0]"])
            case "forbid":
                raise SlackAPIError("restricted_action")
        assert fault in (None, "drop", "refuse"), fault
        return fault == "drop"

    async def _parse_arguments(self, request, spec):
        arguments = dict(request.query)
        if request.content_type == "application/json":
            if not spec.accepts_json:
                raise self.record_violation("invalid_arguments", ["this method does not read JSON"])
            arguments |= await request.json()
        else:
            arguments |= await request.post()
            for name in arguments.keys() & {"blocks", "files", "metadata", "view"}:
                arguments[name] = json.loads(arguments[name])
        missing = spec.required - arguments.keys()
        if invalid_names := missing | (arguments.keys() - spec.required - spec.optional):
            raise self.record_violation(
                "invalid_arguments", [f"missing or unknown: {sorted(invalid_names)}"]
            )
        return arguments

    def _authorize_request(self, request, name, spec):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not token:
            raise SlackAPIError("not_authed")
        if token not in (APP_TOKEN, self.bot_token):
            raise SlackAPIError("invalid_auth")
        if token == self.bot_token and self.token_error:
            raise SlackAPIError(self.token_error)
        if (token == APP_TOKEN) != (name == "apps.connections.open"):
            raise SlackAPIError("not_allowed_token_type")
        if spec.scope:
            self.require_scope(spec.scope)

    def _consume_rate_limit(self, key, per_minute, burst):
        now, rate = time.monotonic(), per_minute / 60
        tokens, updated_at = self._buckets.get(key, (burst, now))
        tokens = min(burst, tokens + (now - updated_at) * rate)
        if tokens < 1:
            self.throttled_count += 1
            retry_after = str(math.ceil((1 - tokens) / rate))
            raise SlackAPIError("ratelimited", status=429, headers={"Retry-After": retry_after})
        self._buckets[key] = (tokens - 1, now)

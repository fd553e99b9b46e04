"""Runs an agent through the streaming run API."""

import re
from contextlib import aclosing

import structlog

from threadcite.messages import agents as agent_messages
from threadcite.protocols.agent import AgentError, AgentErrorKind, TokenProvider
from threadcite_adapters.agents.cortex.client import CortexClient, quote_segment
from threadcite_adapters.agents.cortex.errors import CortexAPIError
from threadcite_adapters.agents.cortex.run import CortexRun, RunProgress
from threadcite_adapters.agents.cortex.stream import StreamParser
from threadcite_adapters.agents.cortex.threads import ThreadClient
from threadcite_adapters.agents.cortex.wire import Json, to_object
from threadcite_adapters.http.client import ApiResponse

RUNS_PATH = "/api/v2/cortex/agent/runs"
REJECTION_KINDS = (AgentErrorKind.FATAL, AgentErrorKind.NOT_ALLOWED)
RUN_ENDED_STATUSES = (400, 404, 409)  # Or the account cannot address a run at all.

log = structlog.get_logger()


class RestTransport:
    def __init__(self, client: CortexClient, threads: ThreadClient) -> None:
        self._client = client
        self._threads = threads
        self._is_background_enabled = client.settings.background

    async def start_run(self, run: CortexRun, token_provider: TokenProvider) -> RunProgress:
        settings = self._client.settings
        version = f"/versions/{quote_segment(settings.version)}" if settings.version else ""
        path = f"{self._client.agent_path}{version}:run"
        body = run.build_request_body(settings.tool_choice) | {"stream": True}
        for is_background in (True, False) if self._is_background_enabled else (False,):
            request_body = body | {"background": True} if is_background else body
            try:
                async with aclosing(
                    self._follow_run(run, token_provider, "POST", path, request_body)
                ) as progress:
                    async for item in progress:
                        yield item
                return
            except CortexAPIError as error:
                # The error for unsupported background runs is undocumented. A rejected request
                # started nothing, so it is safe to retry in the foreground.
                is_background_error = re.search(r"\bbackground\b", error.message, re.IGNORECASE)
                is_rejected = (
                    is_background_error or error.status == 400
                ) and error.kind in REJECTION_KINDS
                if not is_background or not is_rejected or run.id:
                    raise
                if is_background_error:
                    self._is_background_enabled = False
                    log.info("cortex runs in foreground", detail=error.detail)

    async def resume_run(self, run: CortexRun, token_provider: TokenProvider) -> RunProgress:
        if not run.id:
            if not await self._threads.find_question(run, token_provider):
                raise AgentError(
                    AgentErrorKind.NO_TRACE, agent_messages.NO_TRACE, f"thread {run.thread}"
                )
            yield run.to_checkpoint()
        try:
            async with aclosing(self.replay_events(run, token_provider)) as progress:
                async for item in progress:
                    yield item
            return
        except CortexAPIError as error:
            if error.status not in RUN_ENDED_STATUSES:
                raise
        yield await self._threads.find_answer(run, token_provider)

    def replay_events(self, run: CortexRun, token_provider: TokenProvider) -> RunProgress:
        """Replay from the first event. Steps are keyed by id, so duplicates are harmless."""
        return self._follow_run(run, token_provider, "GET", f"{RUNS_PATH}/{quote_segment(run.id)}")

    async def cancel_run(self, run: CortexRun, token_provider: TokenProvider) -> None:
        """Request cancellation. After HTTP 202, which has no metadata, it is still pending."""
        if not run.id and not await self._threads.find_question(run, token_provider):
            return
        try:
            reply = await self._client.send_request(
                "POST", f"{RUNS_PATH}/{quote_segment(run.id)}/cancel", token_provider
            )
        except CortexAPIError as error:
            if error.status not in RUN_ENDED_STATUSES:
                raise
            return
        run.update_ids(to_object(to_object(reply).get("metadata")))

    async def _follow_run(
        self,
        run: CortexRun,
        token_provider: TokenProvider,
        method: str,
        path: str,
        body: Json | None = None,
    ) -> RunProgress:
        is_foreground = body is not None and "background" not in body
        parser = StreamParser(run)
        try:
            async with self._client.open_stream(
                method, path, token_provider, is_foreground=is_foreground, json=body
            ) as reply:
                if body:
                    run.request = reply.headers.get("X-Snowflake-Request-Id")
                async with aclosing(_read_progress(reply, run, parser)) as progress:
                    async for item in progress:
                        yield item
        except AgentError as error:
            # Long runs often drop the connection just after their final response.
            if not parser.has_response or error.kind is not AgentErrorKind.TRY_LATER:
                raise
        response = parser.build_response() if reply.is_streaming else to_object(reply.body)
        if not response or response.get("status") == "in_progress":
            raise AgentError(
                AgentErrorKind.TRY_LATER, agent_messages.CONNECTION_LOST, "no final response"
            )
        yield response


async def _read_progress(reply: ApiResponse, run: CortexRun, parser: StreamParser) -> RunProgress:
    previous_run_id = run.id
    if not reply.is_streaming:
        run.update_ids(to_object(to_object(reply.body).get("metadata")))
        if run.id != previous_run_id:
            yield run.to_checkpoint()
        return
    async with aclosing(reply.iter_events()) as events:
        async for event in events:
            try:
                step = parser.handle_event(event.event, event.data)
            except CortexAPIError:
                for interrupted in parser.close_calls():
                    yield interrupted
                raise
            if run.id != previous_run_id:
                previous_run_id = run.id
                yield run.to_checkpoint()
            if step:
                yield step
            # The answer's id may follow the response.
            if event.event == "done" or (parser.has_response and run.answer):
                return

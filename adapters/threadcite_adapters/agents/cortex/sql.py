"""Runs an agent through `DATA_AGENT_RUN`, as one statement of the SQL API."""

import asyncio
import json
from contextlib import aclosing
from dataclasses import replace

from threadcite.protocols.agent import AgentError, AgentErrorKind, Step, TokenProvider
from threadcite_adapters.agents.cortex import messages
from threadcite_adapters.agents.cortex.client import CortexClient
from threadcite_adapters.agents.cortex.errors import CortexAPIError
from threadcite_adapters.agents.cortex.rest import RestTransport
from threadcite_adapters.agents.cortex.run import CortexRun, RunProgress
from threadcite_adapters.agents.cortex.statements import StatementClient
from threadcite_adapters.agents.cortex.stream import STATUS_STEP
from threadcite_adapters.agents.cortex.threads import ThreadClient
from threadcite_adapters.agents.cortex.wire import parse_embedded_json, to_list, to_object

# Never with `background`: the agent's queries would outlive the session that they run in.
RUN_AGENT = "SELECT SNOWFLAKE.CORTEX.DATA_AGENT_RUN(?, ?)"
STATEMENT_GONE_CODES = ("000709", "000710")  # Unknown, or its result has expired.


class SqlTransport:
    """If a run's statement is gone, `rest` recovers the run from its thread."""

    def __init__(
        self,
        client: CortexClient,
        threads: ThreadClient,
        statements: StatementClient,
        rest: RestTransport,
    ) -> None:
        self._client = client
        self._threads = threads
        self._statements = statements
        self._rest = rest

    def start_run(self, run: CortexRun, token_provider: TokenProvider) -> RunProgress:
        return self._follow_run(run, token_provider, is_retry=False)

    def resume_run(self, run: CortexRun, token_provider: TokenProvider) -> RunProgress:
        return self._follow_run(run, token_provider, is_retry=True)

    async def _follow_run(
        self, run: CortexRun, token_provider: TokenProvider, *, is_retry: bool
    ) -> RunProgress:
        # A statement whose response was lost may be queued, and so absent from the thread.
        # Resubmitting it with the same idempotency key runs it at most once.
        if not run.statement and not (
            is_retry and (await self._threads.inspect_run(run, token_provider)).question
        ):
            await self._submit_run(run, token_provider, is_retry=is_retry)
            yield run.to_checkpoint()
        if run.statement:
            try:
                async with aclosing(
                    self._follow_statement(run, run.statement, token_provider)
                ) as progress:
                    async for item in progress:
                        yield item
                return
            except CortexAPIError as error:
                if error.status != 404 and error.vendor_code not in STATEMENT_GONE_CODES:
                    raise
        async with aclosing(self._rest.resume_run(run, token_provider)) as progress:
            async for item in progress:
                yield item

    async def cancel_run(self, run: CortexRun, token_provider: TokenProvider) -> None:
        if run.statement:
            await self._statements.cancel_statement(run.statement, token_provider)
        else:
            await self._rest.cancel_run(run, token_provider)

    async def _submit_run(
        self, run: CortexRun, token_provider: TokenProvider, *, is_retry: bool
    ) -> None:
        settings = self._client.settings
        # Aliases are stored in upper case, and `DATA_AGENT_RUN` does not fold the name.
        name = f"{settings.id}!{settings.version.upper()}" if settings.version else settings.id
        run.statement = await self._statements.submit_statement(
            RUN_AGENT,
            token_provider,
            values=[name, json.dumps(run.build_request_body(settings.tool_choice))],
            timeout_seconds=settings.deadline_minutes * 60,
            idempotency_key=run.submission,
            is_retry=is_retry,
        )

    async def _follow_statement(
        self, run: CortexRun, statement: str, token_provider: TokenProvider
    ) -> RunProgress:
        yield Step(STATUS_STEP, messages.WORKING)
        steps: asyncio.Queue[Step | None] = asyncio.Queue()
        result_task = asyncio.create_task(
            self._statements.wait_for_result(statement, token_provider)
        )
        result_task.add_done_callback(lambda _: steps.put_nowait(None))
        steps_task = asyncio.create_task(self._forward_steps(replace(run), token_provider, steps))
        try:
            while step := await steps.get():
                yield step
        finally:
            result_task.cancel()
            steps_task.cancel()
            await asyncio.gather(result_task, steps_task, return_exceptions=True)
        cells = [cell for row in to_list(result_task.result().get("data")) for cell in to_list(row)]
        response = parse_embedded_json(cells[0] if cells else None)
        run.update_ids(to_object(response.get("metadata")))
        yield response

    async def _forward_steps(
        self, run: CortexRun, token_provider: TokenProvider, steps: asyncio.Queue[Step | None]
    ) -> None:
        """Best effort: a statement reports no progress, so read steps from the run's events."""
        while True:
            try:
                if run.id or (await self._threads.inspect_run(run, token_provider)).question:
                    async with aclosing(self._rest.replay_events(run, token_provider)) as progress:
                        async for item in progress:
                            if isinstance(item, Step):
                                steps.put_nowait(item)
                    return
            except AgentError as error:
                if error.kind is not AgentErrorKind.TRY_LATER:
                    return
            await self._client.wait_poll_interval()

"""Snowflake's threads API. A thread stores the context, and the messages used for recovery."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

from threadcite.messages import agents as agent_messages
from threadcite.protocols.agent import AgentError, AgentErrorKind, TokenProvider
from threadcite.report.model import Opaque
from threadcite_adapters.agents.cortex import messages
from threadcite_adapters.agents.cortex.client import CortexClient, quote_segment
from threadcite_adapters.agents.cortex.errors import CortexAPIError
from threadcite_adapters.agents.cortex.run import CortexRun
from threadcite_adapters.agents.cortex.wire import (
    Json,
    parse_content_items,
    parse_embedded_json,
    to_object,
    to_objects,
    to_text,
    to_unsigned_int,
)

THREADS_PATH = "/api/v2/cortex/threads"
ORIGIN = "threadcite"
PAGE_SIZE = 4  # Messages embed result sets, and the target is usually the newest message.
MAX_POLLS = 5  # Messages are stored asynchronously, so one poll does not prove absence.
MAX_POLLS_WITHOUT_STATUS = 60  # For a thread that reports no status.


class ThreadNotFoundError(AgentError):
    def __init__(self, detail: str) -> None:
        super().__init__(AgentErrorKind.CONVERSATION_GONE, agent_messages.CONVERSATION_GONE, detail)


@dataclass(frozen=True, slots=True)
class ThreadMessage:
    id: int | None
    parent_id: int
    role: str
    request_id: str
    payload: Json

    @property
    def text(self) -> str:
        items = parse_content_items(self.payload.get("content"))
        if items and items[0][0] == "tool_result":  # A reply to `ask_user_question`.
            items = parse_content_items(items[0][1].get("content"))
        return " ".join(to_text(body.get("text")) for kind, body in items if kind == "text")


@dataclass(frozen=True, slots=True)
class RunSnapshot:
    """The messages of one run and the thread's status, from one poll."""

    question: ThreadMessage | None
    answer: ThreadMessage | None
    thread_status: str  # Empty if Snowflake omits it.

    @property
    def response(self) -> Json | None:
        """The answer's payload, once the run has ended."""
        payload = self.answer.payload if self.answer else None
        return None if payload and payload.get("status") == "in_progress" else payload


class ThreadClient:
    def __init__(self, client: CortexClient) -> None:
        self._client = client

    async def prepare_run(
        self, question: str, conversation: Opaque, token_provider: TokenProvider
    ) -> CortexRun:
        """Create or read the thread first, so that a resume can find the question in it."""
        if conversation is None:
            return CortexRun(question, await self.create_thread(token_provider), 0)
        thread, parent = conversation["thread"], conversation["parent"]
        status, newest = await self._fetch_page(thread, token_provider, page_size=1)
        if parent is None:
            _, messages = await self._fetch_messages_until(
                thread, token_provider, lambda m: m.role == "assistant"
            )
            parent = next((m.id for m in messages if m.role == "assistant"), None) or 0
        newest_id = newest[0].id if newest else None
        is_busy, clarifications = status == "IN_PROGRESS", conversation.get("clarifications", [])
        return CortexRun(
            question, thread, parent, newest_id, is_busy, clarifications=clarifications
        )

    async def create_thread(self, token_provider: TokenProvider) -> int:
        reply = await self._client.send_request(
            "POST", THREADS_PATH, token_provider, json={"origin_application": ORIGIN}
        )
        if thread := to_unsigned_int(to_object(reply).get("thread_id", reply)):
            return thread
        raise AgentError(
            AgentErrorKind.FATAL, agent_messages.UNREADABLE, "the new thread has no id"
        )

    async def delete_thread(self, thread: int, token_provider: TokenProvider) -> None:
        try:
            await self._client.send_request(
                "DELETE", f"{THREADS_PATH}/{quote_segment(thread)}", token_provider
            )
        except CortexAPIError as error:
            if not _is_gone(error):
                raise

    async def inspect_run(self, run: CortexRun, token_provider: TokenProvider) -> RunSnapshot:
        """Poll once for messages added since `run` began, and update the ids in `run`."""
        status, fetched = await self._fetch_messages_until(
            run.thread, token_provider, lambda m: m.id == run.newest_before
        )
        added = list(takewhile(lambda m: m.id != run.newest_before, fetched))
        question = next((m for m in reversed(added) if _is_question(m, run)), None)
        if question:
            run.update_ids({"user_message_id": question.id})
            run.request = run.request or question.request_id
        replies = (m for m in added if m.role == "assistant" and m.parent_id == run.message)
        answer = next(replies, None)
        if answer:
            run.answer = answer.id
        return RunSnapshot(question, answer, status)

    async def find_question(self, run: CortexRun, token_provider: TokenProvider) -> bool:
        """Whether Snowflake accepted a question whose response was lost."""
        for _ in range(MAX_POLLS - 1):
            try:
                if (await self.inspect_run(run, token_provider)).question:
                    return True
            except AgentError as error:
                # Only the last poll must succeed. Raising here would reset the poll count.
                if not error.is_retryable or error.retry_after:
                    raise
            await self._client.wait_poll_interval()
        snapshot = await self.inspect_run(run, token_provider)
        if snapshot.question:
            return True
        if snapshot.thread_status == "IN_PROGRESS" and not run.busy_before:
            raise AgentError(
                AgentErrorKind.TRY_LATER, agent_messages.CONNECTION_LOST, "the run is not named yet"
            )
        return False

    async def find_answer(self, run: CortexRun, token_provider: TokenProvider) -> Json:
        """The stored response of a run whose events can no longer be followed."""
        poll_count = 0
        while True:
            snapshot = await self.inspect_run(run, token_provider)
            if snapshot.response is not None:
                return snapshot.response
            poll_count += snapshot.thread_status != "IN_PROGRESS"
            if poll_count >= MAX_POLLS and snapshot.thread_status:
                raise AgentError(
                    AgentErrorKind.FATAL, messages.NO_ANSWER, f"run {run.id} left no answer"
                )
            if poll_count == MAX_POLLS_WITHOUT_STATUS:
                raise AgentError(
                    AgentErrorKind.TRY_LATER, messages.NO_ANSWER, f"run {run.id} is silent"
                )
            await self._client.wait_poll_interval()

    async def wait_until_stopped(
        self, run: CortexRun, token_provider: TokenProvider
    ) -> Json | None:
        """Poll a cancelled run until it ends, and return its stored response, if any."""
        poll_count = 0
        while True:
            snapshot = await self.inspect_run(run, token_provider)
            poll_count += 1
            if snapshot.thread_status == "IN_PROGRESS":
                has_ended = (
                    run.busy_before and not snapshot.question
                )  # The active run is an earlier one.
            else:
                has_ended = bool(snapshot.thread_status) or poll_count >= MAX_POLLS
            if has_ended or snapshot.response is not None:
                return snapshot.response
            await self._client.wait_poll_interval()

    async def _fetch_messages_until(
        self, thread: int, token_provider: TokenProvider, is_target: Callable[[ThreadMessage], bool]
    ) -> tuple[str, list[ThreadMessage]]:
        """Return the status and messages, newest first, until a page matches `is_target`."""
        status, page = await self._fetch_page(thread, token_provider, page_size=PAGE_SIZE)
        messages = list(page)
        while len(page) >= PAGE_SIZE and not any(map(is_target, page)) and (cursor := page[-1].id):
            _, page = await self._fetch_page(
                thread, token_provider, page_size=PAGE_SIZE, last_message_id=cursor
            )
            if page and page[-1].id == cursor:
                break  # The cursor was ignored.
            messages += page
        return status, messages

    async def _fetch_page(
        self, thread: int, token_provider: TokenProvider, **params: int
    ) -> tuple[str, list[ThreadMessage]]:
        path = f"{THREADS_PATH}/{quote_segment(thread)}"
        try:
            page = to_object(
                await self._client.send_request("GET", path, token_provider, params=params)
            )
        except CortexAPIError as error:
            if _is_gone(error):
                raise ThreadNotFoundError(error.detail) from None
            raise
        status = to_text(to_object(page.get("metadata")).get("status"))
        return status, [
            ThreadMessage(
                to_unsigned_int(message.get("message_id")),
                to_unsigned_int(message.get("parent_id")) or 0,
                # A compaction is a summary that Snowflake wrote, not a turn.
                "" if message.get("message_type") == "compaction" else to_text(message.get("role")),
                to_text(message.get("request_id")),
                parse_embedded_json(message.get("message_payload")),
            )
            for message in to_objects(page.get("messages"))
        ]


def _is_gone(error: CortexAPIError) -> bool:
    return error.status == 404 or error.kind is AgentErrorKind.CONVERSATION_GONE


def _is_question(message: ThreadMessage, run: CortexRun) -> bool:
    if run.message:
        return message.id == run.message
    has_same_text = message.text.split() == run.question.split()
    return message.role == "user" and message.parent_id == run.parent and has_same_text

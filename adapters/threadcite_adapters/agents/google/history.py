"""Recovers one question's turn from a conversation's stored messages.

Google has no run id and no end marker, so a turn is located by the message that precedes it.
"""

import asyncio
import hashlib
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from threadcite.messages import agents as agent_messages
from threadcite.protocols.agent import (
    AgentError,
    AgentErrorKind,
    AgentEvent,
    Finished,
    TokenProvider,
)
from threadcite.report.model import Opaque
from threadcite_adapters.agents.google import messages, wire
from threadcite_adapters.agents.google.service import GoogleAPIError, GoogleService
from threadcite_adapters.agents.google.turn import GoogleTurn

DEADLINE_SECONDS = 300  # Google's time limit for one turn.
_POLL_COUNT = 15  # Per `recovery_seconds`.
_GRACE_FRACTION = 1 / 6  # Of `recovery_seconds`, for an ended turn's messages to be stored.
_MAX_FAILED_POLLS = 3  # Consecutive. Beyond this, the core's retry logic takes over.
_PAGE_SIZE = 10  # A message can hold 3 MB, and a page must fit the response size limit.


@dataclass(frozen=True)
class GoogleRun:
    """The field names are keys of stored JSON."""

    conversation: str
    question: str  # From `hash_question`.
    after: str | None  # The key of the last message stored before the question was sent.
    overlaps: bool  # An earlier turn may still have been writing to the conversation.
    ends_by: float = 0  # The turn's deadline. Set once the response has started.
    refusal: str | None = None  # The reason for a server error. Empty if a gateway gave none.


def hash_question(question: str) -> str:
    return hashlib.sha256(" ".join(question.split()).encode(errors="replace")).hexdigest()


async def fetch_last_message(
    service: GoogleService, conversation: str, token_provider: TokenProvider
) -> wire.StoredMessage | None:
    async with aclosing(service.iter_pages(f"{conversation}/messages", token_provider, 1)) as pages:
        async for page in pages:
            if stored := wire.parse_model(wire.MessagePage, page).messages:
                return stored[0]
    return None


async def recover_turn(
    service: GoogleService, run: GoogleRun, next_conversation: Opaque, token_provider: TokenProvider
) -> AsyncGenerator[AgentEvent]:
    """Poll the stored turn until it ends or no message arrives for `recovery_seconds`."""
    idle_timeout = service.settings.recovery_seconds
    turn, handled_count, last_key = GoogleTurn(service.settings), 0, run.after
    stored: list[wire.SystemMessage] | None = None
    changed_at, failure_count = time.time(), 0
    while True:
        polled_at = time.time()
        try:
            latest = await fetch_last_message(service, run.conversation, token_provider)
            if latest and latest.key != last_key:
                last_key, stored = (
                    latest.key,
                    await _fetch_turn_messages(service, run, token_provider),
                )
                changed_at = time.time()
        except AgentError as error:
            if isinstance(error, GoogleAPIError) and error.status == 404:
                stored = None
                break
            # Raising restarts the idle timeout, which frequent errors would extend forever.
            failure_count += 1
            if not error.is_retryable or failure_count > _MAX_FAILED_POLLS:
                raise
            await asyncio.sleep(max(error.retry_after or 0, idle_timeout / _POLL_COUNT))
            continue
        failure_count = 0
        if stored is not None and run.overlaps:
            break  # The messages of overlapping turns are indistinguishable.
        for message in (stored or [])[handled_count:]:
            handled_count += 1
            for step in turn.handle_message(message):
                yield step
        if turn.has_ended and not turn.has_pending_work:
            yield Finished(await turn.build_report(), next_conversation)
            return
        deadline = _compute_poll_deadline(
            run, changed_at, idle_timeout, is_question_stored=stored is not None
        )
        if polled_at >= deadline:
            break
        await asyncio.sleep(min(idle_timeout / _POLL_COUNT, deadline - polled_at))
    if stored is None:
        text = messages.INCOMPLETE if run.ends_by else agent_messages.NO_TRACE
        raise AgentError(AgentErrorKind.NO_TRACE, text, "the question was not stored")
    if run.refusal and not turn.has_ended:
        text = agent_messages.append_vendor_message(messages.FAILED, run.refusal)
        raise AgentError(AgentErrorKind.FATAL, text, "the stored turn failed")
    if not (turn.is_plausibly_complete or turn.has_ended):
        raise AgentError(
            AgentErrorKind.FATAL, messages.INCOMPLETE, f"{len(stored)} messages were stored"
        )
    yield Finished(await turn.build_report(messages.RECOVERED), next_conversation)


def _compute_poll_deadline(
    run: GoogleRun, changed_at: float, idle_timeout: float, *, is_question_stored: bool
) -> float:
    """When to stop polling, given that the last message arrived at `changed_at`."""
    # After a gateway error, a stored question may still be running.
    if run.refusal or (run.refusal is not None and not is_question_stored):
        return changed_at + idle_timeout * _GRACE_FRACTION
    if run.ends_by:
        return min(changed_at + idle_timeout, run.ends_by + idle_timeout * _GRACE_FRACTION)
    return changed_at + idle_timeout


async def _fetch_turn_messages(
    service: GoogleService, run: GoogleRun, token_provider: TokenProvider
) -> list[wire.SystemMessage] | None:
    """The messages after the question, oldest first. None if the question is not stored."""
    turn, replies = None, list[wire.SystemMessage]()
    name = f"{run.conversation}/messages"
    async with aclosing(service.iter_pages(name, token_provider, _PAGE_SIZE)) as pages:
        async for page in pages:
            for stored in wire.parse_model(wire.MessagePage, page).messages:  # Newest first.
                if stored.key == run.after:
                    return turn
                if user_message := stored.message.user_message:
                    if hash_question(user_message.text) == run.question:
                        turn = replies[::-1]
                    replies = []
                elif stored.message.system_message:
                    replies.append(stored.message.system_message)
    return turn

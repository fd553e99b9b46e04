"""Creates and reclassifies the `AgentError`s of HTTP requests."""

from collections.abc import Iterator
from contextlib import contextmanager

from threadcite.messages import agents as messages
from threadcite.protocols.agent import AgentError, AgentErrorCode, AgentErrorKind


def create_credentials_error(kind: AgentErrorKind, detail: str) -> AgentError:
    code = AgentErrorCode.CREDENTIALS_REFUSED
    return AgentError(kind, messages.CREDENTIALS_REFUSED, detail, code=code)


@contextmanager
def mark_question_unsent() -> Iterator[None]:
    """Turn TRY_LATER into BUSY: the block does not send the question, so a retry is safe."""
    try:
        yield
    except AgentError as error:
        if error.kind is AgentErrorKind.TRY_LATER:
            error.kind = AgentErrorKind.BUSY
        raise

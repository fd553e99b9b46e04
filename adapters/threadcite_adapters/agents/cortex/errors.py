"""Classifies Snowflake's errors, from the HTTP status or the body of a successful response."""

import re
from typing import Any

from threadcite.messages import agents as agent_messages
from threadcite.protocols.agent import AgentError, AgentErrorCode, AgentErrorKind
from threadcite_adapters.agents.cortex import messages
from threadcite_adapters.agents.cortex.wire import Json, to_object, to_text
from threadcite_adapters.http.client import classify_status

INVALID_TOKEN_CODES = {
    *("390100", "390103", "390104", "390111", "390112", "390114", "390195", "390303", "390318"),
    *("394400", "394401", "394402", "394407", "407002"),
}
NO_PRIVILEGE_CODES = {"399513", "002003", "003001"}
SQL_CANCELLED, SQL_TIMED_OUT = "000604", "000630"

# Most bad requests share one code, so only the message identifies a missing or full thread.
_THREAD = r"\b(?:thread|parent[ _]message)(?:[ _]id)?\b"
_CONVERSATION_GONE = re.compile(
    rf"{_THREAD}.{{0,40}}\b(?:not found|not exist|not authorized)|(?:unknown|invalid) {_THREAD}"
    r"|context (?:window|length)|prompt is too long",
    re.IGNORECASE,
)


class CortexAPIError(AgentError):
    """Keeps Snowflake's status, code and message, which some callers handle specially."""

    def __init__(
        self,
        kind: AgentErrorKind,
        text: str,
        status: int,
        body: Json,
        code: AgentErrorCode = AgentErrorCode.OTHER,
    ) -> None:
        self.status = status
        self.vendor_code = get_vendor_code(body)
        self.message = to_text(body.get("message"))
        ids = (self.vendor_code, body.get("request_id"), body.get("statementHandle"))
        loggable_ids = [part for part in ids if re.fullmatch(r"[\w-]{1,64}", to_text(part))]
        super().__init__(
            kind, text, " ".join([f"HTTP {status}", *map(str, loggable_ids)]), code=code
        )


def get_vendor_code(body: Json) -> str:
    return str(body.get("code") or body.get("error_code") or "")


def classify_response(status: int, reply: Any) -> AgentError | None:
    body = to_object(reply)
    if get_vendor_code(body) in INVALID_TOKEN_CODES:
        return CortexAPIError(
            AgentErrorKind.SIGNED_OUT,
            agent_messages.CREDENTIALS_REFUSED,
            status,
            body,
            code=AgentErrorCode.CREDENTIALS_REFUSED,
        )
    status_error = classify_status(status)
    if status_error is None:
        return (
            classify_failure(body, status, messages.REFUSED)
            if body.get("success") is False
            else None
        )
    if status == 408 and "statementHandle" in body:
        return CortexAPIError(AgentErrorKind.FATAL, messages.TIMED_OUT, status, body)
    if status_error.kind is AgentErrorKind.FATAL:
        return classify_failure(body, status, messages.REFUSED)
    return CortexAPIError(
        status_error.kind, status_error.text, status, body, code=status_error.code
    )


def classify_failure(
    body: Json, status: int = 200, advice: str = messages.FAILED
) -> CortexAPIError:
    """Classify an error object that is not retryable."""
    code, message = get_vendor_code(body), to_text(body.get("message"))
    kind = AgentErrorKind.FATAL
    if _CONVERSATION_GONE.search(message):
        kind, advice = AgentErrorKind.CONVERSATION_GONE, agent_messages.CONVERSATION_GONE
    elif status in (403, 404) or code in NO_PRIVILEGE_CODES:
        kind, advice = AgentErrorKind.NOT_ALLOWED, messages.NOT_ALLOWED
    elif code == SQL_CANCELLED:
        advice = agent_messages.CANCELLED_ELSEWHERE
    elif code == SQL_TIMED_OUT:
        advice = messages.TIMED_OUT
    return CortexAPIError(kind, agent_messages.append_vendor_message(advice, message), status, body)


def raise_unless_answered(response: Json) -> None:
    """Raise if `response` is an error, or the partial output of an interrupted run."""
    status = response.get("status")
    if status == "cancelled":
        raise CortexAPIError(
            AgentErrorKind.FATAL, agent_messages.CANCELLED_ELSEWHERE, 200, {"code": status}
        )
    if status == "timed_out":
        raise CortexAPIError(AgentErrorKind.FATAL, messages.TIMED_OUT, 200, {"code": status})
    if status == "error" or response.get("error") or get_vendor_code(response):
        error = response.get("error")
        raise classify_failure(
            {"message": error} if isinstance(error, str) else to_object(error) or response
        )
    if not isinstance(response.get("content"), list):
        raise AgentError(
            AgentErrorKind.FATAL, agent_messages.UNREADABLE, "the response has no content"
        )

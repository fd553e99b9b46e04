"""Maps Slack's error responses and network errors to `ChatError`."""

from collections.abc import Mapping
from typing import Any

import aiohttp

from threadcite.protocols.chat import ChatError, ChatErrorKind
from threadcite_adapters.http.session import describe_error, is_unsent, parse_retry_after

# Slack reports this as `invalid_blocks`, with the reason only in the error text.
FILE_NOT_READY = "invalid_slack_file"

AUTHENTICATION_ERRORS = frozenset(
    {
        "HTTP 401",
        "account_inactive",
        "invalid_auth",
        "not_allowed_token_type",
        "not_authed",
        "token_expired",
        "token_revoked",
        "two_factor_setup_required",
    }
)
TOKEN_ERRORS = AUTHENTICATION_ERRORS | {"missing_scope"}

_CODES_BY_KIND = {
    ChatErrorKind.THROTTLED: ("ratelimited", "rate_limited", "message_limit_exceeded"),
    ChatErrorKind.UNAVAILABLE: (
        "service_unavailable",
        "request_timeout",
        "team_added_to_org",
        "org_login_required",
        "update_failed",
        "external_channel_migrating",
        "fetch_members_failed",
    ),
    ChatErrorKind.UNKNOWN: ("internal_error", "fatal_error"),
    ChatErrorKind.TOO_BIG: (
        "msg_too_long",
        "msg_blocks_too_long",
        "msg_blocks_too_many",
        "view_too_large",
    ),
    ChatErrorKind.REFUSED: (
        "block_mismatch",
        "invalid_arguments",
        "invalid_attachments",
        "invalid_blocks",
        "invalid_blocks_format",
        "no_text",
    ),
    ChatErrorKind.NO_UPLOAD: (
        "blocked_file_type",
        "file_deleted",
        "file_is_deleted",
        "file_not_found",
        "file_share_limit_reached",
        "max_file_sharing_exceeded",
        "missing_file_data",
        "posting_to_channel_denied",  # The channel accepts no files or image blocks.
        "unable_to_share_files",
    ),
    ChatErrorKind.GONE: ("message_not_found", "cant_update_message", "edit_window_closed"),
}
_KIND_BY_CODE = {code: kind for kind, codes in _CODES_BY_KIND.items() for code in codes}


def classify_response(
    status: int, headers: Mapping[str, str], body: Mapping[str, Any]
) -> ChatError:
    code = str(body.get("error") or f"HTTP {status}")
    # The reasons can quote the message, so they must not reach the `ChatError`.
    reasons = f"{body.get('errors')} {body.get('response_metadata')}".lower()
    if status == 429:
        kind = ChatErrorKind.THROTTLED
    elif code == "invalid_blocks" and "invalid slack file" in reasons:
        kind, code = ChatErrorKind.NO_UPLOAD, FILE_NOT_READY
    elif status == 413 or "only_one_table" in reasons or "items allowed" in reasons:
        kind = ChatErrorKind.TOO_BIG
    elif code in _KIND_BY_CODE:
        kind = _KIND_BY_CODE[code]
    elif status in (408, 503):
        kind = ChatErrorKind.UNAVAILABLE
    elif status >= 500 or (status == 200 and "error" not in body):
        kind = ChatErrorKind.UNKNOWN
    else:
        kind = ChatErrorKind.FORBIDDEN
    return ChatError(kind, code, retry_after=parse_retry_after(headers))


def classify_network_error(error: aiohttp.ClientError | TimeoutError) -> ChatError:
    kind = ChatErrorKind.UNAVAILABLE if is_unsent(error) else ChatErrorKind.UNKNOWN
    return ChatError(kind, describe_error(error))


def to_idempotent_call_error(error: ChatError) -> ChatError:
    """Maps UNKNOWN to UNAVAILABLE, because an idempotent call is safe to retry."""
    return (
        ChatError(ChatErrorKind.UNAVAILABLE, error.detail)
        if error.kind is ChatErrorKind.UNKNOWN
        else error
    )

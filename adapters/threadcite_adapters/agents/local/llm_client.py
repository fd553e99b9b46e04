"""A client for an OpenAI-compatible chat completions endpoint."""

import json
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from threadcite.messages.agents import UNREADABLE
from threadcite.protocols.agent import AgentError, AgentErrorKind
from threadcite_adapters.agents.local import messages
from threadcite_adapters.agents.local.settings import Settings
from threadcite_adapters.http.client import ApiClient, classify_status
from threadcite_adapters.http.tokens import StaticTokenProvider, parse_static_token
from threadcite_adapters.sdk.settings import Secrets

_CONTEXT_FULL = re.compile(r"context[ _](length|size|window)", re.IGNORECASE)
_THINKING = re.compile(r"\A\s*<think>.*?(</think>|\Z)", re.DOTALL)
# A server leaves a call in the text if it can't parse it, or was told to allow none.
_UNPARSED_CALL = re.compile(r'<tool_call>|\[TOOL_CALLS\]|<function=|"name":\s*"run_sql"')


class FunctionCall(BaseModel):
    name: str
    arguments: str | dict[str, Any] = ""


class ToolCall(BaseModel):
    id: str
    function: FunctionCall


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[ToolCall] | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


@dataclass(frozen=True)
class LLMReply:
    text: str  # Empty if there is a tool call, whose text is only a plan.
    calls: Sequence[ToolCall]
    is_truncated: bool
    message: dict[str, Any]  # Sent back unchanged: some servers keep their reasoning in it.


@dataclass(frozen=True)
class LLMClient:
    api: ApiClient
    name: str
    key: StaticTokenProvider

    async def create_completion(self, messages: Sequence[Any], **options: Any) -> LLMReply:
        request = {"model": self.name, "messages": messages, **options}
        # Nothing is streamed, but naming a stream makes `idle_seconds` the time limit.
        async with self.api.open_response(
            "POST", "/chat/completions", self.key, json=request, stream_type="text/event-stream"
        ) as reply:
            body = reply.body
        try:
            choice = _Completion.model_validate(body).choices[0]
        except ValidationError:
            raise AgentError(
                AgentErrorKind.TRY_LATER, UNREADABLE, "not a chat completion"
            ) from None
        message, raw_message = choice.message, body["choices"][0]["message"]
        for call in raw_message.get("tool_calls") or []:
            if not _is_json(call["function"].get("arguments", "")):
                call["function"]["arguments"] = "{}"  # Some servers reject their own invalid JSON.
        text = _THINKING.sub("", message.content or message.refusal or "").strip()
        return LLMReply(
            text="" if message.tool_calls or _UNPARSED_CALL.search(text) else text,
            calls=message.tool_calls or [],
            is_truncated=choice.finish_reason in ("length", "content_filter"),
            message=raw_message,
        )


def _is_json(arguments: str | dict[str, Any]) -> bool:
    try:
        return isinstance(arguments, dict) or isinstance(json.loads(arguments), dict)
    except ValueError, RecursionError:
        return False


@asynccontextmanager
async def open_llm_client(settings: Settings, secrets: Secrets) -> AsyncIterator[LLMClient]:
    if "api_key_env" in settings.model_fields_set:
        key = secrets.require(settings.api_key_env, "the model's API key")
    else:
        key = secrets.get(settings.api_key_env) or ""  # A model on this machine needs none.
    async with ApiClient(
        settings.model_url or "", _classify_response, idle_seconds=settings.idle_seconds
    ) as api:
        yield LLMClient(api, settings.model, parse_static_token(settings.api_key_env, key))


def _classify_response(status: int, body: Any) -> AgentError | None:
    error = body.get("error", body) if isinstance(body, dict) else ""
    fields = error if isinstance(error, dict) else {"message": error}
    message, code = str(fields.get("message") or ""), str(fields.get("code"))
    detail = f"HTTP {status} from the model"
    if status in (401, 403):  # The message can quote the key.
        return AgentError(AgentErrorKind.NOT_ALLOWED, messages.MODEL_REFUSED_KEY, detail)
    if status == 404:
        return AgentError(AgentErrorKind.FATAL, messages.MODEL_NOT_FOUND, detail)
    if status == 402 or code == "insufficient_quota":
        return AgentError(AgentErrorKind.FATAL, messages.MODEL_NO_CREDIT, detail)
    if status == 413 or (status == 400 and _CONTEXT_FULL.search(f"{code} {message}")):
        return AgentError(AgentErrorKind.CONVERSATION_GONE, messages.MODEL_CONTEXT_FULL, detail)
    if status in (400, 422):
        return AgentError(
            AgentErrorKind.FATAL, messages.append_reason(messages.MODEL_REFUSED, message), detail
        )
    if status >= 500 and message and (status_error := classify_status(status)):
        return AgentError(
            status_error.kind, messages.append_reason(messages.MODEL_FAILED, message), detail
        )
    return None

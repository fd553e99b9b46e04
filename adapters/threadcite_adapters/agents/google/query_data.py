"""The stateless `:queryData` transport, for AlloyDB, Spanner and Cloud SQL."""

from collections.abc import AsyncGenerator

from threadcite.messages import agents as agent_messages
from threadcite.protocols.agent import (
    AgentError,
    AgentErrorKind,
    AgentEvent,
    Checkpoint,
    Finished,
    Step,
    TokenProvider,
)
from threadcite.report.model import DataTable, Opaque, Part, Prose, Report, Result, Source
from threadcite_adapters.agents.common import citation_markers
from threadcite_adapters.agents.google import messages, results, wire
from threadcite_adapters.agents.google.service import GoogleService, Json
from threadcite_adapters.http.errors import mark_question_unsent

# Supported by `:chat` in every API version. All other datasource kinds are databases.
CHAT_DATASOURCES = frozenset({"bq", "looker", "studio"})
_MAX_HISTORY_QUESTIONS = 5
_SOURCE_TITLE = "Database query"
_STEP_TITLE = "Querying the database"


class QueryDataTransport:
    def __init__(self, service: GoogleService) -> None:
        self._service = service

    async def start_run(
        self, question: str, conversation: Opaque, token_provider: TokenProvider
    ) -> AsyncGenerator[AgentEvent]:
        if conversation and "questions" not in conversation:
            raise AgentError(
                AgentErrorKind.CONVERSATION_GONE,
                agent_messages.CONVERSATION_GONE,
                "the conversation was created by :chat",
            )
        history = conversation["questions"] if conversation else []
        yield Checkpoint({"stateless": True}, conversation)
        with mark_question_unsent():
            request = await self._build_request(_build_prompt(question, history), token_provider)
        yield Step("query", _STEP_TITLE)
        async with self._service.send_question("queryData", request, token_provider) as reply:
            await reply.read_body()
        answer = wire.parse_model(wire.QueryReply, reply.body)
        sql, result = answer.generated_query or None, answer.query_result
        if result and result.query_execution_error:
            yield Step("query", _STEP_TITLE, "failed", sql=sql)
            text = agent_messages.append_vendor_message(
                messages.QUERY_FAILED, result.query_execution_error
            )
            raise AgentError(AgentErrorKind.FATAL, text, "queryExecutionError")
        row_count = len(result.rows) if result else None
        yield Step("query", _STEP_TITLE, "done", row_count, sql)
        yield Finished(
            _build_report(answer), {"questions": [*history, question][-_MAX_HISTORY_QUESTIONS:]}
        )

    async def _build_request(self, prompt: str, token_provider: TokenProvider) -> Json:
        settings = self._service.settings
        agent = await self._service.call_api("GET", settings.id, token_provider)
        references = self._service.get_context(agent).get("datasourceReferences", {})
        if not references.keys() - CHAT_DATASOURCES or "deleteTime" in agent:
            raise AgentError(
                AgentErrorKind.FATAL, messages.NO_DATABASE, "no database in the context"
            )
        context = {"datasourceReferences": references}
        if parameters := settings.secure_view_parameters:
            pairs = [{"key": key, "value": value} for key, value in parameters.items()]
            context["parameterizedSecureViewParameters"] = {"parameters": pairs}
        outputs = ("QueryResult", "NaturalLanguageAnswer", "Explanation", "DisambiguationQuestion")
        options = {f"generate{name}": True for name in outputs}
        return {"prompt": prompt, "context": context, "generationOptions": options}


def _build_prompt(question: str, history: list[str]) -> str:
    """`:queryData` stores no history, so earlier questions go in the prompt."""
    if not history:
        return question
    history_text = "".join(f"- {' '.join(earlier.split())}\n" for earlier in history)
    return (
        f"Earlier questions, as context only:\n{history_text}\nThe question to answer:\n{question}"
    )


def _build_report(answer: wire.QueryReply) -> Report:
    texts = [answer.natural_language_answer, *answer.disambiguation_question]
    parts: list[Part] = [
        Prose(citation_markers.insert_citations(text, {})) for text in texts if text.strip()
    ]
    result = _convert_result(answer.query_result) if answer.query_result else None
    if result and result.columns:
        parts.append(DataTable(_SOURCE_TITLE, result, 1))
    if not parts:
        text = agent_messages.append_vendor_message(messages.EMPTY, answer.intent_explanation)
        raise AgentError(AgentErrorKind.FATAL, text, "the reply has no answer")
    sql, excerpt = answer.generated_query or None, answer.intent_explanation or None
    return Report(parts, [Source(1, _SOURCE_TITLE, sql, excerpt, result)] if sql or result else [])


def _convert_result(result: wire.QueryResult) -> Result:
    columns = [results.convert_column(column) for column in result.columns]
    rows = [[cell.value for cell in row.values] for row in result.rows]
    if any(len(row) != len(columns) for row in rows):
        raise AgentError(
            AgentErrorKind.FATAL, agent_messages.UNREADABLE, "a row does not match the columns"
        )
    if result.total_row_count > len(rows):
        return Result(columns, rows, result.total_row_count, complete=False)
    if result.partial_result:
        return Result(columns, rows, complete=False)
    if len(rows) in results.ROW_LIMITS:
        return Result(columns, rows)
    return Result(columns, rows, len(rows), complete=True)

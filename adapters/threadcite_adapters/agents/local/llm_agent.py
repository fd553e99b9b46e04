"""Answers with a language model that calls `run_sql` for at most `max_steps` steps."""

import asyncio
import json
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from pydantic import BaseModel, ValidationError

from threadcite.protocols.agent import AgentError, AgentErrorKind, AgentEvent, Finished, Step
from threadcite.report.model import DataTable, Prose, Report, Source
from threadcite_adapters.agents.local import messages, prompt
from threadcite_adapters.agents.local.citations import parse_report_parts, strip_citations
from threadcite_adapters.agents.local.context_file import AgentContext
from threadcite_adapters.agents.local.database import Database, QueryError
from threadcite_adapters.agents.local.history import History
from threadcite_adapters.agents.local.llm_client import LLMClient, LLMReply, ToolCall


class _RunSqlArguments(BaseModel):
    sql: str
    title: str | None = None


@dataclass(frozen=True)
class LLMAgent:
    llm_client: LLMClient
    agent_context: AgentContext
    database: Database
    max_steps: int
    notes: Sequence[str]

    async def answer_question(self, question: str, history: History) -> AsyncGenerator[AgentEvent]:
        try:
            columns = await self.database.run_query(
                prompt.COLUMNS_QUERY, max_rows=prompt.MAX_COLUMNS
            )
        except QueryError as error:
            text = messages.append_reason(messages.CANNOT_OPEN, str(error))
            raise AgentError(AgentErrorKind.FATAL, text, "the tables cannot be listed") from None
        llm_messages = prompt.build_initial_messages(
            self.agent_context, columns, self.max_steps, history, question
        )
        sources: list[Source] = []
        step_count = 0
        for round_index in count():
            thinking = f"model-{round_index}", "Reading the results" if round_index else "Planning"
            yield Step(*thinking)
            reply = await self._request_reply(llm_messages, step_count, history)
            yield Step(*thinking, "done")
            if not reply.calls or step_count >= self.max_steps:
                break
            llm_messages.append(reply.message)
            for call in reply.calls:
                step_count += 1
                tool_result: dict[str, Any] = {}
                if step_count > self.max_steps:
                    tool_result["error"] = prompt.LAST_STEP
                elif (query := _parse_sql_call(call)) is None:
                    tool_result["error"] = prompt.BAD_CALL
                else:
                    title = " ".join((query.title or "").split())[:120] or "Query"
                    step = f"query-{step_count}", title
                    yield Step(*step, sql=query.sql)
                    try:
                        result = await self.database.run_query(query.sql)
                    except QueryError as error:
                        tool_result["error"] = str(error)
                        yield Step(*step, "failed", sql=query.sql)
                    else:
                        number, handle = len(sources) + 1, {"sql": query.sql, "values": {}}
                        sources.append(Source(number, title, query.sql, None, result, None, handle))
                        tool_result = prompt.build_result_preview(sources[-1])
                        yield Step(*step, "done", result.total, query.sql)
                if step_count == self.max_steps:
                    tool_result["note"] = prompt.LAST_STEP
                content = json.dumps(tool_result, ensure_ascii=False)
                llm_messages.append({"role": "tool", "tool_call_id": call.id, "content": content})

        sql = "\n".join(f"-- {source.title}\n{source.sql}" for source in sources)
        history_answer = strip_citations(reply.text) or messages.NO_REPORT
        report = await asyncio.to_thread(self._build_report, question, reply, sources, step_count)
        yield Finished(report, history.with_turn(question, history_answer, sql))

    async def _request_reply(
        self, llm_messages: Sequence[Any], step_count: int, history: History
    ) -> LLMReply:
        choice = "auto" if step_count < self.max_steps else "none"
        try:
            return await self.llm_client.create_completion(
                llm_messages, tools=[prompt.RUN_SQL_TOOL], tool_choice=choice
            )
        except AgentError as error:
            if error.kind is AgentErrorKind.BUSY and step_count:
                # On BUSY, the core would repeat the whole run after each failure.
                error.kind = AgentErrorKind.TRY_LATER
            if error.kind is AgentErrorKind.CONVERSATION_GONE and not history.turns:
                error.kind = AgentErrorKind.FATAL  # A new conversation would be no shorter.
                error.text = error.text if step_count else messages.MODEL_TOO_SMALL
            raise

    def _build_report(
        self, question: str, reply: LLMReply, sources: Sequence[Source], step_count: int
    ) -> Report:
        parts, has_invalid_citation = parse_report_parts(reply.text, sources)
        limit_warning = messages.STEP_LIMIT.format(self.max_steps)
        if not parts and not sources:
            suffix = limit_warning if step_count >= self.max_steps else ""
            reason = f"{messages.MODEL_EMPTY_REPLY} {suffix}"
            raise AgentError(AgentErrorKind.FATAL, reason.strip(), "no report and no result")
        if not parts:
            tables = (DataTable(s.title, s.result, s.number) for s in sources if s.result)
            parts = [Prose(messages.NO_REPORT), *tables]
        warnings = {
            limit_warning: step_count >= self.max_steps,
            messages.REPLY_TRUNCATED: reply.is_truncated,
            messages.NO_QUERY: not sources,
            messages.INVALID_CITATION: has_invalid_citation,
        }
        parts += [Prose(f"*{note}*") for note in self.notes]
        return Report(
            parts,
            sources,
            warnings=[text for text, is_applicable in warnings.items() if is_applicable],
        )


def _parse_sql_call(call: ToolCall) -> _RunSqlArguments | None:
    arguments = call.function.arguments
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    try:
        return (
            _RunSqlArguments.model_validate_json(text) if call.function.name == "run_sql" else None
        )
    except ValidationError:
        return None

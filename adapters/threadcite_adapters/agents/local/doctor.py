"""The `threadcite doctor` checks for a local agent."""

from collections.abc import AsyncIterator

from threadcite.protocols.agent import AgentError, Finished
from threadcite_adapters.agents.local import prompt
from threadcite_adapters.agents.local.context_file import AgentContext
from threadcite_adapters.agents.local.database import Database, QueryError
from threadcite_adapters.agents.local.history import History
from threadcite_adapters.agents.local.prepared import PreparedQuestionAgent
from threadcite_adapters.sdk.plugin import CheckResult
lazy from threadcite_adapters.agents.local.llm_client import LLMClient

_TABLE_COUNT_QUERY = (
    "SELECT count(*) FROM information_schema.tables WHERE table_catalog = current_database()"
)


async def check_data(database: Database) -> CheckResult:
    try:
        await database.refresh_files()
        table_count = (await database.run_query(_TABLE_COUNT_QUERY)).rows[0][0]
    except AgentError as error:
        return CheckResult("data", False, error.text)
    except QueryError as error:
        return CheckResult("data", False, str(error))
    if table_count == "0":
        return CheckResult("data", False, "The file holds no table. Check the data setting.")
    return CheckResult("data", True, f"Tables and views: {table_count}.")


async def check_model(llm_client: LLMClient) -> CheckResult:
    """Requests a completion, since listing models verifies neither the key nor tool support."""
    try:
        reply = await llm_client.create_completion(
            prompt.PROBE_MESSAGES, tools=[prompt.RUN_SQL_TOOL], tool_choice="auto"
        )
    except AgentError as error:
        return CheckResult("model", False, f"{error.text} ({error.detail})")
    if reply.calls:
        return CheckResult("model", True, f"{llm_client.name} answers, and calls tools.")
    text = (
        f"{llm_client.name} called no tool when told to, so it would answer without the data."
        " Choose a model, and a chat template at its server, that support tool calls."
    )
    return CheckResult("model", False, text)


async def check_prepared_questions(
    agent_context: AgentContext, answers: PreparedQuestionAgent
) -> AsyncIterator[CheckResult]:
    """Answer every prepared question that has example values, and each follow-up to it."""
    subject = "prepared questions"
    try:
        catalog = await answers.load_catalog()
    except AgentError as error:
        yield CheckResult(subject, False, error.text)
        return
    starters = agent_context.local.starters
    for starter in sorted(set(starters) - set(catalog.filter_answerable(starters, []))):
        yield CheckResult(subject, False, f"The starter “{starter}” is not prepared. Reword it.")

    queue = [(item, History()) for item in agent_context.prepared if not item.entry.after]
    answered_count, has_failures = 0, False
    for item, history in queue:  # Follow-ups are appended during iteration.
        if not (question := catalog.build_example(item, {})):
            continue
        try:
            *_, last = [event async for event in answers.answer_question(question, history)]
        except AgentError as error:
            has_failures = True
            yield CheckResult(subject, False, f"“{question}”: {error.text}")
            continue
        assert isinstance(last, Finished)
        if not last.report.sources:
            has_failures = True
            yield CheckResult(
                subject, False, f"“{question}” is ambiguous or has a bad example value."
            )
            continue
        answered_count += 1
        queue += [
            (other, History.from_conversation(last.conversation))
            for other in agent_context.prepared
            if item.entry.question in other.entry.after
            and all(other is not queued for queued, _ in queue)
        ]
    if not has_failures:
        yield CheckResult(
            subject, True, f"{answered_count} of {len(agent_context.prepared)} were run."
        )

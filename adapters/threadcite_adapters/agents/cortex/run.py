"""The state of one run, as stored in a checkpoint. Its field names are stored JSON keys."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import asdict, dataclass, field

from threadcite.protocols.agent import Checkpoint, Step
from threadcite.report.model import Opaque
from threadcite_adapters.agents.cortex.clarifications import build_tool_result
from threadcite_adapters.agents.cortex.settings import ToolChoice
from threadcite_adapters.agents.cortex.wire import Json, to_text, to_unsigned_int

# Checkpoints and steps, followed by the run's final response.
RunProgress = AsyncGenerator[Checkpoint | Step | Json]


@dataclass(slots=True)
class CortexRun:
    question: str
    thread: int
    parent: int  # The answer that this question follows. 0 at the start of a thread.
    # Before the question was sent: the newest message id, and whether a run was active.
    newest_before: int | None = None
    busy_before: bool = False
    message: int | None = None  # The question's message id, once Snowflake has stored it.
    id: str | None = None
    answer: int | None = None
    request: str | None = None  # Snowflake's id of the request that started the run.
    submission: str | None = None  # SQL transport: the statement's idempotency key.
    statement: str | None = None  # SQL transport: Snowflake's statement handle.
    # The `ask_user_question` calls in `parent`, which `question` answers.
    clarifications: list[Json] = field(default_factory=list)

    def build_request_body(self, tools: ToolChoice | None) -> Json:
        # The question is sent verbatim: a prefix would prevent verified queries from matching.
        content: list[Json] = [{"type": "text", "text": self.question}]
        tool_results = [build_tool_result(call, content) for call in self.clarifications]
        message = {"role": "user", "content": tool_results or content}
        body = {"thread_id": self.thread, "parent_message_id": self.parent, "messages": [message]}
        if tools:
            body["tool_choice"] = {"type": tools.type, **tools.model_dump(exclude_defaults=True)}
        return body

    def update_ids(self, metadata: Json) -> None:
        """Read the ids from a `metadata` event, or from a response's metadata."""
        self.id = to_text(metadata.get("run_id")) or self.id
        by_role = {to_text(metadata.get("role")): metadata.get("message_id")}
        run_id_suffix = (self.id or "").removeprefix(f"{self.thread}-")
        question_id = metadata.get("user_message_id") or by_role.get("user")
        self.message = (
            to_unsigned_int(question_id) or self.message or to_unsigned_int(run_id_suffix)
        )
        answer_id = metadata.get("assistant_message_id") or by_role.get("assistant")
        self.answer = to_unsigned_int(answer_id) or self.answer
        if self.message and not self.id:
            self.id = f"{self.thread}-{self.message}"

    def to_checkpoint(self) -> Checkpoint:
        return Checkpoint(
            asdict(self), self.build_conversation(self.parent), bool(self.id or self.statement)
        )

    def build_conversation(self, parent: int | None, clarifications: Sequence[Json] = ()) -> Opaque:
        """A `parent` of None stands for the thread's last answer, which is looked up later."""
        if parent == self.parent:  # Its calls are unanswered again, and it accepts nothing else.
            clarifications = self.clarifications
        conversation: Json = {"thread": self.thread, "parent": parent}
        return conversation | ({"clarifications": list(clarifications)} if clarifications else {})

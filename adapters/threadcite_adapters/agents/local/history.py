"""The conversation history, which the core stores as JSON. Field names are stored keys."""

from pydantic import BaseModel, ValidationError

from threadcite.messages.agents import CONVERSATION_GONE
from threadcite.protocols.agent import AgentError, AgentErrorKind
from threadcite.report.model import Opaque

MAX_TURNS = 6
MAX_TOPICS = 20
MAX_CHARACTERS = 3000  # Of each question, each answer, and each turn's SQL.


class AskedQuestion(BaseModel, defer_build=True):
    """A prepared question as written in the context file, and its parameter values."""

    question: str
    values: dict[str, str]


class HistoryTurn(BaseModel, defer_build=True):
    question: str
    answer: str
    sql: str


class History(BaseModel, defer_build=True, extra="forbid"):
    topics: list[
        list[AskedQuestion]
    ] = []  # Each is a question and its follow-ups. The latest is last.
    turns: list[HistoryTurn] = []  # Included in the model's prompt.

    @staticmethod
    def from_conversation(conversation: Opaque) -> History:
        try:
            return History() if conversation is None else History.model_validate(conversation)
        except ValidationError:
            raise AgentError(
                AgentErrorKind.CONVERSATION_GONE, CONVERSATION_GONE, "unreadable"
            ) from None

    @property
    def topic(self) -> list[AskedQuestion]:
        return self.topics[-1] if self.topics else []

    def with_topic(self, topic: list[AskedQuestion]) -> Opaque:
        others = [other for other in self.topics if other != topic]
        topics = [*others, topic[-MAX_TURNS:]][-MAX_TOPICS:]
        return History(topics=topics, turns=self.turns).model_dump()

    def with_turn(self, question: str, answer: str, sql: str) -> Opaque:
        turn = HistoryTurn(
            question=_truncate_text(question),
            answer=_truncate_text(answer),
            sql=_truncate_text(sql),
        )
        return History(turns=[*self.turns, turn][-MAX_TURNS:]).model_dump()


def _truncate_text(text: str) -> str:
    """Truncate at a space, so that no number loses digits."""
    if len(text) <= MAX_CHARACTERS:
        return text
    return f"{text[:MAX_CHARACTERS].rsplit(' ', 1)[0]} [cut short]"

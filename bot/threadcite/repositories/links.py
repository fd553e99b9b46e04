"""The secret keys in links to the bot's own pages. Each function is a query."""

from enum import StrEnum

from threadcite.domain.turn import Turn
from threadcite_storage.queries import expiring_tokens
from threadcite_storage.store import Transaction


class LinkKind(StrEnum):
    DOWNLOAD = "file"
    SOURCE_PAGE = "sources"


def put_link(db: Transaction, kind: LinkKind, key: str, turn: Turn, seconds: float) -> None:
    expiring_tokens.put_token(db, f"{kind} {key}", turn.user_key, turn.id, seconds)


def get_linked_turn_id(db: Transaction, kind: LinkKind, key: str) -> int | None:
    turn_id: int | None = expiring_tokens.get_token(db, f"{kind} {key}")
    return turn_id

"""A sign-in between its link and the vendor's callback."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class PendingAuthorization:
    agent: str
    user_key: str
    account: str  # The chat account, as the callback page names it.
    code_verifier: str = field(repr=False)

"""What the core needs to let users sign in to a vendor as themselves."""

from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Tokens:
    access: str = field(repr=False)
    expires_at: float  # Unix time.
    refresh: str | None = field(default=None, repr=False)


class OAuthProvider(Protocol):
    """An OAuth server. Raises `AgentError`: SIGNED_OUT when it refuses a code or token."""

    @property
    def realm(self) -> str:
        """The same for all agents that one sign-in serves."""

    def build_authorize_url(self, redirect_url: str, state: str, verifier: str) -> str: ...

    async def exchange_code(self, redirect_url: str, code: str, verifier: str) -> Tokens: ...

    async def refresh_tokens(self, refresh_token: str) -> Tokens: ...

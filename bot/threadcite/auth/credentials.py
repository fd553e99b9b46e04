"""Provides the token that a run uses: the service identity's, or a user's own."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from threadcite.auth.cipher import TokenCipher
from threadcite.domain.config import ServedAgent
from threadcite.domain.turn import Turn
from threadcite.messages import agents as messages
from threadcite.protocols.agent import AgentError, AgentErrorKind, TokenProvider
from threadcite.protocols.oauth import OAuthProvider, Tokens
from threadcite.repositories import sign_ins
from threadcite.repositories.sign_ins import CredentialKey
from threadcite.support.backoff import Backoff
from threadcite_storage.errors import StoreUnavailableError
from threadcite_storage.store import Store

REFRESH_MARGIN_SECONDS = 120
MIN_LIFETIME_SECONDS = 60  # A token that lives this long is used if its refresh fails.
REFRESH_CLAIM_SECONDS = 75  # Longer than a request to a token endpoint can take.
REFRESH_POLL_SECONDS = 0.1
SHUTDOWN_SECONDS = 2


class CredentialManager:
    def __init__(self, store: Store, encryption_keys: Sequence[str]) -> None:
        self._store = store
        self._cipher = TokenCipher(encryption_keys) if encryption_keys else None
        self._refresh_tasks: set[asyncio.Task[bool]] = set()

    @property
    def cipher(self) -> TokenCipher:
        if self._cipher is None:
            raise _create_signed_out_error("no encryption key")
        return self._cipher

    def get_token_provider(self, agent: ServedAgent, user_key: str) -> TokenProvider:
        if agent.oauth_provider is None:
            return agent.adapter.service_identity
        return _UserTokenProvider(self, agent.oauth_provider, user_key)

    def get_original_provider(self, agent: ServedAgent, turn: Turn) -> TokenProvider | None:
        """The identity that `turn` ran under. None if the agent's `identity` has since changed."""
        if turn.routing.uses_personal_identity != agent.requires_sign_in:
            return None
        return self.get_token_provider(agent, turn.user_key)

    def get_reader_provider(
        self, agent: ServedAgent, answer: Turn, user_key: str
    ) -> TokenProvider | None:
        """The identity under which `user_key` may call the vendor about `answer`, if any."""
        if answer.identity not in ("", user_key):
            return None
        return self.get_original_provider(agent, answer)

    async def is_signed_in(self, provider: OAuthProvider, user_key: str) -> bool:
        key = CredentialKey(user_key, provider.realm)
        ciphertext = await self._store.run(sign_ins.get_credential, key)
        return self.cipher.decrypt_tokens(key, ciphertext) is not None

    async def delete_credential(self, provider: OAuthProvider, user_key: str) -> None:
        await self._store.run(sign_ins.delete_credential, CredentialKey(user_key, provider.realm))

    async def get_user_token(
        self, provider: OAuthProvider, user_key: str, refused: str | None
    ) -> str:
        key, initial_tokens = CredentialKey(user_key, provider.realm), None
        while True:
            ciphertext = await self._store.run(sign_ins.get_credential, key)
            tokens = self.cipher.decrypt_tokens(key, ciphertext)
            if not ciphertext or not tokens:
                raise _create_signed_out_error("no usable token")
            initial_tokens = initial_tokens or tokens
            lifetime = 0 if tokens.access == refused else tokens.expires_at - time.time()
            if tokens != initial_tokens or lifetime > REFRESH_MARGIN_SECONDS:
                return tokens.access
            # Shielded from cancellation, because the refresh token may be single-use.
            task = asyncio.create_task(self._refresh_tokens(provider, key, ciphertext, tokens))
            self._refresh_tasks.add(task)
            task.add_done_callback(self._refresh_tasks.discard)
            try:
                if await asyncio.shield(task):
                    continue
            except AgentError as error:
                if error.kind is AgentErrorKind.SIGNED_OUT or lifetime < MIN_LIFETIME_SECONDS:
                    raise
            if lifetime >= MIN_LIFETIME_SECONDS:
                return tokens.access
            await asyncio.sleep(REFRESH_POLL_SECONDS)

    async def wait_for_refreshes(self) -> None:
        if self._refresh_tasks:
            await asyncio.wait(self._refresh_tasks, timeout=SHUTDOWN_SECONDS)

    async def _refresh_tokens(
        self, provider: OAuthProvider, key: CredentialKey, ciphertext: str, tokens: Tokens
    ) -> bool:
        """False if another task or process has claimed the refresh."""
        claim = self._store.run(sign_ins.claim_refresh, key, ciphertext, REFRESH_CLAIM_SECONDS)
        if not await claim:
            return False
        replacement: str | None = ciphertext
        try:
            if not tokens.refresh:
                raise _create_signed_out_error("no refresh token")
            new_tokens = await provider.refresh_tokens(tokens.refresh)
            new_tokens = replace(new_tokens, refresh=new_tokens.refresh or tokens.refresh)
            replacement = self.cipher.encrypt_tokens(key, new_tokens)
        except AgentError as error:
            replacement = None if error.kind is AgentErrorKind.SIGNED_OUT else ciphertext
            raise
        finally:
            # Retried during an outage, since the new refresh token exists nowhere else.
            await Backoff(REFRESH_CLAIM_SECONDS).retry_call(
                lambda: self._store.run(sign_ins.replace_credential, key, ciphertext, replacement),
                lambda error: isinstance(error, StoreUnavailableError),
            )
        return True


@dataclass(frozen=True)
class _UserTokenProvider:
    manager: CredentialManager
    provider: OAuthProvider
    user_key: str
    is_personal = True

    async def get_token(self, *, refused: str | None = None) -> str:
        try:
            return await self.manager.get_user_token(self.provider, self.user_key, refused)
        except StoreUnavailableError:
            raise AgentError(AgentErrorKind.BUSY, messages.UNREACHABLE, "database down") from None


def _create_signed_out_error(detail: str) -> AgentError:
    return AgentError(AgentErrorKind.SIGNED_OUT, messages.SIGN_IN_AGAIN, detail)

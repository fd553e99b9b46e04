"""The OAuth authorization code flow, with a confirmation code that binds it to a chat user."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from threadcite.auth.credentials import CredentialManager
from threadcite.domain.config import ServedAgent
from threadcite.domain.sign_in import PendingAuthorization
from threadcite.domain.turn import Turn
from threadcite.messages import agents as messages
from threadcite.protocols.agent import AgentError, AgentErrorKind
from threadcite.protocols.oauth import OAuthProvider
from threadcite.repositories import sign_ins, turns
from threadcite.repositories.sign_ins import CredentialKey, UnconfirmedCredential
from threadcite_storage.store import Store, Transaction

_CODE_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # Without characters that are easily misread.


@dataclass(frozen=True, slots=True)
class Confirmation:
    """What the callback page shows."""

    account: str
    code: str


class SignInFlow:
    def __init__(
        self,
        store: Store,
        agents: Mapping[str, ServedAgent],
        credentials: CredentialManager,
        public_url: str | None,
    ) -> None:
        self._store = store
        self._agents = agents
        self._credentials = credentials
        self._redirect_url = f"{public_url}/oauth/callback"

    async def create_authorize_url(self, turn: Turn) -> str:
        """The URL of the vendor's sign-in page, valid for one use."""
        state, verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(48)
        account = f"{turn.routing.user_name} ({turn.user_key})"
        pending = PendingAuthorization(turn.agent or "", turn.user_key, account, verifier)
        await self._store.run(sign_ins.put_authorization, state, pending)
        provider = self._get_provider(pending.agent)
        return provider.build_authorize_url(self._redirect_url, state, verifier)

    async def exchange_code(self, state: str, authorization_code: str) -> Confirmation | None:
        """Fetch the tokens and store them as unconfirmed. None if `state` is used or expired.

        The link may have been forwarded, so they count only once the chat user enters the code.
        """
        pending = await self._store.run(sign_ins.consume_authorization, state)
        if pending is None:
            return None
        provider = self._get_provider(pending.agent)
        tokens = await provider.exchange_code(
            self._redirect_url, authorization_code, pending.code_verifier
        )
        key = CredentialKey(pending.user_key, provider.realm)
        credential = UnconfirmedCredential(
            *key, self._credentials.cipher.encrypt_tokens(key, tokens)
        )
        groups = ("".join(secrets.choice(_CODE_ALPHABET) for _ in range(4)) for _ in range(2))
        code = f"TC-{'-'.join(groups)}"
        await self._store.run(sign_ins.put_unconfirmed, code, credential)
        return Confirmation(pending.account, code)

    async def confirm_code(self, user_key: str, code: str) -> bool:
        """Activate a sign-in, and wake the turns that wait for it.

        Any user's attempt consumes the code: someone who followed a forwarded link may have typed
        it where the link's sender can read it.
        """

        def activate_credential(db: Transaction) -> bool:
            credential = sign_ins.consume_unconfirmed(db, code.strip().upper())
            if credential is None or credential.user_key != user_key:
                return False
            key = CredentialKey(user_key, credential.realm)
            sign_ins.put_credential(db, key, credential.ciphertext)
            turns.wake_signed_in_turns(db, user_key, self._list_realm_agents(credential.realm))
            return True

        return await self._store.run(activate_credential)

    async def sign_out_user(self, user_key: str) -> bool:
        """False if the user was not signed in."""
        return await self._store.run(sign_ins.delete_sign_ins, user_key)

    def _list_realm_agents(self, realm: str) -> list[str]:
        agents = self._agents.values()
        return [a.name for a in agents if a.oauth_provider and a.oauth_provider.realm == realm]

    def _get_provider(self, name: str) -> OAuthProvider:
        agent = self._agents.get(name)
        if agent is None or agent.oauth_provider is None:
            detail = "the agent takes no sign-in"
            raise AgentError(AgentErrorKind.FATAL, messages.SIGN_IN_AGAIN, detail)
        return agent.oauth_provider

"""Pending sign-ins and stored credentials. Each function is a query."""

from typing import NamedTuple

from threadcite.domain.sign_in import PendingAuthorization
from threadcite.repositories.codecs import PENDING_AUTHORIZATION
from threadcite_storage.queries import expiring_tokens
from threadcite_storage.queries.credentials import (
    CredentialKey,
    claim_refresh,
    delete_credential,
    delete_user_credentials,
    get_credential,
    put_credential,
    replace_credential,
    rotate_credentials,
)
from threadcite_storage.store import Transaction

# Credentials are opaque ciphertext, so their queries need no conversion.
__all__ = [
    "CredentialKey",
    "claim_refresh",
    "delete_credential",
    "get_credential",
    "put_credential",
    "replace_credential",
    "rotate_credentials",
]

SIGN_IN_SECONDS = 600


class UnconfirmedCredential(NamedTuple):
    user_key: str
    realm: str
    ciphertext: str


def put_authorization(db: Transaction, state: str, pending: PendingAuthorization) -> None:
    body = PENDING_AUTHORIZATION.encode_value(pending)
    expiring_tokens.put_token(db, f"state {state}", pending.user_key, body, SIGN_IN_SECONDS)


def consume_authorization(db: Transaction, state: str) -> PendingAuthorization | None:
    body = expiring_tokens.consume_token(db, f"state {state}")
    return PENDING_AUTHORIZATION.decode_document(body) if body else None


def put_unconfirmed(db: Transaction, code: str, credential: UnconfirmedCredential) -> None:
    key = f"code {code}"
    expiring_tokens.put_token(db, key, credential.user_key, credential, SIGN_IN_SECONDS)


def consume_unconfirmed(db: Transaction, code: str) -> UnconfirmedCredential | None:
    body = expiring_tokens.consume_token(db, f"code {code}")
    return UnconfirmedCredential(*body) if body else None


def delete_sign_ins(db: Transaction, user_key: str) -> bool:
    """Delete a user's credentials, unconfirmed ones too. False if none was confirmed."""
    expiring_tokens.delete_user_tokens(db, user_key, SIGN_IN_SECONDS)
    return bool(delete_user_credentials(db, user_key))

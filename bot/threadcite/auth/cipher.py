"""Encrypts users' OAuth tokens for storage."""

import json
from collections.abc import Sequence

lazy from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from threadcite.protocols.oauth import Tokens
from threadcite.repositories.codecs import TOKENS
from threadcite.repositories.sign_ins import CredentialKey


class TokenCipher:
    """Encrypts with the first of `keys`, and decrypts with any."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._fernet = MultiFernet([Fernet(key) for key in keys])

    def encrypt_tokens(self, key: CredentialKey, tokens: Tokens) -> str:
        plaintext = json.dumps([*key, TOKENS.encode_value(tokens)])
        return self._fernet.encrypt(plaintext.encode()).decode()

    def decrypt_tokens(self, key: CredentialKey, ciphertext: str | None) -> Tokens | None:
        """None if no encryption key matches, or if the tokens belong to another `key`."""
        plaintext = self._decrypt_bytes(ciphertext) if ciphertext else None
        if not plaintext:
            return None
        *owner, document = json.loads(plaintext)
        return TOKENS.decode_document(document) if owner == list(key) else None

    def rotate_ciphertext(self, ciphertext: str) -> str | None:
        """Re-encrypt with the first key. None if no key matches."""
        plaintext = self._decrypt_bytes(ciphertext)
        return self._fernet.encrypt(plaintext).decode() if plaintext else None

    def _decrypt_bytes(self, ciphertext: str) -> bytes | None:
        try:
            return self._fernet.decrypt(ciphertext)
        except InvalidToken:
            return None

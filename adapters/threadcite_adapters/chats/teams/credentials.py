"""The bot's client credentials for Microsoft Entra."""

import asyncio
import base64
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jwt
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from threadcite_adapters.chats.teams.settings import TOKEN_FILE_VARIABLE, Settings
from threadcite_adapters.sdk.settings import Secrets, SettingsError

ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
ASSERTION_LIFETIME_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Credential:
    # Returns the token request's credential fields, or raises `SettingsError`. It blocks, because
    # it reads its file each time: the file may have been rotated.
    build_form: Callable[[], dict[str, str]]
    advice: str  # What the operator should check if Entra rejects the credential.


async def load_credential(settings: Settings, secrets: Secrets) -> Credential:
    """Raises `SettingsError` for a missing secret or an unusable file."""
    if settings.credential_type == "secret":
        secret = secrets.require(
            settings.app_password_env, "the client secret of the bot's Entra app"
        )
        return Credential(
            lambda: {"client_secret": secret},
            f"{settings.app_password_env} holds the value, not the id, of a client secret that "
            "has not expired",
        )
    if settings.certificate_file:
        credential = Credential(
            partial(_sign_assertion, settings.certificate_file, settings),
            "the certificate in teams.certificate_file is uploaded to the app registration and "
            "has not expired",
        )
    else:
        path = settings.federated_token_file or Path(
            secrets.require(*settings.list_required_secrets()[0])
        )
        source = (
            "teams.federated_token_file" if settings.federated_token_file else TOKEN_FILE_VARIABLE
        )
        credential = Credential(
            partial(_read_assertion, path, source),
            f"the token in {path} has not expired, and has the issuer, subject and audience of a "
            "federated credential of the app registration",
        )
    await asyncio.to_thread(credential.build_form)
    return credential


def _read_assertion(path: Path, source: str) -> dict[str, str]:
    return _build_assertion_form(_read_file(path, source).decode(errors="replace"))


def _sign_assertion(path: Path, settings: Settings) -> dict[str, str]:
    key, certificate = _load_certificate(path)
    thumbprint = base64.urlsafe_b64encode(certificate.fingerprint(hashes.SHA256()))
    now = int(time.time())
    claims = {
        "aud": settings.token_endpoint,
        "iss": settings.app_id,
        "sub": settings.app_id,
        "jti": str(uuid.uuid4()),
        "nbf": now,
        "iat": now,
        "exp": now + ASSERTION_LIFETIME_SECONDS,
    }
    headers = {"x5t#S256": thumbprint.decode().rstrip("=")}
    return _build_assertion_form(jwt.encode(claims, jwt.Key.load(key, "PS256"), "PS256", headers))


def _load_certificate(path: Path) -> tuple[rsa.RSAPrivateKey, x509.Certificate]:
    pem = _read_file(path, "teams.certificate_file")
    format_error = SettingsError(
        f"teams.certificate_file: {path} must hold an unencrypted RSA private key and its "
        "certificate, as PEM. To convert PKCS #12, run: openssl pkcs12 -in FILE -noenc -out bot.pem"
    )
    try:
        key, chain = load_pem_private_key(pem, None), x509.load_pem_x509_certificates(pem)
    except ValueError, TypeError, UnsupportedAlgorithm:
        raise format_error from None
    certificate = next((each for each in chain if each.public_key() == key.public_key()), None)
    if certificate is None or not isinstance(key, rsa.RSAPrivateKey):
        raise format_error
    return key, certificate


def _read_file(path: Path, source: str) -> bytes:
    """`source` is the setting or variable that names `path`."""
    try:
        content = path.read_bytes().strip()
    except OSError as error:
        raise SettingsError(f"{source}: cannot read {path} ({error.strerror}).") from None
    if not content:
        raise SettingsError(f"{source}: {path} is empty.")
    return content


def _build_assertion_form(assertion: str) -> dict[str, str]:
    return {"client_assertion_type": ASSERTION_TYPE, "client_assertion": assertion}

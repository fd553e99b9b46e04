"""Verifies that a request comes from the Bot Connector and is addressed to this bot."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import aiohttp
import jwt
import structlog

from threadcite_adapters.chats.teams.addresses import is_secure_url
from threadcite_adapters.chats.teams.clouds import CLOUDS
from threadcite_adapters.chats.teams.settings import Settings
from threadcite_adapters.http.session import select_proxy

log = structlog.get_logger()

TEAMS_CHANNEL_ID = "msteams"
CLOCK_SKEW_SECONDS = 300
KEY_TTL_SECONDS = 3600
MIN_REFETCH_INTERVAL_SECONDS = 30  # Unauthenticated callers can send unknown key ids.
FETCH_TIMEOUT = aiohttp.ClientTimeout(total=5)


class VerificationError(Exception):
    """The request failed verification. The message is logged."""


class KeysUnavailableError(Exception):
    """The signing keys could not be fetched, so the request cannot be verified."""


@dataclass(frozen=True, slots=True)
class SigningKey:
    public_key: jwt.PyJWK
    endorsements: Sequence[str]


class SigningKeyCache:
    """Microsoft's signing keys. A request waits for a fetch only if its key is not yet known."""

    def __init__(self, session: aiohttp.ClientSession, openid_url: str) -> None:
        self._session = session
        self._openid_url = openid_url
        self._keys: dict[str, SigningKey] = {}
        self._fetch_task: asyncio.Task[None] | None = None
        self._stale_at = 0.0
        self._refetch_at = 0.0

    async def get_key(self, kid: str) -> SigningKey | None:
        now = time.monotonic()
        if kid in self._keys:
            if now >= self._stale_at:
                self._stale_at = now + MIN_REFETCH_INTERVAL_SECONDS
                self.refresh_keys()
        elif now >= self._refetch_at:
            had_keys = bool(self._keys)
            await asyncio.shield(self.refresh_keys())
            if had_keys:
                self._refetch_at = now + MIN_REFETCH_INTERVAL_SECONDS
        return self._keys.get(kid)

    def refresh_keys(self) -> asyncio.Task[None]:
        """Start a fetch unless one is in flight. The task may raise `KeysUnavailableError`."""
        if self._fetch_task is None or self._fetch_task.done():
            self._fetch_task = asyncio.create_task(self._fetch_keys())
            self._fetch_task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return self._fetch_task

    async def cancel_refresh(self) -> None:
        if self._fetch_task:
            self._fetch_task.cancel()
            await asyncio.wait([self._fetch_task])

    async def _fetch_keys(self) -> None:
        try:
            metadata = await self._fetch_json(self._openid_url)
            jwks = (await self._fetch_json(metadata["jwks_uri"]))["keys"]
            self._keys = {
                key["kid"]: SigningKey(jwt.PyJWK(key, "RS256"), key.get("endorsements", ()))
                for key in jwks
                if key["kty"] == "RSA"
            }
        except (aiohttp.ClientError, OSError, ValueError, KeyError, TypeError, jwt.PyJWTError) as e:
            # The error's text is not logged, because it can contain the proxy password.
            status = f" (HTTP {e.status})" if isinstance(e, aiohttp.ClientResponseError) else ""
            cause = type(e).__name__ + status
            log.warning("teams keys unavailable", cause=cause)
            raise KeysUnavailableError(cause) from None
        self._stale_at = time.monotonic() + KEY_TTL_SECONDS

    async def _fetch_json(self, url: str) -> Any:
        if not is_secure_url(url):
            raise ValueError("the OpenID or JWKS url must use https")
        async with self._session.get(
            url, proxy=select_proxy(url), timeout=FETCH_TIMEOUT, allow_redirects=False
        ) as response:
            response.raise_for_status()
            return await response.json(content_type=None)


async def verify_authorization(
    authorization: str, keys: SigningKeyCache, settings: Settings
) -> str:
    """Verify an `Authorization` header, and return its token's `serviceurl` claim."""
    scheme, _, token = authorization.partition(" ")
    if scheme.lower() != "bearer" or not token.isascii():
        raise VerificationError("no bearer token")
    try:
        key = await keys.get_key(jwt.get_unverified_header(token).get("kid", ""))
        if key is None:
            raise VerificationError("unknown signing key")
        claims = jwt.decode(
            token,
            key.public_key,
            algorithms=["RS256"],
            audience=settings.app_id,
            issuer=CLOUDS[settings.cloud].issuer,
            leeway=CLOCK_SKEW_SECONDS,
            options={"require": ["exp", "serviceurl"]},
        )
    except jwt.PyJWTError as error:
        raise VerificationError(type(error).__name__) from None
    if TEAMS_CHANNEL_ID not in key.endorsements:
        raise VerificationError("the signing key is not endorsed for Teams")
    return str(claims["serviceurl"])


def check_origin(activity: Mapping[str, Any], service_url: str) -> None:
    """Check `activity` against the `service_url` claim. The token does not sign the body."""
    # A sub-channel follows a colon, as in "msteams:COPILOT".
    if str(activity.get("channelId")).partition(":")[0] != TEAMS_CHANNEL_ID:
        raise VerificationError("not a Teams activity")
    if str(activity.get("serviceUrl")).rstrip("/") != service_url.rstrip("/"):
        raise VerificationError("the token is for another service URL")
    if not is_secure_url(service_url):
        raise VerificationError("the service URL is not https")

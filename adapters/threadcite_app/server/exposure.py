"""Distinguishes requests through the proxy at `public_url` from direct requests."""

from aiohttp import web
from yarl import URL

from threadcite_adapters.sdk.settings import LOOPBACK_HOSTS

_PROXY_HEADERS = {"forwarded", "via", "x-real-ip", "cf-connecting-ip", "true-client-ip"}
_PROXY_HEADER_PREFIXES = ("x-forwarded-", "x-original-")


def is_public_request(request: web.Request, public_url: str | None, listen_port: int) -> bool:
    names = (name.lower() for name in request.headers)
    if any(name in _PROXY_HEADERS or name.startswith(_PROXY_HEADER_PREFIXES) for name in names):
        return True
    if not public_url:
        return False
    try:
        public, requested = URL(public_url), URL(f"http://{request.host}")
        if _get_hostname(requested) != _get_hostname(public):
            return False
        if requested.explicit_port != listen_port:
            return True
    except ValueError:
        return True
    # The bot's own port is direct, unless `public_url` publishes that very port.
    return public.port == listen_port and _get_hostname(public) not in LOOPBACK_HOSTS


def _get_hostname(url: URL) -> str:
    return (url.raw_host or "").rstrip(".")

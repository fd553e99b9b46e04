"""Rejects cross-origin requests, because the page has no authentication."""

import re

from aiohttp import web
from aiohttp.typedefs import Handler

_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


@web.middleware
async def check_origin(request: web.Request, handler: Handler) -> web.StreamResponse:
    headers = request.headers
    # Prevents DNS rebinding: a site can resolve to loopback, but cannot change the Host header.
    host = headers.get("Host", "")
    if not _LOCAL_HOST.fullmatch(host):
        raise web.HTTPForbidden(text="This page answers only at 127.0.0.1 or localhost.")

    own_origin = f"http://{host}"
    is_cross_origin = headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none")
    # Top-level navigation is safe, and the OAuth redirect depends on it.
    is_navigation = request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document"
    if headers.get("Origin", own_origin) != own_origin or (is_cross_origin and not is_navigation):
        raise web.HTTPForbidden(text="This page takes no requests from other sites.")
    return await handler(request)

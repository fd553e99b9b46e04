"""Routes for downloads, source pages and the OAuth callback."""

import asyncio
from urllib.parse import quote

from aiohttp import web
from aiohttp.typedefs import Handler

from threadcite.bot import Bot
from threadcite.messages import answers as messages
from threadcite.protocols.chat import Dialog
from threadcite.report.blocks import Paragraph, make_spans
from threadcite_adapters.renderers import html
from threadcite_storage.errors import StoreUnavailableError

LINK_EXPIRED_DIALOG = Dialog(
    messages.LINK_EXPIRED, [Paragraph(make_spans(messages.LINK_EXPIRED_ADVICE))]
)
CHUNK_BYTES = 2**18
# The URL is the credential, so it must not be cached, indexed or sent as a referrer.
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": f"{html.CONTENT_SECURITY_POLICY}; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}


def build_routes(bot: Bot) -> list[web.RouteDef]:
    async def get_source(request: web.Request) -> web.Response:
        dialog = await bot.answers.get_source_page(
            request.match_info["key"], int(request.match_info["number"])
        )
        return await _render_response(dialog or LINK_EXPIRED_DIALOG, 200 if dialog else 404)

    async def handle_oauth_callback(request: web.Request) -> web.Response:
        query = request.query
        is_signed_in, dialog = await bot.sign_in.handle_callback(
            query.get("state", ""), query.get("code")
        )
        return await _render_response(dialog, 200 if is_signed_in else 400)

    async def download_file(request: web.Request) -> web.StreamResponse:
        async with bot.exports.open_download(request.match_info["key"]) as file:
            if file is None:
                return await _render_response(LINK_EXPIRED_DIALOG, 404)
            disposition = f"attachment; filename*=UTF-8''{quote(file.name, safe='')}"
            response = web.StreamResponse(headers={**HEADERS, "Content-Disposition": disposition})
            response.content_type = f"text/{file.path.suffix[1:]}"
            response.charset = "utf-8"
            with await asyncio.to_thread(file.path.open, "rb") as content:
                await response.prepare(request)
                while chunk := await asyncio.to_thread(content.read, CHUNK_BYTES):
                    await response.write(chunk)
            return response

    return [
        web.get("/sources/{key}/{number:[0-9]{1,6}}", _handle_store_outage(get_source)),
        web.get("/oauth/callback", _handle_store_outage(handle_oauth_callback), allow_head=False),
        web.get("/files/{key}", _handle_store_outage(download_file), allow_head=False),
    ]


async def _render_response(dialog: Dialog, status: int) -> web.Response:
    page = await asyncio.to_thread(html.render_page, dialog.title, dialog.blocks)
    body = page.encode(errors="replace")
    return web.Response(
        body=body, status=status, content_type="text/html", charset="utf-8", headers=HEADERS
    )


def _handle_store_outage(handler: Handler) -> Handler:
    async def handle_request(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except StoreUnavailableError:
            raise web.HTTPServiceUnavailable from None

    return handle_request

"""TLS verification of servers whose certificate a private authority signed."""

import asyncio
import ipaddress
import ssl
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from threadcite.protocols.agent import AgentError
from threadcite_adapters.agents import genie
from threadcite_adapters.http import session
from threadcite_adapters.http.client import ApiClient
from threadcite_adapters.sdk.settings import Secrets


def sign_certificate(name, key, signer, extension, *, critical, days=1):
    """The certificate has no key identifiers and no key usage, which RFC 5280 requires."""
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string("CN=Authority"),
        subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=9),
        not_valid_after=now + timedelta(days=days),
    ).add_extension(extension, critical)
    return builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def create_contexts(directory, critical=True, days=1, address="127.0.0.1", trusted=True, ca=True):
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    constraints = x509.BasicConstraints(ca, None)
    (directory / "authority.pem").write_bytes(
        sign_certificate("Authority", authority_key, authority_key, constraints, critical=critical)
    )
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
    signer = authority_key if trusted else key
    (directory / "server.pem").write_bytes(
        sign_certificate("Server", key, signer, names, critical=False, days=days)
        + key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
    )
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server_context.load_cert_chain(directory / "server.pem")
    return server_context, session.get_tls_context.__wrapped__()


@pytest.fixture
def serve_tls(tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))

    async def handle_request(request):
        return web.json_response({"ok": True})

    @asynccontextmanager
    async def start_server(**options):
        server_context, context = await asyncio.to_thread(create_contexts, tmp_path, **options)
        monkeypatch.setattr(session, "get_tls_context", lambda: context)
        app = web.Application()
        app.router.add_get("/", handle_request)
        server = TestServer(app)
        await server.start_server(ssl=server_context)
        async with server:
            yield f"https://127.0.0.1:{server.port}"

    return start_server


@pytest.mark.parametrize("critical", [True, False])
async def test_a_certificate_without_a_key_identifier_is_accepted(serve_tls, critical):
    async with (
        serve_tls(critical=critical) as url,
        ApiClient(url, lambda status, body: None) as api,
    ):
        assert await api.request_json("GET", "/", None) == {"ok": True}


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"days": -1}, "certificate has expired"),
        ({"address": "127.0.0.2"}, "IP address mismatch"),
        ({"trusted": False}, "certificate signature failure"),
        ({"ca": False}, "invalid CA certificate"),
    ],
)
async def test_an_invalid_certificate_is_refused_with_the_reason(serve_tls, options, reason):
    async with serve_tls(**options) as url, ApiClient(url, lambda status, body: None) as api:
        with pytest.raises(AgentError, match=reason):
            await api.request_json("GET", "/", None)
        settings = genie.Settings(kind="genie", host=url, id="0" * 32, allow=["everyone"])
        async with genie.open_adapter(settings, Secrets({"DATABRICKS_TOKEN": "token"})) as agent:
            (result,) = [result async for result in agent.run_checks()]
    assert reason in result.text

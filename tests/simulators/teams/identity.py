"""Microsoft's two identity services: keys that sign deliveries, and tokens for the bot."""

import base64
import secrets
import time
import uuid
from datetime import UTC, datetime, timedelta
from functools import cache

import jwt
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

# Each cloud's issuer of delivery tokens, which is also the resource of the bot's token.
ISSUERS = {
    "public": "https://api.botframework.com",
    "gcc": "https://api.botframework.com",
    "gcc-high": "https://api.botframework.us",
    "dod": "https://api.botframework.us",
    "china": "https://api.botframework.azure.cn",
}
JWT_BEARER = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
FEDERATION = {"iss": "https://cluster.example.com", "sub": "system:serviceaccount:data:bot"}
FEDERATION_AUDIENCE = "api://AzureADTokenExchange"


@cache
def get_private_key(number):
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


class IdentitySimulator:
    def __init__(self):
        self.app_id = str(uuid.uuid4())
        self.tenant_id = str(uuid.uuid4())
        self.password = secrets.token_urlsafe()
        self.cloud = "public"
        self.token_lifetime = 3599
        self._certificates = {}  # Uploaded to the app registration, by SHA-256 thumbprint.
        self.endorsements = ["msteams", "webchat"]
        self.is_key_service_down = self.is_login_down = False
        self.key_fetch_count = self.sign_in_count = self.token_request_count = 0
        self._generation = 0
        self._issued = {}  # The bot's tokens, and when each expires.
        self._signed = {}  # Like the real service, reuse a token until it is old.

    @property
    def issuer(self):
        return ISSUERS[self.cloud]

    def create_certificate(self, *, registered=True):
        """Return the PEM of a private key and that of its self-signed certificate."""
        key, now = get_private_key(0), datetime.now(UTC)
        name = x509.Name.from_rfc4514_string("CN=bot")
        certificate = x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now, now + timedelta(1)
        ).sign(key, hashes.SHA256())
        if registered:
            thumbprint = base64.urlsafe_b64encode(certificate.fingerprint(hashes.SHA256()))
            self._certificates[thumbprint.decode().rstrip("=")] = certificate
        pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        key_pem = key.private_bytes(pem, pkcs8, serialization.NoEncryption())
        return key_pem, certificate.public_bytes(pem)

    def create_federated_token(self, **changes):
        """Return a token from the external issuer that the app registration trusts."""
        claims = {**FEDERATION, "aud": FEDERATION_AUDIENCE, "exp": int(time.time()) + 600}
        return jwt.encode(claims | changes, jwt.Key.load(get_private_key(1), "RS256"), "RS256")

    def build_routes(self):
        return [
            web.get("/v1/.well-known/openidconfiguration", self._serve_metadata),
            web.get("/v1/.well-known/keys", self._serve_keys),
            web.post("/{tenant}/oauth2/v2.0/token", self._issue_token),
        ]

    def rotate_key(self):
        """Sign with a new key from now on, and withdraw the old one."""
        self._generation += 1

    def expire_tokens(self):
        self._issued.clear()

    def is_authorized(self, authorization):
        scheme, _, token = authorization.partition(" ")
        return scheme == "Bearer" and self._issued.get(token, 0) > time.time()

    def sign_token(self, service_url, *, key=None, kid=None, **changes):
        """Sign a delivery token. A claim set to None in `changes` is omitted."""
        now = int(time.time())
        claims = {"serviceurl": service_url, "nbf": now, "exp": now + 3600}
        claims |= {"iss": self.issuer, "aud": self.app_id, **changes}
        return jwt.encode(
            {name: value for name, value in claims.items() if value is not None},
            jwt.Key.load(key or get_private_key(self._generation % 2), "RS256"),
            "RS256",
            {"kid": kid or f"key-{self._generation}"},
        )

    def get_cached_token(self, service_url):
        key = (service_url, self.cloud, self._generation, time.time() // 1800)
        if key not in self._signed:
            self._signed[key] = self.sign_token(service_url)
        return self._signed[key]

    async def _serve_metadata(self, request):
        if self.is_key_service_down:
            return web.Response(status=503)
        keys = str(request.url.with_path("/v1/.well-known/keys"))
        return web.json_response({"issuer": self.issuer, "jwks_uri": keys})

    async def _serve_keys(self, request):
        self.key_fetch_count += 1
        public = get_private_key(self._generation % 2).public_key()
        key = jwt.algorithms.RSAAlgorithm.to_jwk(public, as_dict=True)
        key |= {"kid": f"key-{self._generation}", "use": "sig", "endorsements": self.endorsements}
        return web.json_response({"keys": [key]})

    async def _issue_token(self, request):
        self.token_request_count += 1
        if self.is_login_down:
            return web.Response(status=503, text="<html>Service Unavailable</html>")
        form = await request.post()
        credential_error = self._check_credential(form, str(request.url))
        checks = [
            (request.match_info["tenant"] == self.tenant_id, 400, "invalid_request", 90002),
            (form.get("grant_type") == "client_credentials", 400, "unsupported_grant_type", 70003),
            (form.get("client_id") == self.app_id, 400, "unauthorized_client", 700016),
            (not credential_error, 401, "invalid_client", credential_error),
            (form.get("scope") == f"{self.issuer}/.default", 400, "invalid_scope", 70011),
        ]
        for passed, status, error, code in checks:
            if not passed:
                return web.json_response({"error": error, "error_codes": [code]}, status=status)
        self.sign_in_count += 1
        token = secrets.token_urlsafe()
        self._issued[token] = time.time() + self.token_lifetime
        return web.json_response(
            {"token_type": "Bearer", "expires_in": self.token_lifetime, "access_token": token}
        )

    def _check_credential(self, form, token_url):
        """Return the AADSTS code of the refusal, or None."""
        if "client_assertion" not in form:
            return None if form.get("client_secret") == self.password else 7000215
        if "client_secret" in form or form.get("client_assertion_type") != JWT_BEARER:
            return 7000219
        assertion = form["client_assertion"]
        try:
            if thumbprint := jwt.get_unverified_header(assertion).get("x5t#S256"):
                if thumbprint not in self._certificates:
                    return 700027
                key = jwt.Key.load(self._certificates[thumbprint].public_key(), "PS256")
                expected = {"audience": token_url, "issuer": self.app_id, "subject": self.app_id}
                required = ["exp", "nbf", "jti", "sub"]
            else:
                key = jwt.Key.load(get_private_key(1).public_key(), "RS256")
                expected = {"issuer": FEDERATION["iss"], "subject": FEDERATION["sub"]}
                expected["audience"], required = FEDERATION_AUDIENCE, ["exp", "sub"]
            jwt.decode(assertion, key, options={"require": required}, **expected)
        except jwt.ExpiredSignatureError:
            return 700024
        except jwt.PyJWTError:
            return 50027
        return None

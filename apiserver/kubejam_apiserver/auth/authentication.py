"""Finds out who makes a request, from its client certificate or its bearer token."""

from collections.abc import Sequence
from typing import Any

from kubejam_apiserver.auth.accounts import AccountTokens, InvalidToken
from kubejam_apiserver.auth.tokens import ISSUER, Tokens
from kubejam_apiserver.front.admin_token import AdminToken
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.status import StatusError
from kubejam_apiserver.users import ADMIN, ANONYMOUS, AUTHENTICATED, User

_OPEN_ROUTES = ("healthz", "livez", "readyz", "version")
_UID_ATTRIBUTE = "1.3.6.1.4.1.57683.2"


class Authenticator:
    def __init__(
        self, admin_token: AdminToken, tokens: Tokens, registry: Registry, timeout: float, *, anonymous: bool
    ) -> None:
        """Unless `anonymous` is true, only the health and version routes answer without credentials."""
        self.tokens = tokens
        self._admin_token = admin_token
        self._accounts = AccountTokens(tokens, registry, timeout)
        self._anonymous = anonymous

    async def authenticate(self, request: Request) -> User:
        """Return the user whose credentials the request shows, or raise the 401."""
        certificate = request.exchange.link.certificate
        if certificate and (user := _from_certificate(certificate)):
            return user
        scheme, _, token = request.header("authorization").strip().partition(" ")
        if scheme.lower() == "bearer" and token:
            if self._admin_token.matches(token):
                return ADMIN
            try:
                return self._accounts.remembered(token) or (await self.review(token))[0]
            except InvalidToken:
                pass
        else:
            route = request.path.partition("/")[2].partition("/")[0]
            if route in _OPEN_ROUTES or (self._anonymous and route != "kubejam"):
                return ANONYMOUS
        raise StatusError(401, "Unauthorized", "Unauthorized")

    async def review(self, token: str, audiences: Sequence[str] = (ISSUER,)) -> tuple[User, list[str]]:
        """Return the token's user and those of the audiences that it is for, or raise InvalidToken."""
        if ISSUER in audiences and self._admin_token.matches(token):
            return ADMIN, [ISSUER]
        return await self._accounts.verify(token, audiences)


def _from_certificate(certificate: dict[str, Any]) -> User | None:
    """Read a verified certificate. Its common name is the user, and each organization is a group."""
    subject = [pair for part in certificate.get("subject", ()) for pair in part]
    if not (name := dict(subject).get("commonName")):
        return None
    groups = [value for key, value in subject if key == "organizationName"]
    return User(name, tuple(dict.fromkeys((*groups, AUTHENTICATED))), dict(subject).get(_UID_ATTRIBUTE, ""))

"""Who is asking. Whoever is known may do anything: authorization is not emulated."""

import asyncio
from collections.abc import Sequence
from typing import Any

from kubejam_apiserver.auth.tokens import ISSUER, Tokens
from kubejam_apiserver.front.admin_token import AdminToken
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.status import StatusError, timed_out
from kubejam_apiserver.users import ADMIN, ANONYMOUS, AUTHENTICATED, User

_OPEN_ROUTES = ("healthz", "livez", "readyz", "version")


class Authenticator:
    def __init__(self, admin_token: AdminToken, tokens: Tokens, registry: Registry, timeout: float) -> None:
        self._timeout = timeout
        self.tokens = tokens
        self._admin_token = admin_token
        self._registry = registry

    async def authenticate(self, request: Request) -> User:
        scheme, _, token = request.header("authorization").strip().partition(" ")
        user = _from_certificate(request.exchange.link.certificate)
        if user is None and scheme.lower() == "bearer" and token:
            user = (await self.review(token))[0]
        elif user is None and request.path.partition("/")[2].partition("/")[0] in _OPEN_ROUTES:
            return ANONYMOUS
        if user is None:
            raise StatusError(401, "Unauthorized", "Unauthorized")
        if impersonated := _impersonated(request):
            request.impersonator = user
        return impersonated or user

    async def review(self, token: str, audiences: Sequence[str] = (ISSUER,)) -> tuple[User | None, list[str]]:
        """Whose token it is, and for which of the audiences."""
        if ISSUER in audiences and self._admin_token.matches(token):
            return ADMIN, [ISSUER]
        claims = self.tokens.claims(token)
        if claims is None or not (shared := [name for name in audiences if name in claims["aud"]]):
            return None, []
        holders = dict(claims["kubernetes.io"])
        namespace = holders.pop("namespace")
        for kind, holder in holders.items():
            if await self._uid_of(f"{kind}s", namespace, holder["name"]) != holder["uid"]:
                return None, []
        groups = (*_account_groups(claims["sub"]), AUTHENTICATED)
        return User(claims["sub"], groups, holders["serviceaccount"]["uid"]), shared

    async def _uid_of(self, plural: str, namespace: str, name: str) -> str | None:
        """It comes before the request's deadline, so it needs one of its own."""
        try:
            async with asyncio.timeout(self._timeout):
                collection = await self._registry.named(plural)
                record = await collection.storage.get(
                    namespace if collection.resource.namespaced else "", name
                )
        except TimeoutError:
            raise timed_out("the token could not be checked") from None
        return None if record is None else str(record.decode()["metadata"]["uid"])


def _account_groups(name: str) -> tuple[str, ...]:
    match name.split(":"):
        case ["system", "serviceaccount", namespace, _]:
            return "system:serviceaccounts", f"system:serviceaccounts:{namespace}"
    return ()


def _from_certificate(certificate: dict[str, Any] | None) -> User | None:
    """TLS has verified it. The common name is the user, and each organization a group."""
    subject = [pair for part in (certificate or {}).get("subject", ()) for pair in part]
    if not (name := dict(subject).get("commonName")):
        return None
    return User(name, (*(value for key, value in subject if key == "organizationName"), AUTHENTICATED))


def _impersonated(request: Request) -> User | None:
    if not (name := request.header("impersonate-user")):
        return None
    groups = [*filter(None, request.header("impersonate-group").split(", "))] or _account_groups(name)
    return User(name, tuple(dict.fromkeys((*groups, AUTHENTICATED))), request.header("impersonate-uid"))

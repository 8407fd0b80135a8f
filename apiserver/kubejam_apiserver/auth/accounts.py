"""Checks that the token of a ServiceAccount still holds: its time, and the objects that it is bound to.

A token that has passed is remembered with the revisions of those objects. While the watch cache
shows the same revisions, it passes again without a read from etcd.
"""

import asyncio
import base64
import math
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from kubejam_apiserver.auth.tokens import ISSUER, LEGACY_ISSUER, Tokens
from kubejam_apiserver.causes import show
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.status import timed_out
from kubejam_apiserver.storage.record import Record
from kubejam_apiserver.users import User, service_account
from kubejam_base import realtime
from kubejam_wire.kube.objects import Object, dig, parse_timestamp

_LEEWAY = 60
"""A token outlives its expiry, and the deletionTimestamp of its objects, by this many seconds."""
_REMEMBERED = 4096
_INVALIDATED = "service account token has been invalidated"
_LEGACY_INVALIDATED = "Token has been invalidated"


class InvalidToken(Exception):
    """The message is the reason that a TokenReview gives. It is empty for a token that is not ours."""


class _Verified(msgspec.Struct):
    user: User
    until: float = math.inf
    records: list[tuple[str, Record]] = msgspec.field(default_factory=list)
    """Each object that the token depends on, with the name of its resource."""


class AccountTokens:
    def __init__(self, tokens: Tokens, registry: Registry, timeout: float) -> None:
        self._tokens = tokens
        self._registry = registry
        self._timeout = timeout
        self._verified: dict[str, _Verified] = {}

    def remembered(self, token: str) -> User | None:
        """Return the user of a token for this server that has passed before, if nothing has changed since."""
        known = self._verified.get(token)
        if known is None or (known.until != math.inf and realtime.time() > known.until):
            return None
        for resource, record in known.records:
            current = self._registry.peek(resource, record.namespace, record.name)
            if current is None or current.revision != record.revision:
                return None
        return known.user

    async def verify(self, token: str, audiences: Sequence[str]) -> tuple[User, list[str]]:
        """Return the token's user and those of the audiences that it is for, or raise InvalidToken."""
        self._verified.pop(token, None)
        if (claims := self._tokens.claims(token)) is None:
            raise InvalidToken
        intended = claims.get("aud", [ISSUER])
        if not (shared := [name for name in audiences if name in intended]):
            given, wanted = (" ".join(map(show, each)) for each in (intended, audiences))
            raise InvalidToken(f"token audiences [{given}] is invalid for the target audiences [{wanted}]")
        try:
            async with asyncio.timeout(self._timeout):  # The request's own deadline has not begun yet.
                legacy = claims["iss"] == LEGACY_ISSUER
                verified = await (
                    self._verify_legacy(token, claims) if legacy else self._verify_bound(claims)
                )
        except TimeoutError:
            raise timed_out("the token could not be checked") from None
        if ISSUER in intended:
            if len(self._verified) >= _REMEMBERED:
                self._verified.clear()
            self._verified[token] = verified
        return verified.user, shared

    async def _verify_bound(self, claims: Object) -> _Verified:
        about = claims["kubernetes.io"]
        account = about["serviceaccount"]
        extra = {"credential-id": f"JTI={claims['jti']}"}
        for kind in ("pod", "node"):
            extra |= {f"{kind}-{key}": value for key, value in about.get(kind, {}).items()}
        user = replace(
            service_account(about["namespace"], account["name"]),
            uid=account["uid"],
            extra={f"authentication.kubernetes.io/{key}": (value,) for key, value in extra.items() if value},
        )
        verified = _Verified(user, claims.get("exp", math.inf) + _LEEWAY)
        if realtime.time() > verified.until:
            raise InvalidToken("service account token has expired")
        # The token of a pod names its node too, but is not bound to it.
        for kind in ("serviceaccount", "secret", "pod" if "pod" in about else "node"):
            if kind in about:
                await self._check_bound_object(verified, kind, about["namespace"], about[kind])
        return verified

    async def _check_bound_object(
        self, verified: _Verified, kind: str, namespace: str, claim: Object
    ) -> None:
        obj = await self._read(verified, f"{kind}s", "" if kind == "node" else namespace, claim["name"])
        if obj is None:
            missing = f"serviceaccounts {show(claim['name'])} not found"
            raise InvalidToken(missing if kind == "serviceaccount" else _INVALIDATED)
        meta = obj["metadata"]
        if meta["uid"] != claim["uid"]:
            what = "service account" if kind == "serviceaccount" else kind
            raise InvalidToken(f"{what} UID ({meta['uid']}) does not match claim ({claim['uid']})")
        if deleted := meta.get("deletionTimestamp"):
            verified.until = min(verified.until, parse_timestamp(deleted) + _LEEWAY)
            if realtime.time() > verified.until:
                raise InvalidToken(_INVALIDATED)

    async def _verify_legacy(self, token: str, claims: Object) -> _Verified:
        about = {key.rpartition("/")[2]: value for key, value in claims.items()}
        namespace = about["namespace"]
        name = about["service-account.name"]
        verified = _Verified(replace(service_account(namespace, name), uid=about["service-account.uid"]))
        secret = await self._read(verified, "secrets", namespace, about["secret.name"])
        account = await self._read(verified, "serviceaccounts", namespace, name)
        if (
            dig(secret, "data", "token") != base64.b64encode(token.encode()).decode()
            or dig(account, "metadata", "uid") != verified.user.uid
            or any(dig(each, "metadata", "deletionTimestamp") for each in (secret, account))
        ):
            raise InvalidToken(_LEGACY_INVALIDATED)
        return verified

    async def _read(self, verified: _Verified, resource: str, namespace: str, name: str) -> Object | None:
        record = await (await self._registry.named(resource)).storage.get(namespace, name)
        if record is None:
            return None
        verified.records.append((resource, record))
        return record.decode()

"""Service account tokens: JSON Web Tokens with Kubernetes' claims."""

import base64
import hmac
import time
import uuid
from collections.abc import Sequence

import msgspec

from kubejam_wire.kube.objects import Object

ISSUER = "https://kubernetes.default.svc"

_HEADER = {"alg": "HS256", "typ": "JWT"}


def _base64(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")


class Tokens:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def issue(
        self,
        account: Object,
        audiences: Sequence[str] = (ISSUER,),
        expires: int | None = None,
        bound_to: Object | None = None,
    ) -> str:
        """The token holds while the account does, and the object that it is bound to."""
        meta, now = account["metadata"], int(time.time())
        holders = {"serviceaccount": {"name": meta["name"], "uid": meta["uid"]}}
        if bound_to is not None:
            holders[bound_to["kind"].lower()] = {"name": bound_to["name"], "uid": bound_to["uid"]}
        claims = {
            "aud": audiences,
            "iat": now,
            "nbf": now,
            "iss": ISSUER,
            "jti": str(uuid.uuid4()),
            "sub": f"system:serviceaccount:{meta['namespace']}:{meta['name']}",
            "kubernetes.io": {"namespace": meta["namespace"], **holders},
        } | ({"exp": expires} if expires else {})
        signed = b".".join(_base64(msgspec.json.encode(part)) for part in (_HEADER, claims))
        return (signed + b"." + self._signature(signed)).decode()

    def claims(self, token: str) -> Object | None:
        """None unless this server issued the token, and it has not expired."""
        signed, _, signature = token.encode().rpartition(b".")
        if not hmac.compare_digest(signature, self._signature(signed)):
            return None
        claims = msgspec.json.decode(base64.urlsafe_b64decode(signed.split(b".")[1] + b"=="), type=Object)
        return claims if time.time() < claims.get("exp", float("inf")) else None

    def _signature(self, signed: bytes) -> bytes:
        return _base64(hmac.digest(self._key, signed, "sha256"))

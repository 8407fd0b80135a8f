"""Signs and reads the tokens of ServiceAccounts, which are JSON Web Tokens with Kubernetes' claims."""

import base64
import hmac
import uuid
from collections.abc import Sequence

import msgspec

from kubejam_apiserver.users import service_account
from kubejam_base import realtime
from kubejam_wire.kube.objects import Object

ISSUER = "https://kubernetes.default.svc"
LEGACY_ISSUER = "kubernetes/serviceaccount"
"""The issuer of a token that is kept in a Secret."""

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
        more: Object | None = None,
    ) -> str:
        """Return a token that is valid while the account exists.

        `more` is added to the claim `kubernetes.io`. It names the objects that the token is bound to.
        """
        meta = account["metadata"]
        now = int(realtime.time())
        claims = {
            "aud": audiences,
            "iat": now,
            "nbf": now,
            "iss": ISSUER,
            "jti": str(uuid.uuid4()),
            "sub": service_account(meta["namespace"], meta["name"]).name,
            "kubernetes.io": {
                "namespace": meta["namespace"],
                "serviceaccount": reference(account),
                **(more or {}),
            },
        }
        return self._sign(claims | ({"exp": expires} if expires else {}))

    def issue_legacy(self, account: Object, secret: str) -> str:
        """Return a token that is valid while the account exists, and the Secret of this name holds it."""
        meta = account["metadata"]
        about = {
            "namespace": meta["namespace"],
            "secret.name": secret,
            "service-account.name": meta["name"],
            "service-account.uid": meta["uid"],
        }
        claims = {f"kubernetes.io/serviceaccount/{key}": value for key, value in about.items()}
        subject = service_account(meta["namespace"], meta["name"]).name
        return self._sign({"iss": LEGACY_ISSUER, **claims, "sub": subject})

    def claims(self, token: str) -> Object | None:
        """Return the claims of a token that this server has signed, whether they still hold or not."""
        signed, _, signature = token.encode().rpartition(b".")
        if not hmac.compare_digest(signature, self._signature(signed)):
            return None
        return msgspec.json.decode(base64.urlsafe_b64decode(signed.split(b".")[1] + b"=="), type=Object)

    def _sign(self, claims: Object) -> str:
        signed = b".".join(_base64(msgspec.json.encode(part)) for part in (_HEADER, claims))
        return (signed + b"." + self._signature(signed)).decode()

    def _signature(self, signed: bytes) -> bytes:
        return _base64(hmac.digest(self._key, signed, "sha256"))


def reference(obj: Object) -> Object:
    """Return the claim by which a token names an object."""
    return {"name": obj["metadata"]["name"], "uid": obj["metadata"]["uid"]}

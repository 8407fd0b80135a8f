"""Pages of a list, and the token that continues one from the same revision."""

import base64

import msgspec

from kubejam_apiserver import status
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import Object

LATEST = -1
"""As a token's revision: go on from the present, giving up the list's consistency."""


class Continuation(msgspec.Struct, frozen=True, rename={"version": "v", "revision": "rv"}):
    revision: int
    start: str
    """The next key, relative to the resource's prefix."""
    version: str = "meta.k8s.io/v1"

    def encode(self) -> str:
        return base64.urlsafe_b64encode(msgspec.json.encode(self)).decode().rstrip("=")

    @classmethod
    def decode(cls, token: str) -> "Continuation":
        try:
            parsed = msgspec.json.decode(base64.urlsafe_b64decode(token + "=="), type=cls)
            if not parsed.start or not (0 < parsed.revision < 2**63 or parsed.revision == LATEST):
                raise ValueError("it has no start key or no revision")
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            message = f"invalid continue token: continue key is not valid: {error}"
            raise status.bad_request(message) from None
        return parsed


class ContinuationExpired(status.StatusError):
    """This error carries a token that continues from the same key at the current revision."""

    def __init__(self, start: str) -> None:
        super().__init__(
            410,
            "Expired",
            "The provided continue parameter is too old to display a consistent list result. Start "
            "a new list without it, or go on inconsistently with the token in this response.",
        )
        self._token = Continuation(LATEST, start).encode()

    def as_object(self) -> Object:
        return super().as_object() | {"metadata": {"continue": self._token}}


class Page(msgspec.Struct, frozen=True):
    records: list[Record]
    revision: int
    continuation: Continuation | None = None
    remaining: int | None = None
    scanned: int = 0
    """The number of objects that were looked at in the watch cache."""
    bytes_from_etcd: int = 0


class ListOptions(msgspec.Struct, frozen=True):
    """With no version the list is the latest. Otherwise it is at least that new, or exactly it."""

    version: int | None = None
    exact: bool = False
    limit: int = 0
    continuation: Continuation | None = None

"""The base class of the three strategies for reading objects, and the Get strategy."""

from abc import ABC, abstractmethod
from typing import NamedTuple
from urllib.parse import quote

from kubejam_kubelet.objects.references import Difference, Reference, ReferenceCounts
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, Client, Params
from kubejam_wire.kube.objects import Object


class Version(NamedTuple):
    """The part of an object that is kept. Its values, which may be secret, are dropped on arrival."""

    resource_version: int
    immutable: bool
    keys: tuple[str, ...]

    @classmethod
    def of(cls, obj: Object) -> "Version":
        keys = (*(obj.get("data") or ()), *(obj.get("binaryData") or ()))
        return cls(int(obj["metadata"]["resourceVersion"]), bool(obj.get("immutable")), keys)


class ReadError(Exception):
    """The read failed, so it is unknown whether the object exists."""


class Manager(ABC):
    def __init__(self) -> None:
        self._counts = ReferenceCounts()

    def register(self, pod_uid: str, references: frozenset[Reference]) -> None:
        self._apply(self._counts.hold(pod_uid, references), references)

    def unregister(self, pod_uid: str) -> None:
        self.register(pod_uid, frozenset())

    @abstractmethod
    async def read(self, reference: Reference) -> Version | None:
        """Return the object's version, or None if the object does not exist."""

    @abstractmethod
    def _apply(self, difference: Difference, held: frozenset[Reference]) -> None: ...


class GetManager(Manager):
    """Every read is a GET."""

    def __init__(self, client: Client) -> None:
        super().__init__()
        self._client = client

    async def read(self, reference: Reference) -> Version | None:
        return await fetch(self._client, reference)

    def _apply(self, difference: Difference, held: frozenset[Reference]) -> None:
        """This strategy keeps no entries, so there is nothing to update."""


async def fetch(client: Client, reference: Reference, params: Params | None = None) -> Version | None:
    try:
        path = f"{reference.collection_path}/{quote(reference.name, safe='')}"
        return Version.of(await client.get(path, params))
    except REQUEST_ERRORS as error:
        if isinstance(error, ApiError) and error.code == 404:
            return None
        raise ReadError(str(error)) from error


def not_registered(reference: Reference) -> ReadError:
    return ReadError(f'object "{reference.namespace}"/"{reference.name}" not registered')

"""Who makes a write or a deletion, and how it is to be carried out."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from kubejam_apiserver.users import APISERVER, User
from kubejam_wire.kube.objects import Object

Annotate = Callable[[str, str], None]
"""Adds a key and a value to the annotations of the request's audit event."""


def ignore_annotation(key: str, value: str) -> None:
    """Stand in for `Annotate` where there is no audit event."""


class Projection(NamedTuple):
    """Admission sees a write to a subresource such as `scale` as that subresource's own kind."""

    show: Callable[[Object], Object]
    merge: Callable[[Object, Object], Object]
    """Returns the whole object with the changes that admission has made to what was shown."""


class Write(msgspec.Struct, frozen=True):
    manager: str | None = None
    """The field manager. None leaves managedFields as they are given, as after server-side apply."""
    subresource: str = ""
    dry_run: bool = False
    warnings: list[str] = msgspec.field(default_factory=list)
    user: User = APISERVER
    admitted: bool = False
    """True if the write is a step of a request that has passed admission already, such as a binding."""
    options: Object = msgspec.field(default_factory=dict)
    """The `fieldManager` and `fieldValidation` that the client gave, which webhooks are told."""
    annotate: Annotate = ignore_annotation
    projection: Projection | None = None
    upsert: bool = False
    """True if an update or an apply has found no object, and creates it."""


class Deletion(msgspec.Struct, frozen=True):
    grace_period: int | None = None
    propagation: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    dry_run: bool = False
    warnings: list[str] = msgspec.field(default_factory=list)
    user: User = APISERVER
    admitted: bool = False
    """True if the deletion is a step of a request that has passed admission already: an eviction."""
    annotate: Annotate = ignore_annotation

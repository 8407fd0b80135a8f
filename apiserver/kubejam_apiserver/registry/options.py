"""Who makes a write or a deletion, and how it is to be carried out."""

from dataclasses import dataclass, field

from kubejam_apiserver.users import APISERVER, User


@dataclass(frozen=True, slots=True)
class Write:
    manager: str | None = None
    """The field manager. None leaves managedFields as they are given, as after server-side apply."""
    subresource: str = ""
    dry_run: bool = False
    warnings: list[str] = field(default_factory=list)
    user: User = APISERVER
    admitted: bool = False
    """True if the write is a step of a request that has passed admission already, such as a binding."""


@dataclass(frozen=True, slots=True)
class Deletion:
    grace_period: int | None = None
    propagation: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    dry_run: bool = False
    warnings: list[str] = field(default_factory=list)
    user: User = APISERVER
    admitted: bool = False
    """True if the deletion is a step of a request that has passed admission already: an eviction."""

"""How a write or a deletion is to be carried out."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Write:
    manager: str = "kubejam"
    """Who is writing, for managedFields."""
    subresource: str = ""
    dry_run: bool = False
    applied: bool = False
    """The object comes from server-side apply, which has already set its managedFields."""
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Deletion:
    grace_period: int | None = None
    propagation: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    dry_run: bool = False

"""How a write or a deletion is to be carried out."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Write:
    manager: str | None = None
    """Who is writing. None leaves managedFields as they are given, as after server-side apply."""
    subresource: str = ""
    dry_run: bool = False
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Deletion:
    grace_period: int | None = None
    propagation: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    dry_run: bool = False

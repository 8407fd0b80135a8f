"""What the `apiserver_audit_*` metrics show."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass(slots=True)
class Counters:
    events: int = 0
    levels: Counter[str] = field(default_factory=Counter)
    """Requests by their level, None included."""
    errors: Counter[str] = field(default_factory=Counter)
    """Lost events by the plugin that lost them: log, webhook, buffered or truncate."""
    rejected: int = 0
    held_events: int = 0
    """In memory now: waiting for a backend, or on their way to it."""
    held_bytes: int = 0

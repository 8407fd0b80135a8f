"""What the `apiserver_audit_*` metrics show."""

from collections import Counter

import msgspec


class Counters(msgspec.Struct):
    events: int = 0
    levels: Counter[str] = msgspec.field(default_factory=Counter)
    """The number of requests at each level, including the level None."""
    errors: Counter[str] = msgspec.field(default_factory=Counter)
    """The number of events that each plugin has lost: log, webhook, buffered or truncate."""
    rejected: int = 0
    held_events: int = 0
    """The events that are in memory now, waiting for a backend or on their way to it."""
    held_bytes: int = 0

"""The state of a server at one moment."""

from dataclasses import dataclass
from typing import Any

import msgspec


class Connection(msgspec.Struct, frozen=True):
    id: int
    peer: str
    protocol: str
    user_agent: str
    node: str
    limit: int
    open: int
    holders: dict[str, int]
    age_seconds: float

    @property
    def multiplexed(self) -> bool:
        return self.protocol == "HTTP/2"

    @property
    def full(self) -> bool:
        return self.multiplexed and self.open >= self.limit

    @property
    def product(self) -> str:
        return self.user_agent.partition(" ")[0]

    @property
    def program(self) -> tuple[str, str]:
        """The peer's host and user agent, which is all that tells which connections share a client."""
        return self.peer.rpartition(":")[0], self.user_agent


class Fault(msgspec.Struct, frozen=True):
    id: int
    fault: str
    fired: int
    active: bool
    rule: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Nodes:
    count: int
    not_ready: dict[str, float | None]
    """The seconds for which each such node has not been Ready, or None if its status does not say."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    server: str
    speed: float
    connections: list[Connection]
    faults: list[Fault]
    nodes: Nodes | str
    """The nodes, or why they could not be listed. Faults apply to that request."""
    metrics: dict[str, float]

    def busiest_first(self) -> list[Connection]:
        return sorted(self.connections, key=lambda c: (not c.multiplexed, c.limit - c.open, c.id))

    def out_of_streams(self) -> list[Connection]:
        """Return the full connections whose client has no other with room."""
        room = {(c.program, c.node) for c in self.connections if c.multiplexed and not c.full}
        return [
            c for c in self.connections if c.full and room.isdisjoint({(c.program, c.node), (c.program, "")})
        ]

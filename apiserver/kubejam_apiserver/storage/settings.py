"""The `--etcd-*` flags."""

import enum
from dataclasses import dataclass

from kubejam_base.errors import BadInput


class Sharing(enum.StrEnum):
    PER_VERSION = "per-version"
    SHARED_CRDS = "shared-crds"
    SHARED = "shared"


class WatchStreams(enum.StrEnum):
    SHARED = "shared"
    PER_REQUEST = "per-request"


@dataclass(frozen=True, slots=True, kw_only=True)
class EtcdSettings:
    servers: tuple[str, ...] = ()
    loopback: bool = False
    """Reach the embedded store over gRPC. With neither this nor `servers`, calls stay in process."""
    ca: str | None = None
    identity: str = ""
    """A client certificate and its key, in PEM."""
    prefix: str = "/kubejam"
    clients: Sharing = Sharing.PER_VERSION
    watch_streams: WatchStreams = WatchStreams.SHARED
    max_streams: int = 0
    """A limit on each connection's streams, below etcd's own. 0 means no such limit."""
    compaction_interval: float = 300

    def __post_init__(self) -> None:
        if self.servers and self.loopback:
            raise BadInput("--etcd-servers and --etcd-loopback exclude each other")
        if not self.servers and (self.ca is not None or self.identity):
            raise BadInput("etcd's certificate files need --etcd-servers")
        wired = self.clients, self.watch_streams, self.max_streams
        if wired != (Sharing.PER_VERSION, WatchStreams.SHARED, 0) and not (self.servers or self.loopback):
            raise BadInput("in process, etcd has no clients or streams to set; add --etcd-loopback")
        if self.prefix == "/" or not self.prefix.isprintable():
            raise BadInput("--etcd-prefix must be a name such as /kubejam")

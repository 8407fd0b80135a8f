"""The `--etcd-*` flags."""

import enum
from dataclasses import dataclass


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
    """For each connection, where etcd's own limit is higher. 0 adds none."""
    compaction_interval: float = 300

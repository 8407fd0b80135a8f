"""Everything that can differ between two apiservers. The defaults are those of Kubernetes 1.34."""

from dataclasses import dataclass, field

from kubejam_apiserver.front.audit.settings import AuditSettings
from kubejam_apiserver.storage.settings import EtcdSettings

MOST_APISERVERS = 9


@dataclass(frozen=True, slots=True, kw_only=True)
class ServerSettings:
    bind_address: str = "127.0.0.1"
    port: int = 0
    advertise_address: str | None = None
    tls_sans: tuple[str, ...] = ()
    client_cas: str = ""
    """PEM certificates whose client certificates are accepted."""
    authorization_modes: tuple[str, ...] = ("AlwaysAllow",)
    max_streams: int = 100
    controllers: tuple[str, ...] = ("*",)
    """As kube-controller-manager reads them: `*` is all, and `-name` leaves one out."""
    full_scheduling: bool = False
    """Let requests, host ports, pod affinity, spread, volumes and priority decide where pods go."""
    node_grace_period: float = 50
    token_secrets: bool = False
    """Mount service account tokens from Secrets, as Kubernetes did through 1.20."""
    service_routes: tuple[tuple[str, str], ...] = ()
    """Pairs of a Service's `NAMESPACE/NAME` and the `HOST:PORT` at which its webhooks are called."""
    request_timeout: float = 60
    apiservers: int = 1
    consistent_list_from_cache: bool = True
    """False makes a list without a resourceVersion read etcd, as it did before Kubernetes 1.31."""
    priority_and_fairness: bool = False
    max_requests_inflight: int | None = None
    max_mutating_requests_inflight: int | None = None
    """If neither limit is set and priority and fairness is off, requests in flight are not limited."""
    etcd: EtcdSettings = field(default_factory=EtcdSettings)
    audit: AuditSettings | None = None

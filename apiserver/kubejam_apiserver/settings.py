"""Everything that can differ between two apiservers. The defaults are those of Kubernetes 1.34."""

from dataclasses import dataclass

from kubejam_apiserver.audit.settings import AuditSettings


@dataclass(frozen=True, slots=True, kw_only=True)
class ServerSettings:
    bind_address: str = "127.0.0.1"
    port: int = 0
    advertise_address: str | None = None
    tls_sans: tuple[str, ...] = ()
    client_cas: str = ""
    """PEM certificates whose client certificates are accepted."""
    max_streams: int = 100
    controllers: tuple[str, ...] = ("*",)
    """As kube-controller-manager reads them: `*` is all, and `-name` leaves one out."""
    node_grace_period: float = 50
    token_secrets: bool = False
    """Mount service account tokens from Secrets, as Kubernetes did through 1.20."""
    audit: AuditSettings | None = None

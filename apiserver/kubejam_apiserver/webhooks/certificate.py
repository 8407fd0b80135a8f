"""Issues a serving certificate for a webhook that a test runs."""

import base64
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from kubejam_apiserver.webhooks.services import read_service
from kubejam_wire.pki import Authority

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True, slots=True)
class WebhookCertificate:
    directory: Path
    """A folder that holds `tls.crt`, `tls.key` and `ca.crt`, as a mounted Secret would."""
    cert_file: Path
    key_file: Path
    ca_file: Path
    ca_bundle: str
    """The value for `clientConfig.caBundle`: the CA's certificate in base64."""


def issue_certificate(authority: Authority, parent: Path, names: Iterable[str]) -> WebhookCertificate:
    """Write a certificate for loopback and for `names` to a new folder. A name with a slash is a Service."""
    hosts = list(_LOOPBACK)
    for name in names:
        if "/" in name:
            namespace, service = read_service(name)
            hosts += f"{service}.{namespace}.svc", f"{service}.{namespace}.svc.cluster.local"
        elif re.fullmatch(r"[-*.:\w]+", name, re.ASCII):
            hosts.append(name)
        else:
            raise ValueError(f"{name!r} is not a host name, an IP address or a Service's NAMESPACE/NAME")
    certificate, end, key = authority.server_identity(hosts).partition("-----END CERTIFICATE-----\n")
    directory = Path(tempfile.mkdtemp(prefix="webhook-", dir=parent))
    files = {
        directory / "tls.crt": certificate + end,
        directory / "tls.key": key,
        directory / "ca.crt": authority.pem,
    }
    for path, text in files.items():
        path.touch(0o600)
        path.write_text(text)
    cert_file, key_file, ca_file = files
    return WebhookCertificate(
        directory, cert_file, key_file, ca_file, base64.b64encode(authority.pem.encode()).decode()
    )

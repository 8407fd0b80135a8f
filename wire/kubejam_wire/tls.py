"""TLS contexts from PEM text."""

import ssl
import tempfile
from pathlib import Path


def client_context(ca: str | None, *, verify: bool = True) -> ssl.SSLContext:
    """Trusts `ca` alone, or the system's roots without one. Costly: share it between pools."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif ca is None:
        context.load_default_certs()
    else:
        context.load_verify_locations(cadata=ca)
        # Like Go, accept any listed certificate as an anchor, whether or not it is a root.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def load_identity(context: ssl.SSLContext, pem: str) -> None:
    """OpenSSL reads keys only from files, so the key passes through a folder private to us."""
    with tempfile.TemporaryDirectory(prefix="kubejam-") as folder:
        path = Path(folder, "identity.pem")
        path.write_text(pem)
        context.load_cert_chain(path, password=lambda: b"")

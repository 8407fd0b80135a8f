"""Makes TLS contexts from PEM text."""

import codecs
import ssl
import tempfile
from pathlib import Path

from kubejam_base.errors import BadInput


def pem_text(data: bytes) -> str:
    """Decode a PEM file. Its comments may be in any encoding, so only ASCII characters are kept."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return _ascii(data.decode("utf-16" if wide else "ascii", errors="ignore"))


def read_pem(path: Path) -> str:
    try:
        return pem_text(path.read_bytes())
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error


def trust(context: ssl.SSLContext, pem: str) -> None:
    """Trust each certificate in a bundle, whether or not it is a root, as Go does."""
    context.load_verify_locations(cadata=_ascii(pem))
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN


def client_context(ca: str | None, *, verify: bool = True) -> ssl.SSLContext:
    """Return a context that trusts `ca`, or else the system's roots. It is slow to make, so share it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif ca is None:
        context.load_default_certs()
    else:
        trust(context, ca)
    return context


def load_identity(context: ssl.SSLContext, pem: str) -> None:
    """Load a certificate and its key. OpenSSL reads only files, so they pass through a private folder."""
    with tempfile.TemporaryDirectory(prefix="kubejam-") as folder:
        path = Path(folder, "identity.pem")
        path.write_text(_ascii(pem))
        context.load_cert_chain(path, password=lambda: b"")


def _ascii(text: str) -> str:
    return text.encode("ascii", errors="ignore").decode()

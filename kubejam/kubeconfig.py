"""The kubeconfig that lets a user in to a kubejam server."""

import base64
import json
import stat
from pathlib import Path

from kubejam.files import prepare_folder, write_atomically
from kubejam_base.errors import BadInput

_NAME = "kubejam"
_END_OF_CERTIFICATE = "-----END CERTIFICATE-----\n"
_TEMPLATE = """\
apiVersion: v1
kind: Config
current-context: kubejam
clusters:
- name: kubejam
  cluster:
    server: {url}
    certificate-authority-data: {ca}
users:
- name: kubejam
  user:
    {credentials}
contexts:
- name: kubejam
  context:
    cluster: kubejam
    user: kubejam
    namespace: {namespace}
extensions:
- name: kubejam
  extension:
    format: 1
"""


def check_replaceable(path: Path) -> None:
    """Raise BadInput unless the path is free, or holds an empty file or a kubeconfig that kubejam wrote."""
    prepare_folder(path.parent)
    try:
        regular = stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError:
        return
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from error
    if not (regular and _is_ours_or_empty(path)):
        raise BadInput(
            f"{path} exists and is not a kubeconfig that kubejam wrote; "
            "remove it, or pass another --kubeconfig"
        )


def write_kubeconfig(
    path: Path, url: str, ca: str, token: str, namespace: str = "default", certificate: str | None = None
) -> None:
    check_replaceable(path)
    write_atomically(path, render_kubeconfig(url, ca, token, namespace, certificate), 0o600)


def render_kubeconfig(
    url: str, ca: str, token: str, namespace: str = "default", certificate: str | None = None
) -> bytes:
    """`certificate` is a client certificate followed by its key. It takes the place of the token."""
    credentials = f"token: {json.dumps(token)}"
    if certificate is not None:
        chain, end, key = certificate.partition(_END_OF_CERTIFICATE)
        credentials = f"client-certificate-data: {_base64(chain + end)}\n    client-key-data: {_base64(key)}"
    return _TEMPLATE.format(
        url=url, ca=_base64(ca), credentials=credentials, namespace=json.dumps(namespace)
    ).encode()


def _base64(pem: str) -> str:
    return base64.b64encode(pem.encode()).decode()


def _is_ours_or_empty(path: Path) -> bool:
    """Say whether the file holds only kubejam's entries. kubectl keeps the extension when it edits one."""
    from kubejam_base.documents import parse_documents, read_text

    try:
        if not (text := read_text(path)).strip():
            return True
        (document,) = parse_documents(text, str(path))
        sections = ("clusters", "users", "contexts", "extensions")
        return all([e["name"] for e in document.value[name]] == [_NAME] for name in sections)
    except (BadInput, LookupError, TypeError, ValueError):
        return False

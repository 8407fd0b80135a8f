"""Kubeconfigs, found and merged as kubectl does. An unsupported form is refused by name."""

import base64
import ipaddress
import os
import ssl
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from kubejam_wire.client.endpoint import Endpoint
from kubejam_wire.documents import DocumentError, parse_documents, read_text
from kubejam_wire.errors import BadInput
from kubejam_wire.kube.access import Access, Token
from kubejam_wire.tls import client_context, load_identity

_UNSUPPORTED_USER_KEYS = ("exec", "auth-provider", "username", "as")


@dataclass(frozen=True, slots=True)
class _Entry:
    """A named cluster, user or context, with the file that its relative paths start from."""

    section: str
    name: str
    file: Path
    fields: dict[str, Any]

    def error(self, problem: str) -> BadInput:
        return BadInput(f'{self.file}: {self.section} "{self.name}": {problem}')

    def text(self, key: str) -> str:
        return str(self.fields.get(key) or "")

    def pem(self, key: str) -> str | None:
        if inline := self.text(f"{key}-data"):
            try:
                return base64.b64decode(inline).decode("ascii")
            except ValueError:
                raise self.error(f"{key}-data is not PEM text in base64") from None
        return read_text(self.file.parent / self.text(key)) if self.text(key) else None


class _Merged:
    """Several files as one. The first to define a name, or the current context, wins."""

    def __init__(self, files: list[Path]) -> None:
        self.source = ", ".join(map(str, files))
        self.current_context = ""
        self._entries: dict[tuple[str, str], _Entry] = {}
        for file in files:
            for document in parse_documents(read_text(file), str(file))[:1]:
                try:
                    self._add(file, document.value)
                except (AttributeError, KeyError, TypeError, ValueError):
                    problem = "this is not a kubeconfig with named clusters, users and contexts"
                    raise DocumentError(str(file), document.line, problem) from None

    def _add(self, file: Path, config: dict[str, Any]) -> None:
        self.current_context = self.current_context or str(config.get("current-context") or "")
        for section in ("cluster", "user", "context"):
            for item in config.get(section + "s") or ():
                entry = _Entry(section, str(item["name"]), file, dict(item.get(section) or {}))
                self._entries.setdefault((section, entry.name), entry)

    def find(self, section: str, name: str) -> _Entry:
        if entry := self._entries.get((section, name)):
            return entry
        known = ", ".join(sorted(n for s, n in self._entries if s == section)) or "none"
        raise BadInput(f'{self.source} has no {section} "{name}"; it has: {known}')


def load_access(kubeconfig: Path | None = None, context: str | None = None) -> Access:
    config = _Merged([kubeconfig] if kubeconfig else _default_files())
    name = context or config.current_context
    if not name:
        raise BadInput(f"{config.source} has no current context; choose one with --context")
    chosen = config.find("context", name)
    cluster = config.find("cluster", chosen.text("cluster"))
    user = _Entry("user", "", chosen.file, {})
    if chosen.text("user"):
        user = config.find("user", chosen.text("user"))
    for key in _UNSUPPORTED_USER_KEYS:
        if user.fields.get(key):
            raise user.error(f"{key} is not supported; use a token or a client certificate")
    host, port, prefix = _address(cluster)
    endpoint = Endpoint(host, port, _tls(cluster, user), cluster.text("tls-server-name") or None)
    return Access(endpoint, _token(user), prefix, name)


def _default_files() -> list[Path]:
    listed = [Path(p) for p in os.environ.get("KUBECONFIG", "").split(os.pathsep) if p]
    candidates = listed or [Path.home() / ".kube" / "config"]
    if files := [path for path in candidates if path.exists()]:
        return files
    looked = ", ".join(map(str, candidates))
    raise BadInput(f"found no kubeconfig at {looked}; pass --kubeconfig or set KUBECONFIG")


def _address(cluster: _Entry) -> tuple[str, int, str]:
    server = cluster.text("server")
    try:
        url = urlsplit(server if "://" in server else f"https://{server}")
        if url.scheme != "https" or not url.hostname or not server.isascii():
            raise ValueError(server)
        port = url.port or 443
    except ValueError:
        raise cluster.error(f'the server must be an https:// URL, not "{server}"') from None
    if cluster.text("proxy-url"):
        raise cluster.error("proxy-url is not supported")
    if _proxied_by_environment(url.hostname):
        raise cluster.error(f"HTTPS_PROXY is not supported; add {url.hostname} to NO_PROXY")
    return url.hostname, port, url.path.rstrip("/")


def _proxied_by_environment(host: str) -> bool:
    try:
        local = ipaddress.ip_address(host).is_loopback
    except ValueError:
        local = host == "localhost"
    proxies = urllib.request.getproxies_environment()
    return not local and "https" in proxies and not urllib.request.proxy_bypass(host)


def _tls(cluster: _Entry, user: _Entry) -> ssl.SSLContext:
    certificate, key = user.pem("client-certificate"), user.pem("client-key")
    try:
        context = client_context(
            cluster.pem("certificate-authority"),
            verify=cluster.fields.get("insecure-skip-tls-verify") is not True,
        )
    except (ssl.SSLError, ValueError, TypeError):
        raise cluster.error("certificate-authority holds no PEM certificate") from None
    if certificate or key:
        try:
            load_identity(context, f"{certificate}\n{key}")
        except ssl.SSLError:
            raise user.error("client-certificate and client-key are not a PEM pair") from None
    return context


def _token(user: _Entry) -> Token | None:
    try:
        if file := user.text("tokenFile"):
            return Token(user.file.parent / file)
        return Token(user.text("token")) if user.text("token") else None
    except (OSError, ValueError, BadInput) as error:
        raise user.error(str(error)) from None

"""Finds, merges and reads kubeconfigs as kubectl does. A form that is not supported is refused by name."""

import base64
import os
import re
import ssl
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from kubejam_base.errors import BadInput
from kubejam_wire.client.endpoint import Endpoint
from kubejam_wire.client.proxy import Proxy
from kubejam_wire.kube.access import Access, Credentials, Token
from kubejam_wire.kube.entries import Entry, Merged
from kubejam_wire.kube.plugin import Plugin
from kubejam_wire.kube.plugin_config import plugin_command
from kubejam_wire.kube.proxies import parse_proxy, proxy_from_environment
from kubejam_wire.tls import client_context, load_identity

_UNSUPPORTED_USER_KEYS = ("as", "as-uid", "as-groups", "as-user-extra")
_SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


def load_access(
    kubeconfig: Path | None = None, context: str | None = None, *, allow_http: bool = False
) -> Access:
    """Return a context's server and credentials. An exec plugin runs now, so that it fails early."""
    candidates = [kubeconfig] if kubeconfig else _default_files()
    files = [path for path in candidates if kubeconfig or path.exists()]
    config = Merged(files)
    name = context or config.current_context
    if not (name or kubeconfig) and (in_cluster := _in_cluster()):
        return _access("in-cluster", *in_cluster)
    if not files:
        looked = ", ".join(map(str, candidates))
        raise BadInput(f"found no kubeconfig at {looked}; pass --kubeconfig or set KUBECONFIG")
    if not name:
        raise BadInput(f"{config.source} has no current context; choose one with --context")
    chosen = config.find("context", name)
    cluster = config.find("cluster", chosen.text("cluster"))
    user = Entry("user", "", chosen.file, {})
    if chosen.text("user"):
        user = config.find("user", chosen.text("user"))
    access = _access(name, cluster, user, allow_http)
    return replace(access, namespace=chosen.text("namespace") or "default")


def _default_files() -> list[Path]:
    listed = [Path(p) for p in os.environ.get("KUBECONFIG", "").split(os.pathsep) if p]
    return listed or [Path.home() / ".kube" / "config"]


def _in_cluster() -> tuple[Entry, Entry] | None:
    """Return the cluster and the user of a pod's service account, if this process runs in a pod."""
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    token = Path(os.environ.get("KUBEJAM_SERVICE_ACCOUNT_DIR") or _SERVICE_ACCOUNT, "token")
    if not (host and port and token.is_file()):
        return None
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return (
        Entry("cluster", "in-cluster", token, {"server": server, "certificate-authority": "ca.crt"}),
        Entry("user", "in-cluster", token, {"tokenFile": token.name}),
    )


def _access(context: str, cluster: Entry, user: Entry, allow_http: bool = False) -> Access:
    _refuse_unsupported(user)
    secure, host, port, prefix = _address(cluster, allow_http)
    tls_with = partial(_tls, cluster, cluster.pem("certificate-authority"))
    if cluster.text("proxy-url"):
        with cluster.named_in_errors():
            proxy: Proxy | None = parse_proxy(cluster.text("proxy-url"), "proxy-url", partial(tls_with, ""))
    else:
        proxy = proxy_from_environment(host, port, partial(tls_with, "")) if secure else None
    if not secure:  # As in client-go, credentials are never sent without TLS.
        return Access(Endpoint(host, port, None, None, proxy), Credentials(), prefix, context)
    identity = "\n".join(filter(None, (user.pem("client-certificate"), user.pem("client-key"))))
    tls = tls_with("")
    endpoint = Endpoint(host, port, tls, cluster.text("tls-server-name") or None, proxy)
    with user.named_in_errors():
        _identify(tls, identity)
        written = _token(user) or _password(user)
    if written or identity or user.fields.get("exec") is None:  # As in kubectl, these come before a plugin.
        return Access(endpoint, written or Credentials(), prefix, context)
    plugin = Plugin(plugin_command(user, cluster), tls_with)
    return Access(replace(endpoint, renewed_tls=plugin.tls), plugin, prefix, context)


def _refuse_unsupported(user: Entry) -> None:
    if (provider := user.fields.get("auth-provider")) is not None:
        name = provider.get("name", "") if isinstance(provider, dict) else provider
        raise user.error(f'auth-provider "{name}" is not supported; use its exec plugin in its place')
    for key in _UNSUPPORTED_USER_KEYS:
        if user.fields.get(key):
            raise user.error(f"{key} is not supported; use a token, a client certificate or an exec plugin")


def _address(cluster: Entry, allow_http: bool) -> tuple[bool, str, int, str]:
    server = cluster.text("server")
    try:
        url = urlsplit(server if "://" in server else f"https://{server}")
        secure = url.scheme == "https"
        allowed = secure or (allow_http and url.scheme == "http")
        if not (allowed and url.hostname and re.fullmatch("[!-~]+", server)):
            raise ValueError(server)
        return secure, url.hostname, url.port or (443 if secure else 80), url.path.rstrip("/")
    except ValueError:
        raise cluster.error(f'the server must be an https:// URL, not "{server}"') from None


def _tls(cluster: Entry, ca: str | None, identity: str) -> ssl.SSLContext:
    verify = cluster.fields.get("insecure-skip-tls-verify") is not True
    if ca and not verify:
        raise cluster.error(
            "certificate-authority and insecure-skip-tls-verify exclude each other; remove one"
        )
    try:
        context = client_context(ca, verify=verify)
    except (ssl.SSLError, ValueError, TypeError):
        raise cluster.error("certificate-authority holds no PEM certificate") from None
    _identify(context, identity)
    return context


def _identify(context: ssl.SSLContext, identity: str) -> None:
    try:
        if identity:
            load_identity(context, identity)
    except ssl.SSLError:
        raise BadInput("the client certificate and key are not a PEM pair") from None


def _token(user: Entry) -> Token | None:
    if not user.text("tokenFile"):
        return Token(user.text("token")) if user.text("token") else None
    file = user.path(user.text("tokenFile"))
    try:
        return Token(file)
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot read {file}: {getattr(error, 'strerror', 'it is not text')}") from None


def _password(user: Entry) -> Credentials | None:
    if not user.text("username"):
        return None
    login = base64.b64encode(f"{user.text('username')}:{user.text('password')}".encode()).decode()
    return Credentials((("authorization", f"Basic {login}"),))

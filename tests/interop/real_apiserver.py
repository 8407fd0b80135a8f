"""kube-apiserver on etcd, both on loopback, for as long as a `with` block."""

import secrets
import socket
from contextlib import ExitStack, contextmanager, suppress

import httpx
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kubejam.kubeconfig import write_kubeconfig
from tests.clients import Credentials
from tests.commands import Background
from tests.interop.programs import program


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def flags(**values):
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]


@contextmanager
def real_apiserver(folder, *extra_flags):
    """Yields the path of its kubeconfig."""
    client_port, peer_port, port = free_ports(3)
    client_url, peer_url = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
    token, key, tokens = secrets.token_hex(16), folder / "accounts.key", folder / "tokens.csv"
    tokens.write_text(f"{token},admin,1,system:masters\n{token}-limited,nobody,2,strangers\n")
    key.write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    etcd_flags = flags(
        data_dir=folder / "etcd",
        unsafe_no_fsync="true",
        listen_client_urls=client_url,
        advertise_client_urls=client_url,
        listen_peer_urls=peer_url,
        initial_advertise_peer_urls=peer_url,
        initial_cluster=f"default={peer_url}",
    )
    server_flags = flags(
        etcd_servers=client_url,
        cert_dir=folder / "certs",
        bind_address="127.0.0.1",
        advertise_address="127.0.0.1",
        secure_port=port,
        endpoint_reconciler_type="none",
        service_cluster_ip_range="10.96.0.0/16",
        token_auth_file=tokens,
        authorization_mode="RBAC",
        service_account_key_file=key,
        service_account_signing_key_file=key,
        service_account_issuer="https://kubernetes.default.svc",
    )
    with (
        Background(program("kubernetes", "etcd"), *etcd_flags),
        Background(program("kubernetes", "kube-apiserver"), *server_flags, *extra_flags) as server,
    ):
        kubeconfig, certificate = folder / "kubeconfig", folder / "certs" / "apiserver.crt"
        server.wait_for_text("Serving securely")
        write_kubeconfig(kubeconfig, f"https://127.0.0.1:{port}", certificate.read_text(), token)
        with Credentials(kubeconfig).client() as http:
            server.wait_for(
                lambda: _answers(http, "/readyz") and _answers(http, "/api/v1/namespaces/default")
            )
            http.post("/api/v1/namespaces/default/serviceaccounts", json={"metadata": {"name": "default"}})
        yield kubeconfig


def _answers(http, path):
    with suppress(httpx.TransportError):
        return http.get(path).is_success
    return False

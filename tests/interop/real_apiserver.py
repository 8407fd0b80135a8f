"""kube-apiserver on etcd, both on loopback, for as long as a `with` block."""

import re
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


class RealEtcd(Background):
    """Given the ports of an earlier one in the same folder, it is that one restarted."""

    def __init__(self, folder, *extra_flags, ports=None, scheme="http"):
        self.ports = ports or free_ports(2)
        self.url, peer_url = f"{scheme}://127.0.0.1:{self.ports[0]}", f"http://127.0.0.1:{self.ports[1]}"
        etcd_flags = flags(
            data_dir=folder / "etcd",
            listen_client_urls=self.url,
            advertise_client_urls=self.url,
            listen_peer_urls=peer_url,
            initial_advertise_peer_urls=peer_url,
            initial_cluster=f"default={peer_url}",
            heartbeat_interval=20,
            election_timeout=200,
        )
        super().__init__(program("kubernetes", "etcd"), *etcd_flags, *extra_flags)


class RestartingEtcd(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder, self._ports = folder, free_ports(2)
        self.url = self._start().url

    async def crash(self):
        """`kill -9`, and a start on the same data."""
        self.close()
        self._start()

    def _start(self):
        etcd = self.enter_context(RealEtcd(self._folder, ports=self._ports))
        etcd.wait_for_text("ready to serve client requests")
        return etcd


class RealApiserver(ExitStack):
    """A server that can be stopped, and started again on the same etcd, port and certificates.

    It starts an etcd unless one is named. The end of the `with` block stops both.
    """

    def __init__(self, folder, *extra_flags, etcd_url=None):
        super().__init__()
        port, *etcd_ports = free_ports(3)
        self.url = f"https://127.0.0.1:{port}"
        self.kubeconfig = folder / "kubeconfig"
        self.certificate = folder / "certs" / "apiserver.crt"
        self._pid_file = folder / "apiserver.pid"
        self._token = token = secrets.token_hex(16)
        key, tokens = folder / "accounts.key", folder / "tokens.csv"
        tokens.write_text(f"{token},admin,1,system:masters\n{token}-limited,nobody,2,strangers\n")
        key.write_bytes(
            ec.generate_private_key(ec.SECP256R1()).private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.TraditionalOpenSSL,
                serialization.NoEncryption(),
            )
        )
        server_flags = flags(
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
        etcd_url = etcd_url or self.enter_context(RealEtcd(folder, "--unsafe-no-fsync", ports=etcd_ports)).url
        self._flags = f"--etcd-servers={etcd_url}", *server_flags, *extra_flags
        self._running = self.enter_context(ExitStack())

    def start(self, *extra_flags):
        """Return once the server is ready. These flags apply until it is stopped."""
        command = program("kubernetes", "kube-apiserver"), *self._flags, *extra_flags
        server = self._running.enter_context(Background(*command))
        self._pid_file.write_text(str(server.process.pid))
        server.wait_for_text("Serving securely")
        write_kubeconfig(self.kubeconfig, self.url, self.certificate.read_text(), self._token)
        with Credentials(self.kubeconfig).client() as http:
            server.wait_for(
                lambda: _answers(http, "/readyz") and _answers(http, "/api/v1/namespaces/default")
            )
            http.post("/api/v1/namespaces/default/serviceaccounts", json={"metadata": {"name": "default"}})

    def stop(self):
        """Kill the apiserver, and leave etcd running."""
        self._running.close()


@contextmanager
def real_apiserver(folder, *extra_flags, etcd_url=None):
    """Yield the path of a running server's kubeconfig. Its apiserver.pid lies beside that."""
    with RealApiserver(folder, *extra_flags, etcd_url=etcd_url) as server:
        server.start()
        yield server.kubeconfig


def server_metric(http, name, **labels):
    """The sum of the series that have these labels."""
    return metric_in(http.get("/metrics").text, name, **labels)


def metric_in(page, name, **labels):
    lines = (line for line in page.splitlines() if line.startswith(name + "{"))
    chosen = (line for line in lines if all(re.search(f'[{{,]{k}="{v}"', line) for k, v in labels.items()))
    return sum(float(line.rpartition(" ")[2]) for line in chosen)


def _answers(http, path):
    with suppress(httpx.TransportError):
        return http.get(path).is_success
    return False

"""What stands around a client in a real network: kubeconfigs, exec plugins and proxies."""

import base64
import json
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from selectors import EVENT_READ, DefaultSelector

import yaml

V1 = "client.authentication.k8s.io/v1"

_PLUGIN = """\
#!/bin/sh
cd "$(dirname "$0")"
printf '%s\\n' "$KUBERNETES_EXEC_INFO" >> plugin.runs
printf '%s\\n' "$GREETING" "$@" > plugin.words
while [ -e plugin.held ]; do sleep 0.01; done
cat plugin.answer
"""


def inline(pem):
    return base64.b64encode(pem.encode()).decode()


def write(path, name="a", cluster=None, user=None, current=True):
    config = {
        "current-context": name if current else "",
        "clusters": [{"name": name, "cluster": {"server": f"https://{name}.test", **(cluster or {})}}],
        "users": [{"name": name, "user": user or {"token": name}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    }
    path.write_text(yaml.safe_dump(config))
    return path


async def whoami(client):
    return (await client.get("/"))["user"]


class ExecPlugin:
    """A script that notes how it was run, waits while `held` exists, and prints what it was told to."""

    def __init__(self, folder):
        self.file = folder / "plugin"
        self.file.write_text(_PLUGIN)
        self.file.chmod(0o755)
        self.held, self.answer = self.file.with_suffix(".held"), self.file.with_suffix(".answer")

    def user(self, **more):
        spec = {
            "apiVersion": V1,
            "command": "./plugin",
            "args": None,
            "env": None,
            "interactiveMode": "Never",
        }
        return {"exec": spec | more}

    def gives(self, identity=None, **status):
        if identity:
            certificate, begin, key = identity.partition("-----BEGIN PRIVATE")
            status |= {"clientCertificateData": certificate, "clientKeyData": begin + key}
        draft = self.file.with_suffix(".draft")
        draft.write_text(json.dumps({"apiVersion": V1, "kind": "ExecCredential", "status": status}))
        draft.replace(self.answer)

    @property
    def runs(self):
        """The KUBERNETES_EXEC_INFO of each."""
        return [json.loads(line) for line in self.file.with_suffix(".runs").read_text().splitlines() if line]

    @property
    def words(self):
        return self.file.with_suffix(".words").read_text().splitlines()


class _Tunnel(socketserver.StreamRequestHandler):
    """Whatever host is asked for, it leads to the proxy's one port on loopback."""

    rbufsize = 0

    def setup(self):
        if self.server.tls:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def handle(self):
        with self.request, suppress(OSError):
            if self._socks() if self.server.scheme == "socks5" else self._connect():
                with socket.create_connection(("127.0.0.1", self.server.onward)) as onward:
                    self._relay({self.request: onward, onward: self.request})

    def _connect(self):
        method, target, _ = self.rfile.readline().decode().split()
        lines = (line.decode().strip().partition(": ") for line in iter(self.rfile.readline, b"\r\n"))
        given = {name.lower(): value for name, _, value in lines}.get("proxy-authorization")
        if method != "CONNECT" or given != (self.server.login and f"Basic {inline(self.server.login)}"):
            self.wfile.write(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
            return False
        self.server.targets.append(target)
        self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        return True

    def _socks(self):
        def counted():
            return read(read(1)[0])

        read, wanted = self.rfile.read, 2 if self.server.login else 0
        offered = read(1) == b"\5" and wanted in counted()
        self.wfile.write(bytes((5, wanted if offered else 255)))
        if offered and self.server.login:
            offered = read(1) == b"\1" and b":".join((counted(), counted())).decode() == self.server.login
            self.wfile.write(bytes((1, not offered)))
        if offered:
            host = socket.inet_ntoa(read(4)) if read(4) == b"\5\1\0\1" else counted().decode()
            self.server.targets.append(f"{host}:{int.from_bytes(read(2))}")
            self.wfile.write(b"\5\0\0\1" + bytes(6))
        return offered

    def _relay(self, other):
        with DefaultSelector() as selector:
            for end in other:
                selector.register(end, EVENT_READ)
            while True:
                for ready, _ in selector.select():
                    if not (data := ready.fileobj.recv(1 << 16)):
                        return
                    other[ready.fileobj].sendall(data)


class _Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def handle_error(self, *_):
        """A client may hang up at any point, as when it does not trust the proxy."""


@contextmanager
def proxy(scheme, onward, login=None, tls=None):
    """`targets` lists the tunnels that it has granted."""
    with _Proxy(("127.0.0.1", 0), _Tunnel) as server:
        server.scheme, server.onward, server.login, server.tls, server.targets = (
            scheme,
            onward,
            login,
            tls,
            [],
        )
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

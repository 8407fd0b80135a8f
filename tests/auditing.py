"""Audit policies as files, and a webhook receiver that speaks only HTTP/1.1."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml


def write_policy(folder, *rules, **fields):
    path = folder / "policy.yaml"
    path.write_text(
        yaml.safe_dump({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules, **fields})
    )
    return path


def read_events(path):
    return [json.loads(line) for line in path.read_text().splitlines(keepends=True) if line.endswith("\n")]


class Receiver(ThreadingHTTPServer):
    """It answers a POST once `gate` is set, with the next of `statuses` or else 200."""

    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls is not None:
            tls.set_alpn_protocols(["http/1.1"])
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/events"
        self.posts, self.statuses, self.gate = [], [], threading.Event()
        self.gate.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.gate.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A server that has stopped does not wait for its answers."""

    @property
    def batches(self):
        return [post["body"]["items"] for post in self.posts]

    @property
    def events(self):
        return [event for batch in self.batches for event in batch]

    def config(self, folder, cluster=None, user=None):
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sink", "cluster": {"server": self.url, **(cluster or {})}}],
            "users": [{"name": "apiserver", "user": user or {}}],
            "contexts": [{"name": "audit", "context": {"cluster": "sink", "user": "apiserver"}}],
            "current-context": "audit",
        }
        (path := folder / "webhook.yaml").write_text(yaml.safe_dump(config))
        return str(path)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        certificate = getattr(self.connection, "getpeercert", dict)()
        self.server.posts.append(
            {"path": self.path, "headers": self.headers, "body": body, "from": certificate}
        )
        self.server.gate.wait()
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass

"""A webhook server on loopback, and the configurations that point at it."""

import base64
import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import DataReceived, RequestReceived, StreamEnded

from kubejam_apiserver.webhooks.certificate import issue_certificate
from kubejam_wire.pki import Authority
from tests.objects import manifest

ADMISSION = "/apis/admissionregistration.k8s.io/v1"

on_both_servers = pytest.mark.parametrize(
    "credentials",
    ["kubejam", pytest.param("real", marks=pytest.mark.interop)],
    indirect=True,
    scope="package",
)
"""Admission and validation do not depend on the store, so these tests leave out the other pairings."""


def respond(review, **response):
    head = {"apiVersion": review["apiVersion"], "kind": review["kind"]}
    return head | {"response": {"uid": review["request"]["uid"], **response}}


def allow(**response):
    return lambda review: respond(review, allowed=True, **response)


def deny(**status):
    return lambda review: respond(review, allowed=False, status=status)


def patch(*operations):
    return allow(patchType="JSONPatch", patch=base64.b64encode(json.dumps(operations).encode()).decode())


def add(path, value):
    return {"op": "add", "path": path, "value": value}


def rule(*resources, operations=("*",), groups=("",), versions=("*",), **fields):
    return {
        "apiGroups": groups,
        "apiVersions": versions,
        "operations": operations,
        "resources": resources,
        **fields,
    }


def configuration(kind, name, *webhooks):
    return manifest("admissionregistration.k8s.io/v1", f"{kind}WebhookConfiguration", name, webhooks=webhooks)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            self.connection.do_handshake()
            if self.connection.selected_alpn_protocol() == "h2":
                self._serve_http2()
            else:
                super().handle()

    def do_POST(self):
        code, body = self.server.answer(self.path, self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response_only(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _serve_http2(self):
        connection, streams = H2Connection(H2Configuration(client_side=False)), {}
        connection.initiate_connection()
        while data := self.connection.recv(1 << 16):
            for event in connection.receive_data(data):
                if isinstance(event, RequestReceived):
                    streams[event.stream_id] = [dict(event.headers)[b":path"].decode(), b""]
                elif isinstance(event, DataReceived):
                    streams[event.stream_id][1] += event.data
                    connection.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                elif isinstance(event, StreamEnded):
                    code, body = self.server.answer(*streams.pop(event.stream_id))
                    headers = [(":status", str(code)), ("content-type", "application/json")]
                    connection.send_headers(event.stream_id, headers)
                    connection.send_data(event.stream_id, body, end_stream=True)
            self.connection.sendall(connection.data_to_send())


class Hooks(ThreadingHTTPServer):
    """The path `/NAME` is answered by `behaviour[NAME]`, which returns a review, or a code and a body."""

    def __init__(self, certificate, protocol="http/1.1"):
        super().__init__(("127.0.0.1", 0), _Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate.cert_file, certificate.key_file)
        context.set_alpn_protocols([protocol])
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.bundle, self.address = certificate.ca_bundle, f"127.0.0.1:{self.server_port}"
        self.behaviour, self.seen, self.closing = {}, [], threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @classmethod
    def with_own_authority(cls, folder, **options):
        return cls(issue_certificate(Authority(), folder, ()), **options)

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def answer(self, target, body):
        name, review = target[1:].partition("?")[0], json.loads(body)
        self.seen.append((name, review))
        reply = self.behaviour.get(name, allow())(review)
        return reply if isinstance(reply, tuple) else (200, json.dumps(reply).encode())

    def hang(self, review):
        self.closing.wait(5)
        return 500, b""

    def reset(self, **behaviour):
        self.behaviour = behaviour
        self.seen.clear()

    def called(self):
        return [name for name, _ in self.seen]

    def requests(self, name):
        return [review["request"] for called, review in self.seen if called == name]

    def client_config(self, name):
        return {"url": f"https://{self.address}/{name}", "caBundle": self.bundle}

    def webhook(self, name, *rules, **fields):
        return {
            "name": f"{name}.example.com",
            "clientConfig": self.client_config(name),
            "rules": rules or [rule("configmaps")],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            **fields,
        }

"""Checks that a request comes from the apiserver, and finds its route."""

import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from urllib.parse import parse_qs, unquote

from kubejam_base import metrics
from kubejam_kubelet import readings
from kubejam_kubelet.kubelet import Kubelet
from kubejam_kubelet.serving import commands, logs, ports
from kubejam_kubelet.serving.call import TEXT, Call, Refusal
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.kubelet_api import CLIENT_NAME, LOOPBACK, NODE_HEADER, SERVER_NAME
from kubejam_wire.pki import Authority
from kubejam_wire.server.exchange import BodyTooLarge, Exchange
from kubejam_wire.server.link import Limits
from kubejam_wire.server.listener import Listener
from kubejam_wire.streaming.upgrade import UpgradeRefused


async def _health(call: Call) -> None:
    call.exchange.respond(200, [TEXT], b"ok")


async def _metrics(call: Call) -> None:
    page = await metrics.render(readings.families([call.kubelet]), call.exchange.target)
    call.exchange.respond(200, [("content-type", metrics.CONTENT_TYPE)], page)


# A route is found by the first part of the path, and by the number of parts after that.
_ROUTES: dict[tuple[str, int], Callable[[Call], Awaitable[None]]] = {
    ("healthz", 0): _health,
    ("metrics", 0): _metrics,
    ("containerLogs", 3): logs.serve,
    ("exec", 3): commands.execute,
    ("attach", 3): commands.attach,
    ("portForward", 2): ports.forward,
    ("tunnel", 3): ports.tunnel,
}


def make_listener(bound: socket.socket, access: Access, kubelets: Mapping[str, Kubelet]) -> Listener:
    """Like a real kubelet, the fleet signs its own certificate and trusts the cluster's authority."""
    trusted = access.endpoint.tls.get_ca_certs(binary_form=True) if access.endpoint.tls else []
    tls = Authority().server_context([SERVER_NAME], "".join(map(ssl.DER_cert_to_PEM_cert, trusted)))
    return Listener(partial(_serve, kubelets), tls, LOOPBACK, bound, Limits(max_body=0))


async def _serve(kubelets: Mapping[str, Kubelet], exchange: Exchange) -> None:
    try:
        _check_caller(exchange)
        await exchange.body()
        await _route(kubelets, exchange)
    except BodyTooLarge:
        exchange.respond(413, [TEXT], b"no request to a kubelet has a body\n")
    except (Refusal, UpgradeRefused) as refusal:
        exchange.respond(refusal.status, [TEXT], f"{refusal}\n".encode())
    exchange.end()


def _check_caller(exchange: Exchange) -> None:
    if not (certificate := exchange.link.certificate):
        raise Refusal(401, "Unauthorized")
    if ("commonName", CLIENT_NAME) not in (field for part in certificate["subject"] for field in part):
        raise Refusal(403, "Forbidden: only the apiserver may call a kubelet")


async def _route(kubelets: Mapping[str, Kubelet], exchange: Exchange) -> None:
    node = exchange.headers.get(NODE_HEADER, "")
    if (kubelet := kubelets.get(node)) is None or not kubelet.identity.port:
        raise Refusal(503, f'the kubelet of node "{node}" is not running')
    path, _, query = exchange.target.partition("?")
    name, *parts = map(unquote, path.strip("/").split("/"))
    if (route := _ROUTES.get((name, len(parts)))) is None:
        served = ", ".join(f"/{name}" for name, _ in _ROUTES)
        raise Refusal(404, f"404 page not found: kubejam's kubelet serves only {served}")
    namespace, pod, subject = (*parts, "", "", "")[:3]
    await route(Call(exchange, kubelet, namespace, pod, subject, parse_qs(query, keep_blank_values=True)))

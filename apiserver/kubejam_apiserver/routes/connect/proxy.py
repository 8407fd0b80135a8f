"""The `proxy` of pods, services and nodes.

Pods have no network, so the way to a pod's port leads through a tunnel that its kubelet opens.
"""

import random
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote

import anyio
from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream

from kubejam_apiserver import status
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.routes.call import Call
from kubejam_apiserver.routes.connect.kubelets import Kubelets, unreachable
from kubejam_apiserver.routes.connect.targets import admit, load_object, node_of, pass_back
from kubejam_wire.client.proxy import authority
from kubejam_wire.kube.kubelet_api import TCP
from kubejam_wire.kube.objects import Object, dig
from kubejam_wire.streaming.channel import STREAM_ERRORS
from kubejam_wire.streaming.relay import Reply
from kubejam_wire.streaming.upgrade import requested_upgrade
from kubejam_wire.tls import client_context

_CREDENTIALS = ("authorization", "impersonate-")
_SAFE_IN_PATH = "/:@!$&'()*+,;="


class _Name(NamedTuple):
    """What the URL gives in the place of a name: `NAME`, `NAME:PORT` or `SCHEME:NAME:PORT`."""

    scheme: str
    name: str
    port: str


async def serve(kubelets: Kubelets, call: Call) -> None:
    request = call.request
    target = _target(request)
    await admit(call, f"{call.resource.kind}ProxyOptions", {"path": target.partition("?")[0]})
    name = _parse_name(request.name, call.resource.kind.lower())
    obj = await load_object(call, name.name)
    if request.plural == "nodes":
        _check_kubelet_port(obj, name.port)
        if not _redirected(request, target):
            async with kubelets.connect(call, name.name) as kubelet:
                await pass_back(await kubelet.relay(request, target), request)
        return
    if request.plural == "services":
        pod, port = await _choose_endpoint(call, obj, name.port)
    else:
        pod = obj
        port = name.port or _first_port(pod)
    if not dig(pod, "status", "podIP"):
        raise status.bad_request("address not allowed")
    if not _redirected(request, target):
        await _call_pod(kubelets, call, pod, name._replace(port=port), target)


async def _call_pod(kubelets: Kubelets, call: Call, pod: Object, name: _Name, target: str) -> None:
    request = call.request
    exchange = request.exchange
    body = await request.body()
    host = authority(pod["status"]["podIP"], name.port)
    async with kubelets.connect(call, node_of(pod)) as kubelet:
        path = f"/tunnel/{request.namespace}/{pod['metadata']['name']}/{quote(name.port, safe='')}"
        tunnel = await kubelet.get(path, upgrade=TCP)
        if tunnel.status != 101:
            raise unreachable(f"dial tcp {host}: {await tunnel.error_text()}")
        stream = await _secure(kubelet.stream) if name.scheme == "https" else kubelet.stream
        target = target if target.startswith("/") else "/" + target
        upgrade = requested_upgrade(exchange)
        reply = await Reply.request(
            stream, exchange.method, host, target, _headers(request).items(), body, upgrade=upgrade
        )
        reply.headers = [
            (key, _outside_location(request, host, value) if key == "location" else value)
            for key, value in reply.headers
        ]
        await pass_back(reply, request)


async def _secure(stream: ByteStream) -> ByteStream:
    """As on a real cluster, a pod's certificate is not checked."""
    tls = client_context(None, verify=False)
    tls.set_alpn_protocols(["http/1.1"])
    try:
        return await TLSStream.wrap(stream, server_side=False, ssl_context=tls, standard_compatible=False)
    except (*STREAM_ERRORS, anyio.EndOfStream) as error:
        raise unreachable(f"TLS with the pod failed: {error or 'it closed the connection'}") from None


def _target(request: Request) -> str:
    """Return the path and the query that follow `/proxy` in the URL."""
    path, mark, query = request.exchange.target.partition("?")
    rest = quote(request.subresource.removeprefix("proxy"), _SAFE_IN_PATH)
    return f"{rest}{'/' if path.endswith('/') else ''}{mark}{query}"


def _prefix(request: Request) -> str:
    return quote(request.path.removesuffix(request.subresource) + "proxy", _SAFE_IN_PATH)


def _redirected(request: Request, target: str) -> bool:
    """Send a browser from `/proxy` to `/proxy/`, so that a page's relative links work."""
    exchange = request.exchange
    if target.startswith("/") or exchange.method not in ("GET", "HEAD") or requested_upgrade(exchange):
        return False
    exchange.respond(301, [*request.headers("text/plain"), ("location", f"{_prefix(request)}/{target}")], b"")
    return True


def _headers(request: Request) -> dict[str, str]:
    """Return the client's headers without its credentials, and with those that a proxy adds."""
    headers = request.exchange.headers
    client = request.exchange.link.peer.rpartition(":")[0].strip("[]")
    return {name: value for name, value in headers.items() if not name.startswith(_CREDENTIALS)} | {
        "x-forwarded-for": ", ".join(filter(None, (headers.get("x-forwarded-for"), client))),
        "x-forwarded-uri": request.exchange.target.partition("?")[0],
    }


def _outside_location(request: Request, host: str, location: str) -> str:
    """Make a pod's redirect to one of its own paths lead through the proxy again."""
    path = location.removeprefix(f"http://{host}").removeprefix(f"https://{host}")
    prefix = _prefix(request)
    is_own = path.startswith("/") and not path.startswith(("//", prefix))
    return prefix + path if is_own else location


def _parse_name(text: str, kind: str) -> _Name:
    match text.split(":"):
        case [name] | [name, ""] if name:
            return _Name("", name, "")
        case [name, port] if name:
            return _Name("", name, port)
        case [("" | "http" | "https") as scheme, name, port] if name:
            return _Name(scheme, name, port)
    raise status.bad_request(f'invalid {kind} request "{text}"')


def _check_kubelet_port(node: Object, port: str) -> None:
    if port and port != str(dig(node, "status", "daemonEndpoints", "kubeletEndpoint", "Port")):
        raise unreachable(
            f"connection refused: only the kubelet listens on an emulated node, not port {port}"
        )


def _first_port(pod: Object) -> str:
    ports = (
        port["containerPort"]
        for container in pod["spec"]["containers"]
        for port in container.get("ports") or ()
    )
    return str(next(ports, 80))


async def _choose_endpoint(call: Call, service: Object, port: str) -> tuple[Object, str]:
    """Return one of the service's ready pods, picked at random, and the port on it."""
    name = service["metadata"]["name"]
    if port.isdecimal():
        found = [each for each in service["spec"].get("ports") or () if str(each["port"]) == port]
        if not found:
            raise status.StatusError(
                503, "ServiceUnavailable", f'no service port {port} found for service "{name}"'
            )
        port = found[0].get("name", "")
    namespace = call.request.namespace
    endpoints = await call.registry.named("endpoints")
    pods = await call.registry.named("pods")
    if (record := await endpoints.storage.get(namespace, name, 0)) is None:
        raise status.not_found(call.resource, name)
    candidates = list(_ready_pods(endpoints.load(record), port))
    for pod_name, number in random.sample(candidates, len(candidates)):
        if record := await pods.storage.get(namespace, pod_name, 0):
            return pods.load(record), str(number)
    raise status.StatusError(
        503, "ServiceUnavailable", f'no endpoints available for service "{call.request.name}"'
    )


def _ready_pods(endpoints: Object, port_name: str) -> Iterator[tuple[str, int]]:
    for subset in endpoints.get("subsets") or ():
        for port in subset.get("ports") or ():
            if port.get("name", "") == port_name:
                names = (dig(address, "targetRef", "name") for address in subset.get("addresses") or ())
                yield from ((name, port["port"]) for name in names if name)

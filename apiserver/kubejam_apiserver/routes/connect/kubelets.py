"""The apiserver's client of kubelets.

It dials only loopback, and only for a Node that a kubejam kubelet reports with a port of its own.
Anyone who may write a Node can name any port there, so no request is sent until the other side has
shown the certificate of a kubejam kubelet.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
from anyio.abc import ByteStream
from anyio.streams.tls import TLSAttribute, TLSStream
from cryptography import x509

from kubejam_apiserver import status
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.routes.call import Call
from kubejam_wire.client.errors import ConnectionLost
from kubejam_wire.kube.kubelet_api import CLIENT_NAME, LOOPBACK, NODE_HEADER, SERVER_NAME, USUAL_PORT
from kubejam_wire.kube.objects import dig
from kubejam_wire.pki import Authority
from kubejam_wire.streaming.channel import STREAM_ERRORS
from kubejam_wire.streaming.relay import Reply
from kubejam_wire.streaming.upgrade import requested_upgrade
from kubejam_wire.tls import client_context, load_identity

_DIAL_TIMEOUT = 30.0
_UPGRADE_HEADERS = (
    "sec-websocket-key",
    "sec-websocket-protocol",
    "sec-websocket-version",
    "x-stream-protocol-version",
)


def unreachable(cause: object) -> status.StatusError:
    return status.StatusError(503, "ServiceUnavailable", f"error trying to reach service: {cause}")


@dataclass(frozen=True, slots=True)
class KubeletConnection:
    """A connection that carries one request."""

    node: str
    stream: ByteStream

    async def get(self, target: str, upgrade: str = "") -> Reply:
        return await Reply.request(
            self.stream, "GET", SERVER_NAME, target, [(NODE_HEADER, self.node)], upgrade=upgrade
        )

    async def relay(self, request: Request, target: str) -> Reply:
        """Pass on a client's request. Of its headers, the kubelet gets only those of an upgrade."""
        exchange = request.exchange
        headers = {name: value for name in _UPGRADE_HEADERS if (value := request.header(name))}
        headers[NODE_HEADER] = self.node
        upgrade = requested_upgrade(exchange)
        return await Reply.request(
            self.stream, exchange.method, SERVER_NAME, target, headers.items(), upgrade=upgrade
        )


class Kubelets:
    def __init__(self, authority: Authority) -> None:
        self._tls = client_context(None, verify=False)  # A kubelet signs its own certificate.
        self._tls.set_alpn_protocols(["http/1.1"])
        load_identity(self._tls, authority.client_identity(CLIENT_NAME))

    @asynccontextmanager
    async def connect(self, call: Call, node: str) -> AsyncIterator[KubeletConnection]:
        """Yield a connection to a node's kubelet. If it is lost during the block, the client gets 503."""
        stream = await self._dial(node, await self._port_of(call, node))
        try:
            yield KubeletConnection(node, stream)
        except ConnectionLost as error:
            raise unreachable(error) from None
        finally:
            await anyio.aclose_forcefully(stream)

    async def _port_of(self, call: Call, name: str) -> int:
        nodes = await call.registry.named("nodes")
        if (record := await nodes.storage.get("", name, 0)) is None:
            raise status.not_found(call.resource, name)  # The real server names the wrong resource here too.
        reported = nodes.load(record).get("status")
        port: int = dig(reported, "daemonEndpoints", "kubeletEndpoint", "Port") or USUAL_PORT
        runtime = dig(reported, "nodeInfo", "containerRuntimeVersion") or ""
        if not runtime.startswith("kubejam://") or port == USUAL_PORT or not 0 < port < 65536:
            raise unreachable(f'node "{name}" has no kubejam kubelet that serves logs, exec and ports')
        return port

    async def _dial(self, node: str, port: int) -> ByteStream:
        try:
            async with asyncio.timeout(_DIAL_TIMEOUT):
                return await self._secure(await anyio.connect_tcp(LOOPBACK, port))
        except (*STREAM_ERRORS, anyio.EndOfStream, ValueError, x509.ExtensionNotFound):
            raise unreachable(
                f'no kubelet of node "{node}" answers at {LOOPBACK}:{port}; it has stopped, or it runs on '
                "another machine than the server"
            ) from None

    async def _secure(self, tcp: ByteStream) -> ByteStream:
        try:
            stream = await TLSStream.wrap(
                tcp, server_side=False, ssl_context=self._tls, standard_compatible=False
            )
            certificate = x509.load_der_x509_certificate(
                stream.extra(TLSAttribute.peer_certificate_binary) or b""
            )
            names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            if SERVER_NAME not in names.get_values_for_type(x509.DNSName):
                raise ValueError("this is another server")
        except BaseException:
            await anyio.aclose_forcefully(tcp)
            raise
        return stream

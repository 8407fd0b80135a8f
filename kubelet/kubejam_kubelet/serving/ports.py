"""Connections to the ports of a pod. They lead only to loopback ports that a behaviour rule names."""

import os
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

import anyio
from anyio.abc import ByteStream

from kubejam_base.tasks import Tasks, first_to_finish, together
from kubejam_kubelet.serving.call import Call, Refusal, until
from kubejam_kubelet.serving.channels import V4, V4_BASE64, ChannelSocket
from kubejam_wire.kube.kubelet_api import LOOPBACK, TCP
from kubejam_wire.streaming.channel import Channel, splice
from kubejam_wire.streaming.spdy import SPDY, SpdySession, SpdyStream, accept_spdy
from kubejam_wire.streaming.upgrade import requested_upgrade, switch
from kubejam_wire.streaming.websocket import WEBSOCKET, WebSocket, choose_subprotocol

_PROTOCOL = "portforward.k8s.io"
_SPDY_IN_WEBSOCKET = f"SPDY/3.1+{_PROTOCOL}"
_MAX_PORTS = 127  # Each takes two channels, whose numbers have one byte.


async def forward(call: Call) -> None:
    """Serve port-forward in whichever of its three protocols the client speaks."""
    exchange = call.exchange
    call.pod()
    upgrade = requested_upgrade(exchange)
    if upgrade == SPDY:
        await _forward_streams(call, await accept_spdy(exchange, _PROTOCOL))
    elif upgrade == WEBSOCKET:
        await _forward_websocket(call)
    else:
        raise Refusal(400, "Upgrade request required")


async def tunnel(call: Call) -> None:
    """Turn the connection into one to a port of the pod. The apiserver's proxy speaks HTTP over it."""
    if requested_upgrade(call.exchange) != TCP:
        raise Refusal(400, "Upgrade request required")
    async with _connect(call, call.subject) as server:
        client = await switch(call.exchange, [("upgrade", TCP)])
        await _splice_while_served(call, call.subject, client, server)


async def _forward_websocket(call: Call) -> None:
    protocol = choose_subprotocol(call.exchange, (_SPDY_IN_WEBSOCKET, V4, V4_BASE64, ""))
    if protocol == _SPDY_IN_WEBSOCKET:
        socket = await WebSocket.accept(call.exchange, protocol)
        await _forward_streams(call, socket)
        await socket.aclose()
    else:
        await _forward_channels(call, protocol)


async def _forward_channels(call: Call, protocol: str) -> None:
    """Each port has one connection, with a channel for its data and then one for its error."""
    ports = [port for value in call.query.get("port", ()) for port in value.split(",")]
    if not 0 < len(ports) <= _MAX_PORTS:
        raise Refusal(400, f'query parameter "port" is required, with at most {_MAX_PORTS} ports')
    numbers = [_port_number(port) for port in ports]
    socket = await ChannelSocket.accept(call.exchange, protocol, 2 * len(ports))
    pairs = list(zip(socket.channels[::2], socket.channels[1::2], strict=True))
    for number, (data, error) in zip(numbers, pairs, strict=True):
        error.feed_eof()
        for channel in (data, error):
            await channel.send(number.to_bytes(2, "little"))

    async def forward_all() -> None:
        await together(_forward_one(call, port, *pair) for port, pair in zip(ports, pairs, strict=True))

    await socket.serve(forward_all())


async def _forward_streams(call: Call, connection: ByteStream) -> None:
    """For each connection to a port, the client opens a stream for errors and then one for data."""

    async def forward_until_reset(data: SpdyStream, error: SpdyStream) -> None:
        await first_to_finish(
            _forward_one(call, data.headers.get("port", ""), data, error), data.was_reset.wait()
        )
        await data.aclose()
        await error.aclose()

    def on_stream(stream: SpdyStream) -> None:
        if stream.headers.get("streamtype") == "data":
            wanted = "error", stream.headers.get("requestid")
            for other in reversed(session.streams.values()):
                if (other.headers.get("streamtype"), other.headers.get("requestid")) == wanted:
                    tasks.spawn(forward_until_reset(stream, other))
                    return
        stream.feed_eof()

    session = SpdySession(connection, on_stream)
    async with aclosing(Tasks()) as tasks:
        await session.run()


async def _forward_one(call: Call, port: str, data: Channel, error: Channel) -> None:
    try:
        async with _connect(call, port) as server:
            await _splice_while_served(call, port, data, server)
    except Refusal as refusal:
        await error.send(f"error forwarding port {port} to pod {call.pod_name}: {refusal}".encode())
    data.feed_eof()


@asynccontextmanager
async def _connect(call: Call, port: str) -> AsyncIterator[ByteStream]:
    if (local_port := call.pod().loopback_port(_port_number(port))) is None:
        raise Refusal(
            503,
            f"connection refused: no behaviour rule gives port {port} of a running container a loopback "
            f"port; add one such as ports: {{{port}: 18080}}",
        )
    try:
        server = await anyio.connect_tcp(LOOPBACK, local_port)
    except OSError as error:
        cause = os.strerror(getattr(error.__cause__, "errno", None) or error.errno or 0).lower()
        raise Refusal(503, f"{cause}: the rule for port {port} names {LOOPBACK}:{local_port}") from None
    try:
        yield server
    finally:
        await anyio.aclose_forcefully(server)


async def _splice_while_served(call: Call, port: str, client: ByteStream, server: ByteStream) -> None:
    """Copy in both directions until the server closes, or the container that has the port stops."""
    if pod := call.kubelet.pods.find(call.namespace, call.pod_name):
        runs = [container.run for container in pod.containers if container.run]
        stopped = until(lambda: pod.loopback_port(int(port)) is None, *runs)
        await first_to_finish(splice(client, server, half_close=True), stopped)


def _port_number(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 6 and 0 < int(text) < 65536):
        raise Refusal(400, f'unable to parse "{text}" as a port')
    return int(text)

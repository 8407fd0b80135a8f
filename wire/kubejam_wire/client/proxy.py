"""A tunnel to a server through a proxy: CONNECT for HTTP, or SOCKS5 (RFC 1928 and 1929)."""

import base64
import ipaddress
import re
import ssl
from dataclasses import dataclass, field

import anyio
from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteReceiveStream

from kubejam_wire.client.errors import DialError

_LONGEST_REPLY = 65536
_NO_LOGIN, _PASSWORD = 0, 2
_IPV4, _NAME, _IPV6 = 1, 3, 4
_SOCKS_REFUSALS = {
    2: "its rules do not allow it",
    3: "the network is unreachable",
    4: "the host is unreachable",
    5: "connection refused",
}


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@dataclass(frozen=True, slots=True)
class Proxy:
    host: str
    port: int
    socks: bool = False
    tls: ssl.SSLContext | None = None
    """For the connection to the proxy itself."""
    login: tuple[bytes, bytes] | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return f"the proxy {authority(self.host, self.port)}"

    async def tunnel(self, stream: ByteStream, host: str, port: int) -> None:
        """Afterwards the stream leads to the server, whose name is the proxy's to resolve."""
        # A TLS server says nothing until it is greeted, so the buffer cannot take any of its bytes.
        replies = BufferedByteReceiveStream(stream)
        try:
            refusal = await (self._socks if self.socks else self._connect)(stream, replies, host, port)
        except (OSError, anyio.IncompleteRead, anyio.BrokenResourceError):
            refusal = "it closed the connection"
        except anyio.DelimiterNotFound:
            refusal = "it does not speak HTTP"
        if refusal:
            raise DialError(f"{self} gave no tunnel to {authority(host, port)}: {refusal}")

    async def _connect(
        self, stream: ByteStream, replies: BufferedByteReceiveStream, host: str, port: int
    ) -> str | None:
        target = authority(host, port).encode()
        lines = [b"CONNECT %s HTTP/1.1" % target, b"Host: " + target, b"User-Agent: kubejam"]
        if self.login:
            lines.append(b"Proxy-Authorization: Basic " + base64.b64encode(b":".join(self.login)))
        await stream.send(b"\r\n".join((*lines, b"", b"")))
        head = await replies.receive_until(b"\r\n\r\n", _LONGEST_REPLY)
        if not (status := re.match(rb"HTTP/1\.[01] (\d{3}[ -~]{0,80})", head)):
            return "it does not speak HTTP"
        return None if status[1].startswith(b"2") else f"it answered {status[1].decode().strip()}"

    async def _socks(
        self, stream: ByteStream, replies: BufferedByteReceiveStream, host: str, port: int
    ) -> str | None:
        await stream.send(b"\5" + _counted(bytes((_NO_LOGIN, _PASSWORD) if self.login else (_NO_LOGIN,))))
        version, method = await replies.receive_exactly(2)
        if version != 5:
            return "it does not speak SOCKS5"
        if method == _PASSWORD and self.login:
            await stream.send(b"\1" + b"".join(map(_counted, self.login)))
            if (await replies.receive_exactly(2))[1]:
                return "it refused the user name and password"
        elif method != _NO_LOGIN:
            return "it wants a login"
        await stream.send(b"\5\1\0" + _socks_address(host) + port.to_bytes(2))
        _, code, _, kind = await replies.receive_exactly(4)
        if code:
            return _SOCKS_REFUSALS.get(code, f"SOCKS error {code}")
        size = {_IPV4: 4, _IPV6: 16}.get(kind) or (await replies.receive_exactly(1))[0]
        await replies.receive_exactly(size + 2)
        return None


def _socks_address(host: str) -> bytes:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return bytes((_NAME,)) + _counted(host.encode())
    return bytes((_IPV4 if address.version == 4 else _IPV6,)) + address.packed


def _counted(data: bytes) -> bytes:
    if len(data) > 255:
        raise DialError("SOCKS5 cannot carry a name or password of over 255 bytes")
    return bytes((len(data),)) + data

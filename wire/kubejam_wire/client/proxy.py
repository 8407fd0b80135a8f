"""A tunnel to a server through a proxy, which is asked with CONNECT or with SOCKS5."""

import base64
import re
import ssl
from dataclasses import dataclass, field

import anyio
from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteReceiveStream

from kubejam_wire.client.errors import DialError

_LONGEST_REPLY = 65536


def authority(host: str, port: int | str) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@dataclass(frozen=True, slots=True)
class Proxy:
    host: str
    port: int
    socks: bool = False
    tls: ssl.SSLContext | None = None
    """The TLS settings of the connection to the proxy itself."""
    login: tuple[bytes, bytes] | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return f"the proxy {authority(self.host, self.port)}"

    async def tunnel(self, stream: ByteStream, host: str, port: int) -> None:
        """Make a stream to the proxy lead to the server. The proxy resolves the server's name."""
        # A TLS server says nothing until it is greeted, so the buffer cannot take any of its bytes.
        replies = BufferedByteReceiveStream(stream)
        try:
            if self.socks:
                from kubejam_wire.client.socks import ask_for_tunnel

                refusal = await ask_for_tunnel(stream, replies, host, port, self.login)
            else:
                refusal = await self._connect(stream, replies, host, port)
        except (OSError, anyio.IncompleteRead, anyio.BrokenResourceError):
            refusal = "it closed the connection"
        except anyio.DelimiterNotFound:
            refusal = "it does not speak HTTP"
        if refusal:
            raise DialError(f"{self} gave no tunnel to {authority(host, port)}: {refusal}")

    async def _connect(
        self, stream: ByteStream, replies: BufferedByteReceiveStream, host: str, port: int
    ) -> str | None:
        """Send CONNECT, and return the reason if the proxy refuses."""
        target = authority(host, port).encode()
        lines = [b"CONNECT %s HTTP/1.1" % target, b"Host: " + target, b"User-Agent: kubejam"]
        if self.login:
            lines.append(b"Proxy-Authorization: Basic " + base64.b64encode(b":".join(self.login)))
        await stream.send(b"\r\n".join((*lines, b"", b"")))
        head = await replies.receive_until(b"\r\n\r\n", _LONGEST_REPLY)
        if not (status := re.match(rb"HTTP/1\.[01] (\d{3}[ -~]{0,80})", head)):
            return "it does not speak HTTP"
        return None if status[1].startswith(b"2") else f"it answered {status[1].decode().strip()}"

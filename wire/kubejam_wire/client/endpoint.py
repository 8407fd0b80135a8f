"""Where a pool's connections go."""

import os
import ssl
from dataclasses import dataclass

import anyio
from anyio.abc import ByteStream
from anyio.streams.tls import TLSAttribute, TLSStream

from kubejam_wire.client.errors import DialError


@dataclass(frozen=True, slots=True)
class Endpoint:
    host: str
    port: int
    tls: ssl.SSLContext | None
    """None for HTTP/2 in the clear, as etcd speaks it."""
    server_name: str | None = None

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    async def connect(self) -> ByteStream:
        """A stream on which the server expects HTTP/2."""
        try:
            tcp = await anyio.connect_tcp(self.host, self.port)
        except (OSError, UnicodeError) as error:
            cause = _first_cause(error)
            message = f"cannot connect to {self.authority}: {_describe(cause)}"
            raise DialError(message, refused=isinstance(cause, ConnectionRefusedError)) from error
        try:
            return await self._handshake(tcp) if self.tls else tcp
        except BaseException:
            await anyio.aclose_forcefully(tcp)
            raise

    async def _handshake(self, tcp: ByteStream) -> ByteStream:
        try:
            stream = await TLSStream.wrap(
                tcp, hostname=self.server_name or self.host, ssl_context=self.tls, standard_compatible=False
            )
        except (OSError, anyio.EndOfStream, anyio.BrokenResourceError) as error:
            raise DialError(f"TLS with {self.authority} failed: {_describe(error)}") from error
        if stream.extra(TLSAttribute.alpn_protocol) != "h2":
            raise DialError(f"{self.authority} does not offer HTTP/2")
        return stream


def _first_cause(error: BaseException) -> BaseException:
    cause = error.__cause__ or error
    return cause.exceptions[0] if isinstance(cause, BaseExceptionGroup) else cause


def _describe(error: BaseException) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    if isinstance(error, ssl.SSLError):
        return str(error.reason)
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        return os.strerror(error.errno).lower()
    return str(error) or "the connection closed"

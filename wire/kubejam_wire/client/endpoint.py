"""The address of a server, and how to open a connection to it."""

import os
import ssl
from collections.abc import Callable
from dataclasses import dataclass

import anyio
from anyio.abc import ByteStream
from anyio.streams.tls import TLSAttribute, TLSStream

from kubejam_wire.client.errors import DialCutOff, DialError
from kubejam_wire.client.proxy import Proxy, authority

_CUT_OFF = (ConnectionResetError, ssl.SSLEOFError, anyio.EndOfStream, anyio.BrokenResourceError)


@dataclass(frozen=True, slots=True)
class Endpoint:
    host: str
    port: int
    tls: ssl.SSLContext | None
    """This is None for HTTP/2 without TLS, as etcd speaks it."""
    server_name: str | None = None
    proxy: Proxy | None = None
    renewed_tls: Callable[[], ssl.SSLContext] | None = None
    """If the client certificate can change during a run, this returns the context to use now."""

    @property
    def authority(self) -> str:
        return authority(self.host, self.port)

    @property
    def current_tls(self) -> ssl.SSLContext | None:
        return self.renewed_tls() if self.renewed_tls else self.tls

    async def connect(self, *, http2: bool = True) -> ByteStream:
        """Open a connection on which the server expects HTTP/2, or raise DialError.

        Without `http2` it expects HTTP/1.1. That changes the TLS context, so one endpoint cannot do both.
        """
        proxy = self.proxy
        tls = self.current_tls
        if tls is not None and not http2:
            tls.set_alpn_protocols(["http/1.1"])
        tcp = await _dial(proxy or self, str(proxy or self.authority))
        try:
            stream = tcp
            if proxy is not None:
                if proxy.tls is not None:
                    stream = await _secure(stream, proxy.tls, proxy.host, str(proxy))
                await proxy.tunnel(stream, self.host, self.port)
            if tls is not None:
                stream = await _secure(stream, tls, self.server_name or self.host, self.authority)
                if http2 and stream.extra(TLSAttribute.alpn_protocol) != "h2":
                    raise DialError(f"{self.authority} does not offer HTTP/2")
            return stream
        except BaseException:
            await anyio.aclose_forcefully(tcp)
            raise


async def _dial(peer: Endpoint | Proxy, name: str) -> ByteStream:
    try:
        return await anyio.connect_tcp(peer.host, peer.port)
    except (OSError, UnicodeError) as error:
        cause = _first_cause(error)
        message = f"cannot connect to {name}: {_describe(cause)}"
        kind = DialCutOff if isinstance(cause, _CUT_OFF) else DialError
        raise kind(message, refused=isinstance(cause, ConnectionRefusedError)) from error


async def _secure(stream: ByteStream, tls: ssl.SSLContext, host: str, name: str) -> ByteStream:
    try:
        return await TLSStream.wrap(stream, hostname=host, ssl_context=tls, standard_compatible=False)
    except (OSError, ValueError, anyio.EndOfStream, anyio.BrokenResourceError) as error:
        kind = DialCutOff if isinstance(error, _CUT_OFF) else DialError
        raise kind(f"TLS with {name} failed: {_describe(error)}") from error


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

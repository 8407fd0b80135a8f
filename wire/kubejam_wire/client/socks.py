"""The SOCKS5 handshake, on socksio."""

from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteReceiveStream
from socksio import ProtocolError, socks5
from socksio.socks5 import SOCKS5AType, SOCKS5AuthMethod, SOCKS5ReplyCode

_LONGEST_FIELD = 255
_ADDRESS_BYTES: dict[bytes, int] = {SOCKS5AType.IPV4_ADDRESS.value: 4, SOCKS5AType.IPV6_ADDRESS.value: 16}


async def ask_for_tunnel(
    stream: ByteStream,
    replies: BufferedByteReceiveStream,
    host: str,
    port: int,
    login: tuple[bytes, bytes] | None,
) -> str | None:
    """Ask the proxy to connect to a server, and return the reason if it does not."""
    if any(len(text) > _LONGEST_FIELD for text in (host.encode(), *(login or ()))):
        return f"SOCKS5 cannot carry a name or password of over {_LONGEST_FIELD} bytes"
    try:
        if refusal := await _log_in(stream, replies, login):
            return refusal
        request = socks5.SOCKS5CommandRequest.from_address(socks5.SOCKS5Command.CONNECT, (host, port))
        await stream.send(request.dumps())
        code = socks5.SOCKS5Reply.loads(await _whole_reply(replies)).reply_code
    except ProtocolError:
        return "it does not speak SOCKS5"
    return None if code is SOCKS5ReplyCode.SUCCEEDED else code.name.lower().replace("_", " ")


async def _log_in(
    stream: ByteStream, replies: BufferedByteReceiveStream, login: tuple[bytes, bytes] | None
) -> str | None:
    methods = [SOCKS5AuthMethod.NO_AUTH_REQUIRED, *([SOCKS5AuthMethod.USERNAME_PASSWORD] if login else ())]
    await stream.send(socks5.SOCKS5AuthMethodsRequest(methods).dumps())
    chosen = socks5.SOCKS5AuthReply.loads(await replies.receive_exactly(2)).method
    if chosen not in methods:
        return "it wants a login"
    if login and chosen is SOCKS5AuthMethod.USERNAME_PASSWORD:
        await stream.send(socks5.SOCKS5UsernamePasswordRequest(*login).dumps())
        if not socks5.SOCKS5UsernamePasswordReply.loads(await replies.receive_exactly(2)).success:
            return "it refused the user name and password"
    return None


async def _whole_reply(replies: BufferedByteReceiveStream) -> bytes:
    """socksio parses only a whole reply, whose length depends on the type of the address in it."""
    head = await replies.receive_exactly(5)
    address_left = _ADDRESS_BYTES.get(head[3:4], head[4] + 1) - 1
    return head + await replies.receive_exactly(address_left + 2)

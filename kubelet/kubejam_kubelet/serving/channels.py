"""Kubernetes' channels on a WebSocket: the first byte of each message is the number of its channel."""

import asyncio
import base64
import binascii
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from kubejam_base.tasks import first_to_finish
from kubejam_wire.server.exchange import Exchange
from kubejam_wire.streaming.channel import Channel
from kubejam_wire.streaming.websocket import WebSocket

V4 = "v4.channel.k8s.io"
V4_BASE64 = "v4.base64.channel.k8s.io"
V5 = "v5.channel.k8s.io"

_CLOSE_CHANNEL = 255
_CLOSING_TIMEOUT = 60.0


class ChannelSocket:
    def __init__(self, socket: WebSocket, protocol: str, count: int) -> None:
        self.channels = [Channel(partial(self.send, number)) for number in range(count)]
        self._socket = socket
        self._protocol = protocol
        self._base64 = "base64" in protocol

    @classmethod
    async def accept(cls, exchange: Exchange, protocol: str, count: int) -> "ChannelSocket":
        return cls(await WebSocket.accept(exchange, protocol), protocol, count)

    async def send(self, number: int, data: bytes) -> None:
        if self._base64:
            await self._socket.send(chr(ord("0") + number) + base64.b64encode(data).decode())
        else:
            await self._socket.send(bytes((number,)) + data)

    async def serve(self, work: Coroutine[Any, Any, None]) -> None:
        """Pass the client's messages to the channels until `work` is done or the client has left."""

        async def work_then_close() -> None:
            await work
            for channel in self.channels:
                channel.feed_eof()
            await self._socket.aclose()

        await serve_until_closed(self._read(), work_then_close())
        await self._socket.aclose()

    async def _read(self) -> None:
        with suppress(binascii.Error):
            async for message in self._socket:
                if len(message) < 2:
                    continue
                number = message[0] - ord("0") if self._base64 else message[0]
                if self._protocol == V5 and number == _CLOSE_CHANNEL and message[1] < len(self.channels):
                    self.channels[message[1]].feed_eof()
                elif 0 <= number < len(self.channels):
                    await self.channels[number].feed(
                        base64.b64decode(message[1:]) if self._base64 else message[1:]
                    )


async def serve_until_closed(reading: Coroutine[Any, Any, None], work: Coroutine[Any, Any, None]) -> None:
    """Do the work while reading from the client. Then let it close first, once it has read everything."""

    async def work_then_wait() -> None:
        await work
        await asyncio.sleep(_CLOSING_TIMEOUT)

    await first_to_finish(reading, work_then_wait())

"""A watcher that takes a fixed time to handle each event.

Nothing slows the server down. What the watcher has not read yet fills its HTTP/2 window, and only
then do events wait in the server's buffer.
"""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from kubejam_wire.kube import media
from kubejam_wire.kube.client import Client
from kubejam_wire.kube.objects import Object

MOST_CATCHING_UP = 0.5
"""A late timer is made up for, up to this many seconds. Idle time is not saved up beyond that."""


class Position:
    """A reflector's store that notes which write it has reached, and how late each event came."""

    def __init__(self, written: list[float]) -> None:
        self.latest = -1
        self.lists: list[float] = []
        self.delays: list[tuple[int, float]] = []
        self._written = written

    def replace(self, items: list[Object]) -> None:
        self.lists.append(time.monotonic())
        self.latest = int(items[0]["data"]["number"])

    def apply(self, event_type: str, obj: Object) -> None:
        self.latest = int(obj["data"]["number"])
        self.delays.append((self.latest, time.monotonic() - self._written[self.latest]))


async def read_slowly(client: Client, path: str, position: Position, rate: float, pause: float) -> None:
    """List and watch until cancelled. Watch again when a watch ends, and list again after an error."""
    version = None
    free_at = 0.0
    while True:
        if version is None:
            listing = await client.list(path, {})
            position.replace(listing["items"])
            version = listing["metadata"]["resourceVersion"]
        async with aclosing(_events(client, path, version)) as events:
            async for event_type, obj in events:
                if event_type == "ERROR":
                    version = None
                    break
                position.apply(event_type, obj)
                version = obj["metadata"]["resourceVersion"]
                free_at = max(free_at, time.monotonic() - MOST_CATCHING_UP) + 1 / rate
                await asyncio.sleep(free_at - time.monotonic())
        await asyncio.sleep(pause)


async def _events(client: Client, path: str, version: str) -> AsyncGenerator[tuple[str, Object], None]:
    with await client.watch(path, {"resourceVersion": version}) as stream:
        parts = []
        while data := await stream.read():
            parts.append(data)
            if b"\n" in data:
                events, rest = media.split_events(b"".join(parts), protobuf=False)
                parts = [rest]
                for event in events:
                    yield media.decode_event(event, protobuf=False)

"""Leads the shards through a step together, and adds up what they report."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from kubejam.load.measure.tally import Tally, Tick
from kubejam.load.shards import messages
from kubejam.load.shards.messages import Broadcast, Reply
from kubejam.stage.protocol import Failure
from kubejam_base.errors import CannotRun

_STOP_TIMEOUT = 10.0


class ShardCoordinator:
    def __init__(self, shards: int, start_delay: float, show: Callable[[Tick], None]) -> None:
        """`start_delay` is how long the start signal may take to reach every shard."""
        self._shards = shards
        self.start_delay = start_delay
        self._show = show
        self._replies: dict[int, Reply] = {}
        self._ticks: dict[int, Tick] = {}
        self._shown = -1
        self._replied = asyncio.Event()

    def take(self, index: int, reply: Reply) -> None:
        if isinstance(reply, messages.Progress):
            self._ticks[index] = reply.tick
            self._show_progress()
        elif not isinstance(before := self._replies.get(index), Failure):
            if isinstance(before, messages.Done) and isinstance(reply, messages.Stopped):
                reply = messages.Stopped(before.tally)
            self._replies[index] = reply
            self._replied.set()

    def forget_step(self) -> None:
        """Drop the last step's tallies, which `stop` would otherwise return."""
        self._replies = {index: each for index, each in self._replies.items() if isinstance(each, Failure)}

    async def prepare(self, broadcast: Broadcast, scale: float) -> None:
        await broadcast(messages.Prepare(scale))
        await self._wait_for_all(messages.Ready)

    async def run(self, broadcast: Broadcast) -> Tally:
        self._ticks = {}
        self._shown = -1
        await broadcast(messages.Go(time.time() + self.start_delay, self.start_delay))
        await self._wait_for_all(messages.Done)
        return _merged(reply.tally for reply in self._replies.values() if isinstance(reply, messages.Done))

    async def stop(self, broadcast: Broadcast) -> Tally:
        """Stop the shards, and return what those that still answer had measured of the current step."""
        with suppress(TimeoutError, CannotRun):
            async with asyncio.timeout(_STOP_TIMEOUT):
                await broadcast(messages.Stop())
                while self._count(messages.Stopped) + self._count(Failure) < self._shards:
                    await self._next_reply()
        return _merged(r.partial for r in self._replies.values() if isinstance(r, messages.Stopped))

    async def _wait_for_all(self, kind: type[Reply]) -> None:
        while self._count(kind) < self._shards:
            for reply in self._replies.values():
                if isinstance(reply, Failure):
                    raise reply.error()
            await self._next_reply()

    def _count(self, kind: type[Reply]) -> int:
        return sum(isinstance(reply, kind) for reply in self._replies.values())

    async def _next_reply(self) -> None:
        self._replied.clear()
        await self._replied.wait()

    def _show_progress(self) -> None:
        reached = min(tick.number for tick in self._ticks.values())
        if len(self._ticks) == self._shards and reached > self._shown:
            self._shown = reached
            total = Tick()
            for tick in self._ticks.values():
                total.add(tick)
            self._show(total)


def _merged(tallies: Iterable[Tally]) -> Tally:
    total = Tally()
    for tally in tallies:
        total.add(tally)
    return total

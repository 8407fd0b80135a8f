"""Leads the shards through a step together, and adds up what they report."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from kubejam.load.measure.tally import Tally, Tick
from kubejam.load.shards import messages
from kubejam.load.shards.messages import Broadcast, Failure, Reply
from kubejam_base.errors import BadInput, CannotRun

_STOP_PATIENCE = 10.0


class Crew:
    def __init__(self, shards: int, lead: float, show: Callable[[Tick], None]) -> None:
        """`lead` is the time that the word to start needs to reach every shard."""
        self._shards = shards
        self._lead = lead
        self._show = show
        self._replies: dict[int, Reply] = {}
        self._ticks: dict[int, Tick] = {}
        self._shown = -1
        self._news = asyncio.Event()

    def take(self, index: int, reply: Reply) -> None:
        if isinstance(reply, messages.Progress):
            self._ticks[index] = reply.tick
            self._show_progress()
        elif not isinstance(before := self._replies.get(index), Failure):
            if isinstance(before, messages.Done) and isinstance(reply, messages.Stopped):
                reply = messages.Stopped(before.tally)
            self._replies[index] = reply
            self._news.set()

    async def prepare(self, broadcast: Broadcast, scale: float) -> None:
        await broadcast(messages.Prepare(scale))
        await self._all(messages.Ready)

    async def run(self, broadcast: Broadcast) -> Tally:
        self._ticks, self._shown = {}, -1
        await broadcast(messages.Go(time.time() + self._lead, self._lead))
        await self._all(messages.Done)
        replies, self._replies = self._replies, {}
        return _merged(reply.tally for reply in replies.values() if isinstance(reply, messages.Done))

    async def stop(self, broadcast: Broadcast) -> Tally:
        """What had been measured of a step that was under way, by the shards that still answer."""
        with suppress(TimeoutError, CannotRun):
            async with asyncio.timeout(_STOP_PATIENCE):
                await broadcast(messages.Stop())
                while self._having(messages.Stopped) + self._having(Failure) < self._shards:
                    await self._more()
        return _merged(r.partial for r in self._replies.values() if isinstance(r, messages.Stopped))

    async def _all(self, kind: type[Reply]) -> None:
        while self._having(kind) < self._shards:
            for reply in self._replies.values():
                if isinstance(reply, Failure):
                    raise (BadInput if reply.bad_input else CannotRun)(reply.message)
            await self._more()

    def _having(self, kind: type[Reply]) -> int:
        return sum(isinstance(reply, kind) for reply in self._replies.values())

    async def _more(self) -> None:
        self._news.clear()
        await self._news.wait()

    def _show_progress(self) -> None:
        reached = min(tick.number for tick in self._ticks.values())
        if len(self._ticks) == self._shards and reached > self._shown:
            self._shown, total = reached, Tick()
            for tick in self._ticks.values():
                total.add(tick)
            self._show(total)


def _merged(tallies: Iterable[Tally]) -> Tally:
    total = Tally()
    for tally in tallies:
        total.add(tally)
    return total

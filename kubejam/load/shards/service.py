"""Runs a shard on the coordinator's commands, whichever way those arrive."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from kubejam.load.plan import Plan
from kubejam.load.shards import messages
from kubejam.load.shards.messages import Broadcast, Command, Go, Inbox, Prepare, Reply, Stop
from kubejam.load.shards.shard import Shard
from kubejam.stage.protocol import Failure
from kubejam_base.tasks import Tasks
from kubejam_wire.kube.access import Access


async def serve(
    access: Access,
    plan: Plan,
    index: int,
    next_command: Callable[[], Awaitable[Command]],
    reply: Callable[[Reply], None],
) -> None:
    """Carry out commands until Stop, which interrupts whatever the shard is doing."""
    async with AsyncExitStack() as exits:
        shard = Shard(access, plan, index, exits)
        work = Tasks()
        try:
            while not isinstance(command := await next_command(), Stop):
                work.spawn(_carry_out(shard, command, reply))
        finally:
            await work.aclose()
        partial = shard.close_step()
    reply(messages.Stopped(partial))


async def _carry_out(shard: Shard, command: Prepare | Go, reply: Callable[[Reply], None]) -> None:
    try:
        if isinstance(command, Prepare):
            await shard.prepare(command.scale)
            reply(messages.Ready())
        else:
            delay = min(max(command.at - time.time(), 0), command.delay)
            await shard.run(delay, lambda tick: reply(messages.Progress(tick)))
            reply(messages.Done(shard.close_step()))
    except Exception as error:
        reply(Failure.of(error))


@asynccontextmanager
async def in_this_process(access: Access, plan: Plan, inbox: Inbox) -> AsyncIterator[Broadcast]:
    commands = asyncio.Queue[Command]()
    tasks = Tasks()

    async def run() -> None:
        try:
            await serve(access, plan, 0, commands.get, lambda reply: inbox(0, reply))
        except Exception as error:
            inbox(0, Failure.of(error))

    tasks.spawn(run())
    try:
        yield commands.put
    finally:
        await tasks.aclose()

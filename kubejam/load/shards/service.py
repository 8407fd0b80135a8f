"""A shard that obeys commands, wherever they come from."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from kubejam.load.plan import Plan
from kubejam.load.shards import messages
from kubejam.load.shards.messages import Broadcast, Command, Go, Inbox, Prepare, Reply, Stop
from kubejam.load.shards.shard import Shard
from kubejam.terminal import describe_crash
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.tasks import Tasks
from kubejam_wire.kube.access import Access


async def serve(
    access: Access, plan: Plan, index: int, commands: asyncio.Queue[Command], reply: Callable[[Reply], None]
) -> None:
    """Returns after Stop, which interrupts whatever the shard is doing."""
    async with AsyncExitStack() as exits:
        shard, work = Shard(access, plan, index, exits), Tasks()
        try:
            while not isinstance(command := await commands.get(), Stop):
                work.spawn(_obey(shard, command, reply))
        finally:
            await work.aclose()
        partial = shard.close_step()
    reply(messages.Stopped(partial))


def failure(error: Exception) -> messages.Failure:
    if isinstance(error, BadInput | CannotRun):
        return messages.Failure(str(error), isinstance(error, BadInput))
    return messages.Failure(describe_crash(error))


async def _obey(shard: Shard, command: Prepare | Go, reply: Callable[[Reply], None]) -> None:
    try:
        if isinstance(command, Prepare):
            await shard.prepare(command.scale)
            reply(messages.Ready())
        else:
            delay = min(max(command.at - time.time(), 0), command.lead)
            await shard.run(delay, lambda tick: reply(messages.Progress(tick)))
            reply(messages.Done(shard.close_step()))
    except Exception as error:
        reply(failure(error))


@asynccontextmanager
async def in_this_process(access: Access, plan: Plan, inbox: Inbox) -> AsyncIterator[Broadcast]:
    commands, tasks = asyncio.Queue[Command](), Tasks()

    async def run() -> None:
        try:
            await serve(access, plan, 0, commands, lambda reply: inbox(0, reply))
        except Exception as error:
            inbox(0, failure(error))

    tasks.spawn(run())
    try:
        yield commands.put
    finally:
        await tasks.aclose()

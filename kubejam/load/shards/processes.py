"""Shards as local processes. Each reads the kubeconfig itself, so no credential is passed on."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from pathlib import Path

from kubejam.load.plan import Plan
from kubejam.load.shards.messages import Broadcast, Command, Inbox, Order, Reply, Stopped
from kubejam.load.shards.service import serve
from kubejam.stage.protocol import Failure
from kubejam.stage.worker import Channel
from kubejam.stage.workers import Worker, start_worker
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.tasks import Tasks
from kubejam_wire.kube.kubeconfig import load_access


@asynccontextmanager
async def in_processes(
    kubeconfig: Path | None, context: str | None, plan: Plan, inbox: Inbox
) -> AsyncIterator[Broadcast]:
    async with AsyncExitStack() as stack:
        workers = [
            await stack.enter_async_context(start_worker(f"worker {index}", run_shard))
            for index in range(plan.shards)
        ]
        listening = await stack.enter_async_context(aclosing(Tasks()))
        for index, worker in enumerate(workers):
            worker.send((Order.of(plan), index, str(kubeconfig or ""), context))
            listening.spawn(_listen(index, worker, inbox))

        async def broadcast(command: Command) -> None:
            for worker in workers:
                worker.send(command)

        yield broadcast


async def _listen(index: int, worker: Worker, inbox: Inbox) -> None:
    reply = None
    try:
        while not isinstance(reply, Stopped):
            inbox(index, reply := await worker.receive(Reply))
    except (BadInput, CannotRun) as error:
        inbox(index, Failure.of(error))


async def run_shard(channel: Channel) -> None:
    """This runs inside the worker."""
    order, index, kubeconfig, context = await channel.receive(tuple[Order, int, str, str | None])
    access = load_access(Path(kubeconfig) if kubeconfig else None, context)
    await serve(access, order.plan(), index, lambda: channel.receive(Command), channel.send)

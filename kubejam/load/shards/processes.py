"""Shards as local processes. Each reads the kubeconfig itself, so no credential is passed on."""

import asyncio
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from kubejam.load.plan import Plan
from kubejam.load.shards.messages import (
    Broadcast,
    Command,
    Failure,
    Inbox,
    Order,
    Reply,
    Stopped,
    decode,
    encode,
)
from kubejam_base.tasks import Tasks

_LONGEST_REPLY = 64 << 20


@asynccontextmanager
async def in_processes(
    kubeconfig: Path | None, context: str | None, plan: Plan, inbox: Inbox
) -> AsyncIterator[Broadcast]:
    processes: list[Process] = []
    listening = Tasks()

    async def broadcast(message: Order | Command) -> None:
        for process in processes:
            assert process.stdin is not None
            if not process.stdin.is_closing():
                process.stdin.write(encode(message) + b"\n")

    try:
        for index in range(plan.shards):
            # -P keeps the working directory's modules out. In a session of its own, a worker
            # leaves Ctrl-C to the run, which still wants its tally.
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "kubejam.load.shards.worker"),
                *(str(index), str(kubeconfig or ""), context or ""),
                stdin=PIPE,
                stdout=PIPE,
                limit=_LONGEST_REPLY,
                start_new_session=True,
            )
            processes.append(process)
            listening.spawn(_listen(index, process, inbox))
        await broadcast(Order.of(plan))
        yield broadcast
    finally:
        await listening.aclose()
        for process in processes:
            with suppress(ProcessLookupError):
                process.kill()
        await asyncio.gather(*(process.communicate() for process in processes))


async def _listen(index: int, process: Process, inbox: Inbox) -> None:
    assert process.stdout is not None
    while (line := await process.stdout.readline()).endswith(b"\n"):
        inbox(index, reply := decode(line, Reply))
        if isinstance(reply, Stopped):
            return
    inbox(index, Failure(f"worker {index} ended with status {await process.wait()}"))

"""Runs a function in a process of its own, so that its load is not another's lag."""

import asyncio
import logging
import sys
from asyncio.subprocess import PIPE, Process
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from kubejam.stage.protocol import Failure, decode, encode
from kubejam.stage.worker import Channel

log = logging.getLogger(__name__)

_LONGEST_LINE = 64 << 20
_LOG_LINES_KEPT = 40


class Worker:
    """The parent's end of a worker process."""

    def __init__(self, name: str, process: Process) -> None:
        self._name = name
        self._process = process
        self._logged: deque[str] = deque(maxlen=_LOG_LINES_KEPT)
        self._collecting = asyncio.create_task(self._collect_log())

    def send(self, message: object) -> None:
        assert self._process.stdin is not None
        if not self._process.stdin.is_closing():
            self._process.stdin.write(encode(message) + b"\n")

    async def receive(self, kind: Any) -> Any:
        """Wait for the next message, which has the type `kind`.

        It raises BadInput or CannotRun if the worker's function has failed, or its process has ended.
        """
        assert self._process.stdout is not None
        line = await self._process.stdout.readline()
        message = decode(line, kind) if line.endswith(b"\n") else await self._ending()
        if isinstance(message, Failure):
            raise (message if message.bad_input else Failure(f"{self._name}: {message.message}")).error()
        return message

    def forget_log(self) -> None:
        self._logged.clear()

    async def aclose(self) -> None:
        """End the process, and pass on the last lines that it has logged."""
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._collecting
        await self._process.communicate()
        for line in self._logged:
            log.error("%s: %s", self._name, line)

    async def _ending(self) -> Failure:
        status = await self._process.wait()
        await asyncio.wait([self._collecting])
        last = f": {self._logged[-1]}" if self._logged else ""
        self.forget_log()
        return Failure(f"its process ended with status {status}{last}")

    async def _collect_log(self) -> None:
        assert self._process.stderr is not None
        async for line in self._process.stderr:
            self._logged.append(line.decode(errors="replace").rstrip())


@asynccontextmanager
async def start_worker(name: str, function: Callable[[Channel], Awaitable[None]]) -> AsyncIterator[Worker]:
    """Run a module-level async function in a new process, until the block ends. Errors carry `name`."""
    # -P keeps a user's own modules in the working directory from shadowing ours.
    command = sys.executable, "-P", "-m", Channel.__module__, function.__module__, function.__name__
    process = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, limit=_LONGEST_LINE
    )
    started = Worker(name, process)
    try:
        yield started
    except asyncio.CancelledError:
        started.forget_log()  # Ctrl-C reaches a worker that is still starting, and it logs a traceback.
        raise
    finally:
        await started.aclose()

"""The inside of a worker process: `python -m kubejam.stage.worker MODULE FUNCTION`.

The function is awaited with a `Channel` to the parent. The process ends when its standard input
closes, so it cannot outlive its parent, even one that is killed. It ignores the signals of a
terminal, because an interrupted parent may still want what the worker has measured.
"""

import asyncio
import importlib
import logging
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, BinaryIO

from kubejam.process import STOP_SIGNALS, run_until_signalled
from kubejam.stage.protocol import Failure, decode, encode
from kubejam.terminal import start_logging


class Channel:
    def __init__(self, to_parent: BinaryIO) -> None:
        self._to_parent = to_parent
        self._lines = asyncio.Queue[bytes]()
        threading.Thread(target=self._listen, args=[asyncio.get_running_loop()], daemon=True).start()

    def send(self, message: object) -> None:
        with suppress(BrokenPipeError):
            self._to_parent.write(encode(message) + b"\n")
            self._to_parent.flush()

    async def receive(self, kind: Any) -> Any:
        """Wait for the parent's next message, which has the type `kind`."""
        return decode(await self._lines.get(), kind)

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        for line in sys.stdin.buffer:
            loop.call_soon_threadsafe(self._lines.put_nowait, line)
        os._exit(1)


async def _work(function: Callable[[Channel], Awaitable[None]], to_parent: BinaryIO) -> None:
    channel = Channel(to_parent)
    try:
        await function(channel)
    except Exception as error:
        channel.send(Failure.of(error))


def main() -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    start_logging(logging.ERROR)
    # Whatever the function prints goes to standard error, where it cannot be taken for a message.
    to_parent = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    function = getattr(importlib.import_module(sys.argv[1]), sys.argv[2])
    run_until_signalled(lambda: _work(function, to_parent))
    sys.stdout.flush()
    os._exit(0)  # The listening thread holds standard input, which would make an orderly exit abort.


if __name__ == "__main__":
    main()

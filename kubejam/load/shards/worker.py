"""The process of one local shard: commands on standard input, replies on standard output.

It ends when its input closes, so it cannot outlive the run that started it, even a killed one.
"""

import asyncio
import logging
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from kubejam.load.shards.messages import Command, Order, Reply, decode, encode
from kubejam.load.shards.service import failure, serve
from kubejam.process import run_until_signalled
from kubejam.terminal import start_logging
from kubejam_wire.kube.kubeconfig import load_access


def _reply(reply: Reply) -> None:
    with suppress(BrokenPipeError):
        sys.stdout.buffer.write(encode(reply) + b"\n")
        sys.stdout.buffer.flush()


async def _work(index: int, kubeconfig: str, context: str) -> None:
    plan = decode(sys.stdin.buffer.readline(), Order).plan()
    access = load_access(Path(kubeconfig) if kubeconfig else None, context or None)
    commands, loop = asyncio.Queue[Command](), asyncio.get_running_loop()

    def listen() -> None:
        for line in sys.stdin.buffer:
            loop.call_soon_threadsafe(commands.put_nowait, decode(line, Command))
        os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    await serve(access, plan, index, commands, _reply)


def main() -> None:
    start_logging(logging.ERROR)
    try:
        run_until_signalled(lambda: _work(int(sys.argv[1]), sys.argv[2], sys.argv[3]))
    except KeyboardInterrupt:
        os._exit(1)
    except Exception as error:
        _reply(failure(error))
    os._exit(0)  # The listening thread holds standard input, on which an orderly exit would abort.


if __name__ == "__main__":
    main()

"""The process of one variant: an order on standard input, reports on standard output.

It ends when its input closes, so it cannot outlive the run that started it, even a killed one.
"""

import logging
import os
import sys
import threading

import msgspec

from kubejam.process import run_until_signalled
from kubejam.scenarios.model import Failure, Order, Report
from kubejam.scenarios.table import SCENARIOS
from kubejam.terminal import describe_crash, start_logging
from kubejam_base.errors import BadInput, CannotRun


def _send(report: Report) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(report) + b"\n")
    sys.stdout.buffer.flush()


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


async def _run(order: Order) -> None:
    _send(await SCENARIOS[order.scenario].run(order, _send))


def main() -> None:
    start_logging(logging.ERROR)
    order = msgspec.json.decode(sys.stdin.buffer.readline(), type=Order)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        run_until_signalled(lambda: _run(order))
    except (BadInput, CannotRun) as error:
        _send(Failure(str(error), isinstance(error, BadInput)))
    except Exception as error:
        _send(Failure(describe_crash(error), bad_input=False))


if __name__ == "__main__":
    main()

"""Runs variants side by side, one process each, so that one's load is not another's lag."""

import asyncio
import logging
import sys
from asyncio.subprocess import PIPE, Process
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec

from kubejam.scenarios.model import Failure, Order, Outcome, Progress, Report
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.tasks import together

log = logging.getLogger(__name__)

Observer = Callable[[str, Progress | Outcome], None]

_LONGEST_LINE = 64 << 20
_LOG_LINES_KEPT = 40


async def run_variants(orders: Sequence[Order], observe: Observer) -> list[Outcome]:
    """The first failure, or a cancellation, ends every process."""
    return await together(_run(order, observe) for order in orders)


async def _run(order: Order, observe: Observer) -> Outcome:
    # -P keeps a user's own modules in the working directory from shadowing ours.
    command = (sys.executable, "-P", "-m", "kubejam.scenarios.worker")
    process = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, limit=_LONGEST_LINE
    )
    complaints: deque[str] = deque(maxlen=_LOG_LINES_KEPT)
    listening = asyncio.create_task(_collect(process, complaints))
    try:
        outcome = await _converse(process, order, observe)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
        await listening
    if outcome is None:
        last = f": {complaints[-1]}" if complaints else ""
        raise CannotRun(f"variant {order.variant} ended with status {process.returncode}{last}")
    for line in complaints:
        log.error("%s: %s", order.variant, line)
    return outcome


async def _converse(process: Process, order: Order, observe: Observer) -> Outcome | None:
    assert process.stdin is not None and process.stdout is not None
    process.stdin.write(msgspec.json.encode(order) + b"\n")
    async for line in process.stdout:
        report: Report = msgspec.json.decode(line, type=Report)
        if isinstance(report, Failure):
            if report.bad_input:
                raise BadInput(report.message)
            raise CannotRun(f"variant {order.variant}: {report.message}")
        observe(order.variant, report)
        if isinstance(report, Outcome):
            return report
    await process.wait()
    return None


async def _collect(process: Process, lines: deque[str]) -> None:
    assert process.stderr is not None
    async for line in process.stderr:
        lines.append(line.decode(errors="replace").rstrip())

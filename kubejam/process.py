"""Runs the event loop of a kubejam command or worker, and ends it on a signal."""

import asyncio
import gc
import os
import resource
import signal
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

# `timeout` and some shells deliver one interruption twice, which must not cut a clean-up short.
_SAME_SIGNAL = 0.5
_ABANDON_AFTER = 0.8
_OPEN_FILES = 65536


def run_until_signalled(main: Callable[[], Coroutine[Any, Any, T]], *, may_abandon: bool = False) -> T:
    """Run `main` and return its result. A signal cancels it, and then raises KeyboardInterrupt.

    Pass `may_abandon` if `main` leaves nothing outside this process. The process then exits with 0
    shortly after a signal, instead of keeping the user waiting while thousands of connections close.
    """
    _tune()
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    try:
        with asyncio.Runner(loop_factory=_loop_factory()) as runner:
            loop = runner.get_loop()
            task = loop.create_task(main())
            cancel = _canceller(task, may_abandon)
            for number, handler in handlers.items():
                if handler != signal.SIG_IGN:  # As under nohup.
                    loop.add_signal_handler(number, cancel)
            return loop.run_until_complete(task)
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


async def forever() -> None:
    await asyncio.Event().wait()


def _canceller(task: asyncio.Task[T], may_abandon: bool) -> Callable[[], None]:
    last = -_SAME_SIGNAL

    def cancel() -> None:
        nonlocal last
        if time.monotonic() - last >= _SAME_SIGNAL:
            last = time.monotonic()
            task.cancel()
            if may_abandon:
                deadline = threading.Timer(_ABANDON_AFTER, os._exit, [0])
                deadline.daemon = True
                deadline.start()

    return cancel


def _loop_factory() -> Callable[[], asyncio.AbstractEventLoop]:
    try:
        import uvloop
    except ImportError:
        return asyncio.new_event_loop
    return uvloop.new_event_loop


def _tune() -> None:
    # With the default thresholds, opening 50,000 watches brings full collections of over a second.
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))

"""Runs the event loop of a kubejam command or worker, and ends it on a signal."""

import asyncio
import gc
import os
import resource
import signal
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

# `timeout` and some shells deliver one interruption twice, which must not cut a clean-up short.
_SAME_SIGNAL = 0.5
_ABANDON_AFTER = 0.8
_OPEN_FILES = 65536
_YOUNG_OBJECTS = 20_000
_NEVER = 2**30
_SECONDS_BETWEEN_COUNTS = 10
_SMALL_HEAP_BLOCKS = 2_000_000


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


async def collect_garbage() -> NoReturn:
    """Run the garbage collector in short steps, for a process that may come to hold millions of objects.

    A full collection of a large heap stops the process for seconds. So young objects are collected
    every second, and all objects only once the heap has grown: by a tenth while that is quick, and
    after that to twice its size.
    """
    gc.set_threshold(_YOUNG_OBJECTS, 2, _NEVER)
    after_last = sys.getallocatedblocks()
    while True:
        for _ in range(_SECONDS_BETWEEN_COUNTS):
            await asyncio.sleep(1)
            gc.collect(1)
        blocks = sys.getallocatedblocks()
        if blocks > after_last * (1.1 if blocks < _SMALL_HEAP_BLOCKS else 2):
            gc.collect()
            after_last = sys.getallocatedblocks()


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
    gc.set_threshold(_YOUNG_OBJECTS, 20, 100)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))

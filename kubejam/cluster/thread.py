"""An event loop on a thread of its own, which other threads can call into."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, Generic, TypeVar

from kubejam.cluster.loop import ClusterLoop
from kubejam_base.tasks import Tasks

V = TypeVar("V")

_STOPPED = "the cluster has stopped"


class LoopThread(Generic[V]):
    """Holds a context open from `start` to `stop`. Once `stop` returns, the thread is gone."""

    def __init__(self, context: Callable[[], AbstractAsyncContextManager[V]]) -> None:
        self._context = context
        self._entered: Future[list[V]] = Future()
        self._calls = Tasks()
        # Under the lock, a call is either refused or queued ahead of the order to stop.
        self._lock = threading.Lock()
        self._stopping = False
        self._main: asyncio.Task[None] | None = None
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._run, name="kubejam", daemon=True)

    @property
    def alive(self) -> bool:
        """Whether the thread runs. In a forked child it does not."""
        return self._thread.is_alive()

    @property
    def starting(self) -> bool:
        return not self._entered.done()

    def start(self) -> None:
        self._thread.start()

    def take(self) -> V:
        """Wait for the context's value. The thread forgets it, so that it can be freed after a stop."""
        return self._entered.result().pop()

    def ask_to_stop(self) -> None:
        with self._lock:
            if self.alive and not self._stopping and self._main is not None:
                self._main.get_loop().call_soon_threadsafe(self._main.cancel)
            self._stopping = True

    def stop(self) -> None:
        self.ask_to_stop()
        if self.alive:
            self._thread.join()
        failure = self._failure
        self._failure = None
        if failure is not None:
            raise failure

    def call(self, work: Callable[[], Any]) -> Any:
        """Run a function, which may be async, on the loop, and wait for its result."""
        outcome: Future[Any] = Future()
        with self._lock:
            if self._stopping or self._main is None or not self.alive:
                raise RuntimeError(_STOPPED)
            # The caller's context variables, such as the one that says "trio", must stay behind.
            self._main.get_loop().call_soon_threadsafe(
                self._begin, work, outcome, context=contextvars.Context()
            )
        try:
            return outcome.result()
        except CancelledError:
            raise RuntimeError(_STOPPED) from None

    def _begin(self, work: Callable[[], Any], outcome: Future[Any]) -> None:
        self._calls.spawn(_deliver(work, outcome)).add_done_callback(lambda _: outcome.cancel())

    def _run(self) -> None:
        runner = asyncio.Runner(debug=False, loop_factory=ClusterLoop)
        try:
            with runner, suppress(asyncio.CancelledError):
                runner.run(self._hold(), context=contextvars.Context())
        except BaseException as error:
            if self._entered.done():
                self._failure = error
            else:
                self._entered.set_exception(error)
        if not self._entered.done():
            self._entered.set_exception(RuntimeError(_STOPPED))

    async def _hold(self) -> None:
        with self._lock:
            if self._stopping:
                return
            self._main = asyncio.current_task()
        try:
            async with self._context() as value:
                try:
                    self._entered.set_result([value])
                    await asyncio.Event().wait()
                finally:
                    await self._calls.aclose()
        finally:
            with self._lock:
                self._stopping = True
                self._main = None


async def _deliver(work: Callable[[], Any], outcome: Future[Any]) -> None:
    try:
        result = work()
        outcome.set_result(await result if inspect.isawaitable(result) else result)
    except Exception as error:
        outcome.set_exception(error)

"""Runs a test's functions off the cluster's event loop, and keeps their exceptions for the test."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from kubejam.cluster.faults import Call

T = TypeVar("T")


class CallbackFailed(Exception):
    """A test's function has raised the exception that this message describes."""


class _CallbackThread(threading.Thread):
    """Each call has a thread of its own, because one function may wait for another."""


class Callbacks:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._failure: BaseException | None = None

    async def run(self, function: Callable[[], T], description: str) -> T:
        """Return the function's result, or raise CallbackFailed. Cancelling does not stop the function."""
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        def deliver(result: Any, error: BaseException | None) -> None:
            if error is not None and self._failure is None:
                error.add_note(f"This was raised by {description}.")
                self._failure = error
            if outcome.done():
                return
            if error is None:
                outcome.set_result(result)
            else:
                outcome.set_exception(CallbackFailed(f"{description} raised {error!r}"))

        def work() -> None:
            result = None
            failure = None
            try:
                result = function()
            except BaseException as error:  # `pytest.fail` does not raise an Exception.
                failure = error
            with suppress(RuntimeError):  # The cluster has stopped, which may be why the function failed.
                self._call(lambda: deliver(result, failure))

        _CallbackThread(target=work, name="kubejam-callback", daemon=True).start()
        return await outcome

    def raise_failure(self) -> None:
        """Raise the first exception since the last call, unless the caller is itself a callback."""
        __tracebackhide__ = True
        if self._failure is not None and not isinstance(threading.current_thread(), _CallbackThread):
            failure = self._failure
            self._failure = None
            raise failure

    def checking(self, pauses: Iterator[float]) -> Iterator[float]:
        """Pass on the pauses of a wait, and end it with a callback's exception if there is one."""
        __tracebackhide__ = True
        for pause in pauses:
            self.raise_failure()
            yield pause
        self.raise_failure()


def call_to_the_end(function: Callable[[Any], Any], argument: object) -> Any:
    """Call a function, which may be async. An async one gets an event loop of its own."""
    result = function(argument)
    return asyncio.run(_awaited(result)) if inspect.isawaitable(result) else result


async def _awaited(result: Awaitable[T]) -> T:
    return await result

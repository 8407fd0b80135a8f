"""Starts and stops a cluster, and hands work to its thread."""

import atexit
import warnings
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from kubejam.cluster import operator
from kubejam.cluster.arguments import PlainErrors
from kubejam.cluster.behaviour import PodBehaviour
from kubejam.cluster.loop import sleep_in_real_time
from kubejam.cluster.plane import Plane
from kubejam.cluster.postmortem import postmortem
from kubejam.cluster.thread import LoopThread
from kubejam.errors import NotEmulatedWarning

if TYPE_CHECKING:
    from kubejam.cluster.clients import Clients

T = TypeVar("T")

_POLL = 0.002


class Lifetime:
    """The first base class of `Cluster`."""

    def __init__(self, *, strict: bool) -> None:
        self._strict = strict
        self._state = "not started"
        self._entered = False
        self._running: Plane | None = None
        self._clients: Clients | None = None
        self._operators: list[operator.Operator] = []
        self._pods: PodBehaviour
        self._thread: LoopThread[Plane]

    def __repr__(self) -> str:
        return f"<Cluster {self._running.server.url if self._running else self._state}>"

    def start(self) -> None:
        """Return once the API serves and every node is Ready. A cluster starts only once."""
        with self._starting():
            pass

    def stop(self) -> None:
        """Close every connection and the port, and remove the kubeconfig. A second call does nothing."""
        if self._state != "not started":
            for each in self._operators:
                each.stop()
            plane = self._running
            self._state = "stopped"
            self._running = None
            self._thread.stop()
            atexit.unregister(self.stop)
            if self._clients is not None:
                self._clients.close()
            self._pods.callbacks.raise_failure()
            if plane is not None:
                self._report_unemulated(plane)

    def __enter__(self) -> Self:
        if self._entered or self._running is None:
            self.start()
        self._entered = True
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            self._explain(error)
        finally:
            self.stop()

    async def __aenter__(self) -> Self:
        if self._running is None:
            with self._starting():
                while self._thread.starting:
                    await sleep_in_real_time(_POLL)
        return self.__enter__()

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            self._explain(error)
            for each in self._operators:
                each.stop()
            self._thread.ask_to_stop()
            while self._thread.alive:
                await sleep_in_real_time(_POLL)
        finally:
            self.stop()

    @property
    def _plane(self) -> Plane:
        if self._state == "not started":
            raise RuntimeError("the cluster is not started; use `with kubejam.Cluster() as cluster:`")
        if self._running is None:
            raise RuntimeError(f"the cluster {'has stopped' if self._state == 'stopped' else 'is starting'}")
        return self._running

    @contextmanager
    def _starting(self) -> Iterator[None]:
        if self._state != "not started":
            raise RuntimeError(f"the cluster is {self._state}, and starts only once; make a new Cluster")
        self._state = "running"
        atexit.register(self.stop)
        try:
            self._thread.start()
            yield
            with PlainErrors():
                self._running = self._thread.take()
        except BaseException:
            self.stop()
            raise

    def _postmortem(self) -> list[tuple[str, str]]:
        """Return the titles and texts of the sections for a failure's report."""
        try:
            return [
                *self._thread.call(partial(postmortem, self._plane)),
                *map(operator.report, self._operators),
            ]
        except RuntimeError:
            return []

    def _explain(self, error: BaseException | None) -> None:
        """Add the journal's last entries to an error that ends the `with` block, before they are lost."""
        if isinstance(error, Exception):
            for title, text in self._postmortem():
                error.add_note(f"{title}:\n{text}")

    @overload
    def _call(self, work: Callable[[Plane], Coroutine[Any, Any, T]]) -> T: ...
    @overload
    def _call(self, work: Callable[[Plane], T]) -> T: ...
    def _call(self, work: Callable[[Plane], Any]) -> Any:
        __tracebackhide__ = True
        plane = self._plane
        with PlainErrors():
            result = self._thread.call(partial(work, plane))
        self._report_unemulated(plane)
        return result

    def _report_unemulated(self, plane: Plane) -> None:
        """Only `strict` makes this a failure, so that a suite whose warnings are errors keeps passing."""
        __tracebackhide__ = True
        for text in plane.server.unemulated.take_new():
            if self._strict:
                raise NotEmulatedWarning(f"{text}, and the cluster is strict")
            try:
                warnings.warn(text, NotEmulatedWarning, stacklevel=4)
            except NotEmulatedWarning as warning:
                warnings.showwarning(warning, NotEmulatedWarning, "kubejam", 0)

    def _on_thread(self, work: Callable[[], Any]) -> Any:
        return self._call(lambda _: work())

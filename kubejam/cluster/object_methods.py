"""The methods by which a test reads and writes objects. Faults and the journal ignore them."""

import builtins
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from kubejam.cluster import arguments
from kubejam.cluster.arguments import PlainErrors, checked
from kubejam.cluster.lifetime import Lifetime
from kubejam.cluster.loop import sleep_in_real_time
from kubejam.cluster.sources import Source, read_manifests
from kubejam.cluster.waiting import Until, Wait, describe

if TYPE_CHECKING:
    pass


class ObjectMethods(Lifetime):
    def apply(self, *sources: Source, namespace: str = "default") -> builtins.list[dict[str, Any]]:
        """Apply files, folders, YAML text and dicts, server-side, and return the stored objects.

        Definitions go first and are established on return. `namespace` is for objects that name none.
        """
        __tracebackhide__ = True
        if not sources:
            raise TypeError("apply needs a file, a folder, YAML text or a dict")
        checked("namespace", namespace, str)
        with PlainErrors():
            manifests = list(read_manifests(sources))
        return self._call(lambda plane: plane.objects.apply(manifests, namespace or "default"))

    def get(self, target: str, *, namespace: str = "default") -> Any:
        """Return the object or None for `pod/web`, and a list for `pods`. The namespace "" means all."""
        checked("target", target, str)
        checked("namespace", namespace, str)
        return self._call(lambda plane: plane.objects.get(target, namespace))

    def list(
        self,
        resource: str,
        *,
        namespace: str = "default",
        labels: str | Mapping[str, str] = "",
        fields: str = "",
    ) -> builtins.list[dict[str, Any]]:
        """Return the objects of a resource that match a label selector and a field selector."""
        checked("resource", resource, str)
        checked("namespace", namespace, str)
        checked("fields", fields, str)
        selector = (
            labels if isinstance(labels, str) else ",".join(map("=".join, arguments.labels(labels).items()))
        )
        return self._call(lambda plane: plane.objects.select(resource, namespace, selector, fields))

    def patch(
        self,
        target: str,
        patch: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        namespace: str = "default",
        strategic: bool = False,
        subresource: str = "",
    ) -> dict[str, Any]:
        """Patch an object, and return it. A mapping is a merge patch, and a list is a JSON patch."""
        __tracebackhide__ = True
        checked("target", target, str)
        checked("namespace", namespace, str)
        checked("subresource", subresource, str)
        body = arguments.as_json("patch", patch)
        return self._call(
            lambda plane: plane.objects.patch(target, namespace, body, subresource, strategic=strategic)
        )

    def patch_status(
        self, target: str, status: Mapping[str, Any], *, namespace: str = "default"
    ) -> dict[str, Any]:
        """Merge fields into an object's status, as its controller would, and return the object."""
        __tracebackhide__ = True
        return self.patch(target, {"status": status}, namespace=namespace, subresource="status")

    def delete(self, target: str, *, namespace: str = "default") -> None:
        """Delete an object such as `pod/web`, and its dependents. It may take a while to go."""
        checked("target", target, str)
        checked("namespace", namespace, str)
        self._call(lambda plane: plane.objects.delete(target, namespace))

    def wait(
        self,
        target: str | Callable[[], Any],
        until: Until = None,
        *,
        namespace: str = "default",
        timeout: float = 30,
    ) -> Any:
        """Wait until a state meets a condition, and return that state.

        Args:
            target: What to look at: as for `get`, or a function that returns the state.
            until: A condition or a phase (`Ready`, `Ready=Unknown`, `Running`), `deleted`, or a
                function of the state. Without it, the state must only exist and be true.
            timeout: In real seconds. The TimeoutError shows the last state seen.
        """
        __tracebackhide__ = True
        wait = self._wait(target, until, namespace, timeout)
        for pause in self._pods.callbacks.checking(wait.pauses()):
            time.sleep(pause)
        return wait.state

    async def async_wait(
        self,
        target: str | Callable[[], Any],
        until: Until = None,
        *,
        namespace: str = "default",
        timeout: float = 30,
    ) -> Any:
        """Wait as `wait` does, while the caller's event loop keeps running the code under test."""
        __tracebackhide__ = True
        waiting = self._wait(target, until, namespace, timeout)
        for seconds in self._pods.callbacks.checking(waiting.pauses()):
            await sleep_in_real_time(seconds)
        return waiting.state

    def _wait(self, target: str | Callable[[], Any], until: Until, namespace: str, timeout: float) -> Wait:
        if callable(target):
            return Wait(describe(target), lambda: self._plane and target(), until, timeout)
        if not isinstance(target, str):
            raise TypeError(f'target must be a string such as "pod/web", or a function, not {target!r:.80}')
        checked("namespace", namespace, str)
        read = partial(self._call, lambda plane: plane.objects.get(target, namespace))
        return Wait(target, read, until, timeout)

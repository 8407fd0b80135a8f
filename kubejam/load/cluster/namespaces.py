"""Ends a run's deleted namespaces on a server that has no namespace controller.

It does what that controller would: empty the namespace, and then take off the controller's own
finalizer. No other finalizer is ever touched.
"""

import asyncio
import time

from kubejam.load.cluster.discovery import discover, removable
from kubejam.load.objects.resources import ACCOUNTS, NAMESPACES
from kubejam_base.tasks import a_few_at_a_time
from kubejam_wire.kube.client import ApiError, Client
from kubejam_wire.kube.names import ApiResource
from kubejam_wire.kube.objects import Object, dig
from kubejam_wire.kube.runs import delete_objects, metadata_of, name_with_finalizers

_CONTROLLER_FINALIZER = "kubernetes"
_CONTROLLER_ACTS_WITHIN = 10.0
"""kube-controller-manager begins five seconds after the deletion."""


class NamespaceFinalizer:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._first_seen: dict[str, float] = {}
        self._resources: list[ApiResource] = []
        self._discovering = asyncio.Lock()

    async def finalize(self, namespaces: list[Object]) -> list[str]:
        """Finish deleting the namespaces that no controller does, and describe what holds each one."""
        names: list[str] = []

        async def finalize_one(listed: Object) -> None:
            try:
                holds = await self._holds(
                    await self._client.get(f"{NAMESPACES.path()}/{listed['metadata']['name']}")
                )
            except ApiError as error:
                holds = [str(error)]
            names.append(name_with_finalizers("Namespace", listed) + "".join(f", {each}" for each in holds))

        await a_few_at_a_time(namespaces, finalize_one)
        return sorted(names)

    async def _holds(self, namespace: Object) -> list[str]:
        meta = namespace["metadata"]
        finalizers = dig(namespace, "spec", "finalizers") or []
        others = [finalizer for finalizer in finalizers if finalizer != _CONTROLLER_FINALIZER]
        holds = [f"held by the finalizer {finalizer}" for finalizer in others]
        if conditions := dig(namespace, "status", "conditions"):  # The controller is at work.
            return holds + [str(each.get("message")) for each in conditions if each["status"] == "True"]
        if "deletionTimestamp" in meta and others != finalizers and await self._has_no_controller(meta):
            if contents := await self._empty(meta["name"]):
                return holds + [f"which holds {name}" for name in contents[:3]]
            await self._client.put(
                f"{NAMESPACES.path()}/{meta['name']}/finalize", namespace | {"spec": {"finalizers": others}}
            )
        return holds

    async def _has_no_controller(self, meta: Object) -> bool:
        """Whether it has waited too long, or lacks the ServiceAccount that a controller manager adds."""
        waited = time.monotonic() - self._first_seen.setdefault(meta["uid"], time.monotonic())
        if waited > _CONTROLLER_ACTS_WITHIN:
            return True
        return not await metadata_of(self._client, ACCOUNTS.path(meta["name"]), {})

    async def _empty(self, namespace: str) -> list[str]:
        async with self._discovering:
            self._resources = self._resources or [
                r for r in removable(await discover(self._client)) if r.namespaced
            ]
        found: list[str] = []

        async def empty_one(resource: ApiResource) -> None:
            objects = await metadata_of(self._client, resource.path(namespace), {})
            await delete_objects(self._client, resource.path(namespace), objects)
            found.extend(name_with_finalizers(resource.kind, obj) for obj in objects)

        await a_few_at_a_time(self._resources, empty_one)
        return sorted(found)

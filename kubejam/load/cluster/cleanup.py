"""Takes a run's objects out of a cluster, and stays until they have gone."""

import asyncio
import logging
import time
from collections.abc import Iterable

from kubejam.load.cluster.namespaces import NamespaceFinalizer
from kubejam.load.cluster.permissions import Place
from kubejam.load.objects.resources import NAMESPACES, NODES
from kubejam.terminal import counted
from kubejam_base.errors import CannotRun
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, Client
from kubejam_wire.kube.runs import delete_objects, delete_pods_on, labelled, name_with_finalizers

log = logging.getLogger(__name__)

DEFAULT_TIMEOUT = 30.0

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 1.0
_NAMED = 5


async def clean_up(
    client: Client, run: str, places: Iterable[Place], timeout: float = DEFAULT_TIMEOUT
) -> int:
    """Return how many objects were deleted. It fails once nothing has gone for `timeout` seconds."""
    cleaner = _Cleaner(client, run)
    everywhere = sorted(places, key=lambda place: place.resource.name == NAMESPACES.name)
    # A create that was in flight when the run stopped can land after the first list.
    await cleaner.sweep(everywhere)
    left = await cleaner.sweep(everywhere)
    pause = _FIRST_PAUSE
    fewest = sum(map(len, left.values()))
    deadline = time.monotonic() + timeout
    while left:
        names = [name for each in left.values() for name in each]
        if len(names) < fewest:
            fewest = len(names)
            deadline = time.monotonic() + timeout
        elif time.monotonic() > deadline:
            more = f"; and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
            raise CannotRun(
                f"the clean-up waited {timeout:g} s, and this is left: {'; '.join(names[:_NAMED])}{more}. "
                f"`kubejam cleanup --run {run}` tries again"
            )
        if pause < _LONGEST_PAUSE <= 2 * pause:
            log.info("waiting for %s to go, such as %s", counted(len(names), "object"), names[0])
        await asyncio.sleep(pause)
        left = await cleaner.sweep(list(left))
        pause = min(2 * pause, _LONGEST_PAUSE)
    return len(cleaner.deleted)


class _Cleaner:
    def __init__(self, client: Client, run: str) -> None:
        self.deleted: set[str] = set()
        self._nodes: set[str] = set()
        self._client = client
        self._run = run
        self._finalizer = NamespaceFinalizer(client)

    async def sweep(self, places: list[Place]) -> dict[Place, list[str]]:
        """Delete what is in each place, and describe what was still there. One failure stops nothing."""
        left: dict[Place, list[str]] = {}
        for place in places:
            try:
                if names := await self._sweep(place):
                    left[place] = names
            except REQUEST_ERRORS as error:
                left[place] = [f"{place.resource.name} ({error})"]
                if not isinstance(error, ApiError):  # No answer: the others would each wait as long.
                    return {each: left.get(each, []) for each in places}
        return left

    async def _sweep(self, place: Place) -> list[str]:
        path = place.resource.path(place.namespace)
        objects = await labelled(self._client, path, self._run)
        await delete_objects(self._client, path, objects)
        self.deleted.update(obj["metadata"]["uid"] for obj in objects)
        if place.resource.name == NAMESPACES.name:
            return await self._finalizer.finalize(objects)
        names = [name_with_finalizers(place.resource.kind, obj) for obj in objects]
        if place.resource.name == NODES.name:
            self._nodes.update(obj["metadata"]["name"] for obj in objects)
            pods = await delete_pods_on(self._client, self._run, self._nodes)
            self.deleted.update(pod["metadata"]["uid"] for pod in pods)
            names += (name_with_finalizers("Pod", pod) for pod in pods)
        return names

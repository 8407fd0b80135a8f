"""Sends the status of pods to the API, one pod at a time, as the real status manager does.

Each update is a GET and then a PATCH, both through the QPS bucket. Only a pod's latest state is
sent, so under a backlog a short pod can go from Pending straight to Succeeded.
"""

import asyncio
import logging
from collections import OrderedDict
from typing import Protocol

from kubejam_base.tasks import Tasks
from kubejam_kubelet.events import Subject
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, Client
from kubejam_wire.kube.objects import Object, pod_is_finished

log = logging.getLogger(__name__)

RETRY_AFTER = 10.0
_STEP_DURATION = 1.0
"""The real kubelet notices that a container has started or stopped within about this time."""


class Reported(Protocol):
    @property
    def subject(self) -> Subject: ...

    @property
    def finished(self) -> bool: ...

    def status(self, pod: Object) -> Object:
        """Return the kubelet's part of the status, given the API's copy of the pod."""


class StatusManager:
    def __init__(self, client: Client, tasks: Tasks, *, each_step: bool) -> None:
        self._client = client
        self._tasks = tasks
        self._each_step = each_step
        self._due: OrderedDict[str, Reported] = OrderedDict()
        self._steps: dict[str, tuple[float, Object]] = {}
        self._failed: dict[str, Reported] = {}
        self._sending: str | None = None
        """The UID of the pod whose update is in flight, unless that pod has been forgotten."""
        self._sender: asyncio.Task[None] | None = None

    def report(self, worker: Reported) -> None:
        self._due[worker.subject.uid] = worker
        if self._sender is None:
            self._sender = self._tasks.spawn(self._send_all())

    def report_step(self, worker: Reported, pod: Object) -> None:
        """Report the state as it is now, although the containers are about to start or stop.

        Emulated containers do that at once, so the state would be gone before it could be sent.
        """
        if self._each_step:
            self._steps[worker.subject.uid] = self._client.clock.now(), worker.status(pod)
        self.report(worker)

    def is_unsent(self, uid: str) -> bool:
        """Return whether an update of the pod's status is queued or in flight."""
        return uid in self._due or uid == self._sending

    def forget(self, uid: str) -> None:
        self._due.pop(uid, None)
        self._steps.pop(uid, None)
        self._failed.pop(uid, None)
        if uid == self._sending:
            self._sending = None

    async def _send_all(self) -> None:
        try:
            while self._due:
                await self._send_next()
        finally:
            self._sender = self._sending = None

    async def _send_next(self) -> None:
        uid, worker = self._due.popitem(last=False)
        self._sending = uid
        try:
            await self._send(worker)
        except REQUEST_ERRORS as error:
            # For a pod that is gone, the Node authorizer answers 403 instead of 404.
            if uid == self._sending and not (isinstance(error, ApiError) and error.code == 404):
                subject = worker.subject
                log.debug("the status of %s/%s was not updated: %s", subject.namespace, subject.name, error)
                if not self._failed:
                    self._tasks.spawn(self._retry_later())
                self._failed[uid] = worker

    async def _send(self, worker: Reported) -> None:
        uid = worker.subject.uid
        path = _path(worker.subject)
        step = self._take_step(uid)
        pod = await self._client.get(path)
        if pod["metadata"]["uid"] != uid or uid != self._sending:
            return
        if step is None and uid not in self._steps:
            self._due.pop(uid, None)  # The status below is the latest one.
        changes = {} if pod_is_finished(pod) else _changes(pod["status"], step or worker.status(pod))
        if changes:
            pod = await self._client.patch(f"{path}/status", {"metadata": {"uid": uid}, "status": changes})
        if worker.finished and awaits_deletion(pod["metadata"]) and pod_is_finished(pod):
            if changes and self._each_step:
                await self._client.get(path)  # The real kubelet deletes in an update of its own.
            await delete_at_once(self._client, worker.subject)
            self.forget(uid)
        elif step and _changes(pod["status"], worker.status(pod)):
            self.report(worker)

    def _take_step(self, uid: str) -> Object | None:
        """Return the status that `report_step` saved, unless a real pod would have moved on by now."""
        saved, status = self._steps.pop(uid, (0.0, None))
        if status is None or self._client.clock.now() - saved > _STEP_DURATION:
            return None
        return status

    async def _retry_later(self) -> None:
        await self._client.clock.sleep(RETRY_AFTER)
        failed = self._failed
        self._failed = {}
        for worker in failed.values():
            self.report(worker)


async def delete_at_once(client: Client, pod: Subject) -> None:
    """Confirm the deletion of a pod, which removes it from the API."""
    options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}}
    await client.delete(_path(pod), {"apiVersion": "v1", "kind": "DeleteOptions", **options})


def _path(pod: Subject) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"


def _changes(actual: Object, wanted: Object) -> Object:
    """Return the fields that a patch must set. Conditions merge by type, so only changed ones are sent."""
    changes = {key: value for key, value in wanted.items() if not _holds(actual.get(key), value)}
    if "conditions" in changes:
        old = {entry["type"]: entry for entry in actual.get("conditions") or ()}
        order = [{"type": entry["type"]} for entry in wanted["conditions"]]
        changes["conditions"] = [c for c in wanted["conditions"] if not _holds(old.get(c["type"]), c)]
        changes["$setElementOrder/conditions"] = order
    return changes


def _holds(actual: object, wanted: object) -> bool:
    """Return whether patching `wanted` into `actual` would change nothing."""
    if actual == wanted:
        return True
    if isinstance(wanted, dict) and isinstance(actual, dict):
        return bool(wanted) and all(_holds(actual.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(actual, list):
        return all(any(_holds(have, want) for have in actual) for want in wanted)
    return actual is None and not wanted


def awaits_deletion(meta: Object) -> bool:
    """A delete that was cut off halfway leaves the grace period at 0, and the pod in place."""
    return "deletionTimestamp" in meta and bool(
        meta.get("deletionGracePeriodSeconds") or not meta.get("finalizers")
    )

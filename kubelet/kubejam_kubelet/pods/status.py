"""Tells the API about pods, one at a time, as the real status manager does.

Each update is a GET and then a PATCH, both through the QPS bucket. Only a pod's latest state is
sent, so under a backlog a short pod can go from Pending straight to Succeeded.
"""

import asyncio
import logging
from collections import OrderedDict
from dataclasses import dataclass

from kubejam_base.tasks import Tasks
from kubejam_kubelet.pods.state import PodState, already_holds, status_of
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, Client
from kubejam_wire.kube.objects import Object, pod_is_finished

log = logging.getLogger(__name__)

_RETRY_AFTER = 10.0


@dataclass(frozen=True, slots=True)
class Report:
    namespace: str
    name: str
    uid: str
    state: PodState


class StatusManager:
    def __init__(self, client: Client, tasks: Tasks) -> None:
        self._client = client
        self._tasks = tasks
        self._due: OrderedDict[str, Report] = OrderedDict()
        self._failed: dict[str, Report] = {}
        self._sender: asyncio.Task[None] | None = None

    def report(self, report: Report) -> None:
        self._due[report.uid] = report
        if self._sender is None:
            self._sender = self._tasks.spawn(self._send_all())

    def forget(self, uid: str) -> None:
        self._due.pop(uid, None)
        self._failed.pop(uid, None)

    async def _send_all(self) -> None:
        try:
            while self._due:
                await self._send_next()
        finally:
            self._sender = None

    async def _send_next(self) -> None:
        _, report = self._due.popitem(last=False)
        try:
            await self._send(report)
        except REQUEST_ERRORS as error:
            if not (isinstance(error, ApiError) and error.code == 404):
                log.debug("the status of %s/%s was not updated: %s", report.namespace, report.name, error)
                if not self._failed:
                    self._tasks.spawn(self._retry_later())
                self._failed[report.uid] = report

    async def _send(self, report: Report) -> None:
        path = f"/api/v1/namespaces/{report.namespace}/pods/{report.name}"
        pod = await self._client.get(path)
        if pod["metadata"]["uid"] != report.uid:
            return
        self._due.pop(report.uid, None)  # What follows reads the state as it is now.
        status = status_of(report.state, pod)
        if not already_holds(pod["status"], status):
            patch = {"metadata": {"uid": report.uid}, "status": status}
            pod = await self._client.patch(f"{path}/status", patch)
        if _awaits_deletion(pod["metadata"]) and pod_is_finished(pod):
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": report.uid}}
            await self._client.delete(path, options)

    async def _retry_later(self) -> None:
        await self._client.clock.sleep(_RETRY_AFTER)
        failed, self._failed = self._failed, {}
        for report in failed.values():
            self.report(report)


def _awaits_deletion(meta: Object) -> bool:
    """A delete that was cut off halfway leaves the grace period at 0, and the pod in place."""
    return "deletionTimestamp" in meta and bool(
        meta.get("deletionGracePeriodSeconds") or not meta.get("finalizers")
    )

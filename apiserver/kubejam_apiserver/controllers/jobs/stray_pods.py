"""Removes the tracking finalizer from pods that no Job will count any more."""

from kubejam_apiserver.controllers.actions import drop_finalizer
from kubejam_apiserver.controllers.environment import CONCURRENT_SYNCS, Controller
from kubejam_apiserver.controllers.jobs.summary import CONTROLLER_NAME, TRACKING_FINALIZER, Job
from kubejam_apiserver.controllers.summaries import Key, Pod


class StrayPods(Controller):
    async def start(self) -> None:
        self._jobs = await self.env.informer("jobs.batch", Job)
        self._pods = await self.env.informer("pods", Pod)
        self._queue = self.env.queue(self._sync, CONCURRENT_SYNCS)
        self._jobs.subscribe(self._on_job)
        self._pods.subscribe(lambda key, old, new: self._check(new))

    def _on_job(self, key: Key, old: Job | None, new: Job | None) -> None:
        if old is not None and _counts_pods(old) and not _counts_pods(new):
            for pod in self._pods.controlled_by(old.metadata.uid):
                self._check(pod)

    def _check(self, pod: Pod | None) -> None:
        if pod is not None and self._is_stray(pod):
            self._queue.add(pod.metadata.key)

    def _is_stray(self, pod: Pod) -> bool:
        if TRACKING_FINALIZER not in pod.metadata.finalizers:
            return False
        owner = pod.metadata.controller
        if owner is None:
            return True
        if (owner.api_version, owner.kind) != ("batch/v1", "Job"):
            return False
        job = self._jobs.objects.get((pod.metadata.namespace, owner.name))
        if job is None or job.metadata.uid != owner.uid:
            return True
        return job.spec.managed_by == CONTROLLER_NAME and not _counts_pods(job)

    async def _sync(self, key: Key) -> None:
        if (pod := self._pods.objects.get(key)) and self._is_stray(pod):
            await drop_finalizer(self._pods.collection, key, TRACKING_FINALIZER)


def _counts_pods(job: Job | None) -> bool:
    return job is not None and job.outcome is None and job.metadata.deletion_timestamp is None
